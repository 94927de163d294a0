"""Choosing where to compute, and proving that the kernels work there."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numba
import torch

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Note, Report
from viewsmith.methods import load_method, replicas

CPU = torch.device("cpu")
_PLAIN_TORCH_METHODS = {"nerf"}  # The others need Numba or Triton, so Apple's GPUs cannot run them.


def choose_device(name: str, method: str, report: Report) -> torch.device:
    """`name` is "auto" or a torch device. A GPU on which the kernels fail is replaced, aloud, by the CPU."""
    device = _best_device(method) if name == "auto" else _named_device(name, method)
    if device != CPU and (fault := kernel_fault(method, device)):
        report(Note(f"{describe(device)} cannot be used, so the CPU will be. {fault}", "warning"))
        device = CPU
    if all(replicas.largest(device == CPU, device != CPU)):  # Each kind would wait for the other for ever.
        raise ViewsmithError(
            "Some of the processes can use their GPU and others cannot.", "Run `viewsmith doctor` on each machine."
        )
    if replicas.count() > 1:
        numba.set_num_threads(min(numba.get_num_threads(), torch.get_num_threads()))  # torchrun shares out the cores.
    others = f", in each of {replicas.count()} processes" if replicas.count() > 1 else ""
    report(Note(f"Device: {describe(device)}{others}", "device"))
    return device


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads" if device == CPU else "Apple GPU"


def kernel_fault(method: str, device: torch.device) -> ViewsmithError | None:
    """Why a method's kernels cannot be trusted on a device, if they cannot."""
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)  # Triton launches on the current device.
        load_method(method).check_kernels(device)
    except Exception as error:
        return ViewsmithError(f"The {method} kernels failed their check: {_cause(error)}.", _remedy(device))
    return None


def _cause(error: Exception) -> str:
    """Compilers quote the source first. torch follows a GPU's error with advice that is the same for all."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0 if isinstance(error, torch.AcceleratorError) else -1].rstrip(".")


def _remedy(device: torch.device) -> str:
    if device.type != "cuda":
        return "Reinstall Viewsmith's backend."
    if find_spec("triton") is None:
        return f"Install {'triton-windows' if sys.platform == 'win32' else 'triton'} in the version that suits torch."
    if sys.platform == "linux" and not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
        return "Triton needs a C compiler: install gcc."
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Triton needs Python's headers: install them (python3-dev on Debian and Ubuntu)."
    return "Update the GPU's driver, and install the torch and Triton builds that suit this GPU."


def _best_device(method: str) -> torch.device:
    if torch.cuda.is_available():
        index = int(os.environ["LOCAL_RANK"]) if replicas.count() > 1 else 0
        if index >= (gpus := torch.cuda.device_count()):
            raise ViewsmithError(
                "torchrun started more processes than there are GPUs.", f"Use --nproc-per-node {gpus}."
            )
        return torch.device("cuda", index)
    return torch.device("mps") if method in _PLAIN_TORCH_METHODS and torch.backends.mps.is_available() else CPU


def _named_device(name: str, method: str) -> torch.device:
    names = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name != "cpu" and (best := _best_device(method).type) != "cpu":
        names.append(best)
    if name not in names:
        raise ViewsmithError(
            f"This machine has no device called {name!r} that {method} can use.",
            f"Use one of: auto, {', '.join(names)}.",
        )
    return _best_device(method) if name == "cuda" else torch.device(name)
