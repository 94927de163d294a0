"""What `viewsmith doctor` finds."""

import platform
import shutil
from importlib.metadata import PackageNotFoundError, version

import torch

from viewsmith.devices import CPU, choose_device, describe, kernel_fault
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Note, Progress, Report
from viewsmith.exchange.settings import METHODS

_PACKAGES = ("viewsmith", "torch", "numba", "numpy")
_OPTIONAL_PACKAGES = {
    "triton-windows" if platform.system() == "Windows" else "triton": "training on a GPU needs it",
    "bpy": "`demo` needs it: install the extra [blender]",
    "pycolmap": "COLMAP files and lens distortion need it: install the extra [formats]",
    "OpenEXR": "EXR images need it: install the extra [formats]",
}


def diagnose(report: Report) -> tuple[dict[str, str], list[ViewsmithError]]:
    """Findings by name, and the faults that leave a method with no device at all."""
    findings = {"python": f"{platform.python_version()} on {platform.system()} {platform.machine()}"}
    for package in (*_PACKAGES, *_OPTIONAL_PACKAGES):
        try:
            findings[package] = version(package)
        except PackageNotFoundError:
            findings[package] = f"not installed ({_OPTIONAL_PACKAGES.get(package, 'running from a checkout')})"
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        advice = "If this machine has an NVIDIA GPU, update its driver and install a CUDA build of torch."
        report(Note(f"torch sees no GPU, although NVIDIA's tools are installed. {advice}", "warning"))
    faults = []
    for done, method in enumerate(METHODS):
        report(Progress("Checking kernels", done / len(METHODS)))
        device = choose_device("auto", method, lambda event: _warnings_only(event, report))
        fault = kernel_fault(method, CPU) if device == CPU else None
        findings[method] = "failed" if fault else f"passed its check on {describe(device)}"
        findings.setdefault("device", describe(device))
        faults += [fault] if fault else []
    return findings, faults


def _warnings_only(event: object, report: Report) -> None:
    if isinstance(event, Note) and event.topic == "warning":
        report(event)
