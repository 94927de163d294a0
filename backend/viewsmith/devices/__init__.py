"""Choosing where to compute, and proving that the kernels work there."""

from viewsmith.devices.hardware import CPU, describe
from viewsmith.devices.selection import choose_device

__all__ = ["CPU", "choose_device", "describe"]
