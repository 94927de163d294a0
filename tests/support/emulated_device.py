"""The emulator's card, as the product knows a device."""

from viewsmith.kernels.device import ComputeDevice

GPU = ComputeDevice.named("cuda:0")
