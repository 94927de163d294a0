"""The program that tries a GPU. After a fatal error, a process can never use CUDA again, so it is not the job's."""

import argparse
import ctypes
import faulthandler
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from torch import Tensor

from viewsmith.devices.faults import fault_of_error
from viewsmith.exchange.process.events import EventSink, Progress, Result, append_event
from viewsmith.exchange.process.stopping import stop_when_stdin_closes
from viewsmith.kernels.device import CPU, ComputeDevice
from viewsmith.methods.common.checking import Check, load_check

_SIZES = 1, 64
_LONG_STEP_SECONDS = 0.1  # Far more than launches take, so a larger step would tell no more.
_MOST_TIMINGS, _TIMING_SECONDS = 5, 0.5
_PR_SET_PDEATHSIG = 1


def _try(check: Check, device: ComputeDevice, timed: bool, report: EventSink) -> None:
    """Each `Progress` starts the parent's clock afresh. Until the second, a failure is the CPU's."""
    working_on = CPU
    try:
        report(Progress("Preparing kernels", 0.0))
        check.small_step(CPU)
        working_on = device
        report(Progress("Checking the GPU", 0.0))
        device.make_current()
        check.check_kernels(device)
        if timed:
            report(Progress("Timing the GPU", 0.0))
        report(Result({"speed_up": _speed_up(check, device) if timed else None}))
    except Exception as error:
        traceback.print_exc()
        report(Result({"fault": fault_of_error(error, working_on)}))


def _speed_up(check: Check, device: ComputeDevice) -> float:
    for size in _SIZES:
        there = _seconds(check.workload(device, size))
        if there > _LONG_STEP_SECONDS:
            break
    return _seconds(check.workload(CPU, size)) / there


def _seconds(step: Callable[[], Tensor]) -> float:
    """The least of a few timings, which leaves out compiling, recording and most of other programs' work."""
    step().cpu()
    timings: list[float] = []
    while len(timings) < 2 or (len(timings) < _MOST_TIMINGS and sum(timings) < _TIMING_SECONDS):
        started = time.perf_counter()
        step().cpu()
        timings.append(time.perf_counter() - started)
    return min(timings)


def _end_with_parent(seconds: float) -> None:
    """A call that hangs may hold Python's lock, and then only the last two of these can act."""
    stop_when_stdin_closes()
    faulthandler.dump_traceback_later(seconds, exit=True)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=Path, required=True)
    parser.add_argument("--stop-with-stdin", action="store_true", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("method")
    parser.add_argument("device", type=ComputeDevice.named)
    given = parser.parse_args()
    _end_with_parent(given.seconds)
    _try(load_check(given.method), given.device, given.timed, partial(append_event, given.events))


if __name__ == "__main__":
    main()
