"""What a device is, for people and for telling whether it has changed."""

import ctypes
import os
import platform
import sys
from importlib.metadata import PackageNotFoundError, version

import torch

from viewsmith.kernels.device import ComputeDevice

TRITON = "triton-windows" if sys.platform == "win32" else "triton"


def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def identity(device: ComputeDevice) -> list[object]:
    """All outside Viewsmith on which it depends whether a GPU is right, and faster than the CPU."""
    software = [torch.__version__, installed_version(TRITON), platform.python_version(), platform.platform()]
    driver = nvidia_driver() if device.kind == "cuda" else None
    return [str(device), device.description, driver, *software, os.cpu_count(), torch.get_num_threads()]


def nvidia_driver() -> str | None:
    """Its version, which torch does not tell. Some systems, such as Jetson's, have no library to ask."""
    try:
        nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except OSError:
        return None
    text = ctypes.create_string_buffer(80)
    if nvml.nvmlInit_v2() == 0:
        nvml.nvmlSystemGetDriverVersion(text, len(text))
        nvml.nvmlShutdown()
    return text.value.decode() or None
