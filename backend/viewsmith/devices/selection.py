"""Which device a job gets."""

import os

import numba
import torch

from viewsmith.devices.verdicts import Verdict, verdict_on
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.settings import METHODS
from viewsmith.exchange.process.events import EventSink, Note
from viewsmith.kernels.device import CPU, ComputeDevice
from viewsmith.methods import load_method
from viewsmith.methods.common import distributed


def choose_device(name: str, method: str, report: EventSink) -> ComputeDevice:
    """`name` is "auto" or a torch device. The CPU replaces, aloud, a GPU that fails, and under "auto" a slower one."""
    load_method(method)  # It refuses a name that it does not know.
    is_auto = name == "auto"
    device = best_device(method) if is_auto else _named_device(name, method)
    if device != CPU:
        verdict = verdict_on(method, device, report, timed=is_auto)
        if (verdict.fault or is_auto) and (reason := objection(method, device, verdict)):
            report(Note(reason, "warning"))
            device = CPU
    device.make_current()
    if all(distributed.largest(device == CPU, device != CPU)):  # Each kind would wait for the other for ever.
        raise ViewsmithError(
            "Some of the processes can use their GPU and others cannot.", "Run `viewsmith doctor` on each machine."
        )
    if distributed.count() > 1:
        numba.set_num_threads(min(numba.get_num_threads(), torch.get_num_threads()))  # torchrun shares out the cores.
    others = f", in each of {distributed.count()} processes" if distributed.count() > 1 else ""
    report(Note(f"Device: {device.description}{others}", "device"))
    return device


def objection(method: str, device: ComputeDevice, verdict: Verdict) -> str | None:
    """Why "auto" takes the CPU in place of a GPU, if it does."""
    if verdict.fault:
        return f"{device.description} cannot be used, so the CPU will be. {verdict.fault.as_error(method)}"
    if verdict.speed_up is not None and verdict.speed_up < 1:
        return (
            f"{device.description} took {1 / verdict.speed_up:.1f} times as long as the CPU over a step of {method}, "
            f"so the CPU will be used. `viewsmith doctor` times it again, and --device {device.kind} uses it."
        )
    return None


def best_device(method: str) -> ComputeDevice:
    kinds = METHODS[method].device_kinds
    if "cuda" in kinds and torch.cuda.is_available():
        index = int(os.environ["LOCAL_RANK"]) if distributed.count() > 1 else 0
        if index >= (gpus := torch.cuda.device_count()):
            raise ViewsmithError(
                "torchrun started more processes than there are GPUs.", f"Use --nproc-per-node {gpus}."
            )
        return ComputeDevice.named(f"cuda:{index}")
    return ComputeDevice.named("mps") if "mps" in kinds and torch.backends.mps.is_available() else CPU


def _named_device(name: str, method: str) -> ComputeDevice:
    names = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name != "cpu" and (best := best_device(method).kind) != "cpu":
        names.append(best)
    if name not in names:
        raise ViewsmithError(
            f"This machine has no device called {name!r} that {method} can use.",
            f"Use one of: auto, {', '.join(names)}.",
        )
    return best_device(method) if name == "cuda" else ComputeDevice.named(name)
