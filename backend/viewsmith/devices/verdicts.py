"""Whether a method is right on a GPU, and how fast: found by `trial` in a process of its own, and remembered."""

import hashlib
import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from viewsmith import methods
from viewsmith.devices.faults import Fault, fault_of_crash, fault_of_hang
from viewsmith.devices.hardware import identity
from viewsmith.exchange.atomic import write_json
from viewsmith.exchange.errors import ViewsmithError, wants_traceback
from viewsmith.exchange.process.child import Child
from viewsmith.exchange.process.events import EventSink, Progress, Result
from viewsmith.kernels.cuda.cache import cache_folder
from viewsmith.kernels.device import CPU, ComputeDevice
from viewsmith.kernels.sources import digest

_SECONDS_A_STAGE = 300.0  # Compiling takes most of it.
_STAGES = 4  # With the start of the process
_SECONDS_TO_END = 7.0  # By then `Child` has killed it. One that is stuck in the driver may not even die.


class Verdict(NamedTuple):
    fault: Fault | None = None
    speed_up: float | None = None  # Over the CPU, if it was timed


def verdict_on(method: str, device: ComputeDevice, report: EventSink, *, timed: bool, afresh: bool = False) -> Verdict:
    path = _path_of(method, device)
    if not afresh and (known := _remembered(path)) and (known.fault or known.speed_up or not timed):
        return known
    verdict = _from_trial(method, device, timed, report)
    with suppress(OSError, ViewsmithError):  # The next job then checks again.
        if verdict.fault is None or verdict.fault.lasting:
            write_json(path, verdict._asdict())
        else:
            path.unlink()
    return verdict


def _path_of(method: str, device: ComputeDevice) -> Path:
    """Beside the compiled kernels, so that it goes when they do."""
    key = json.dumps([*identity(device), digest(Path(methods.__file__).parent.rglob("*.py"))])
    return cache_folder() / f"{method}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"


def _remembered(path: Path) -> Verdict | None:
    try:
        return _decoded(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return None


def _decoded(values: dict[str, Any]) -> Verdict:
    return Verdict(Fault(*values["fault"]) if values.get("fault") else None, values.get("speed_up"))


def _from_trial(method: str, device: ComputeDevice, timed: bool, report: EventSink) -> Verdict:
    with tempfile.TemporaryDirectory(prefix="viewsmith-", ignore_cleanup_errors=True) as folder:
        child = Child(
            [sys.executable, "-P", "-m", f"{__package__}.trial"],
            [method, device, "--seconds", _STAGES * _SECONDS_A_STAGE + _SECONDS_TO_END, *["--timed"] * timed],
            Path(folder),
            environment=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # It must try the code that we run.
            shows_output=wants_traceback(),
        )
        try:
            return _awaited(child, device, report)
        finally:
            child.ask_to_stop()
            deadline = time.monotonic() + _SECONDS_TO_END
            while child.is_running() and time.monotonic() < deadline:
                time.sleep(0.01)


def _awaited(child: Child, device: ComputeDevice, report: EventSink) -> Verdict:
    stages, stage_started = 0, time.monotonic()
    while time.monotonic() < stage_started + _SECONDS_A_STAGE:
        is_running = child.is_running()
        for event in child.read_events():
            if isinstance(event, Result):
                return _decoded(event.values)
            if isinstance(event, Progress):
                report(event)
                stages, stage_started = stages + 1, time.monotonic()
        if not is_running:
            return Verdict(fault_of_crash(child.exit_code, child.last_words, device if stages > 1 else CPU))
        time.sleep(0.02)
    return Verdict(fault_of_hang(_SECONDS_A_STAGE))
