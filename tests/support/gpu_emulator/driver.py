"""A driver for Triton that launches on the emulator."""

import struct

from triton.backends.compiler import GPUTarget

from gpu_emulator import ptx
from gpu_emulator.memory import on_gpu, tensors_in

_SHARED_BYTES = {75: 64 << 10, 80: 163 << 10, 90: 227 << 10}


class Driver:
    """All that Triton asks of a driver. Its own JIT, specialisation and compiler are the real ones."""

    gpu = None  # The FakeGpu that is entered. Triton keeps a kernel's launcher for longer than that.

    def __init__(self, capability):
        self.capability, self.utils = capability, self

    def get_current_device(self):
        return self.capability  # Triton's caches are by device.

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_device_properties(self, device):
        return {"max_shared_mem": _SHARED_BYTES.get(self.capability, 99 << 10)}

    def unload_module(self, module):
        pass

    def load_binary(self, name, binary, shared, device):
        if Driver.gpu.graph:
            raise RuntimeError(f"{name} was first loaded while a graph was recorded")
        return 1, 1, 0, 0, 1024

    def launcher_cls(self, source, metadata):
        kinds, kernels = list(source.signature.values()), []

        def launch(x, y, z, stream, function, packed, description, enter, leave, *arguments):
            gpu = Driver.gpu
            if not kernels or kernels[1] is not gpu.edit:
                cached = source.fn.device_caches[self.capability][0].values()
                text = next(each for each in cached if each.src is source).asm["ptx"]
                kernels[:] = ptx.Kernel(gpu.edit(text), 32 * metadata.num_warps, metadata.shared), gpu.edit
            with gpu.unwatched():
                bits = [each for pair in zip(kinds, arguments, strict=True) for each in _bits(*pair)] + [0, 0]
                if gpu.graph:
                    gpu.graph.add(lambda _: gpu.launch(kernels[0], (x, y, z), bits), tensors_in(arguments))
                else:
                    gpu.launch(kernels[0], (x, y, z), bits)

        return launch


def _bits(kind, value):
    if isinstance(kind, tuple):
        return [each for pair in zip(kind, value, strict=True) for each in _bits(*pair)]
    if kind[0] == "*":
        if value.data_ptr() and not on_gpu(value):
            raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
        return [value.data_ptr()]
    return (
        []
        if kind == "constexpr"
        else struct.unpack("I", struct.pack("f", value))
        if kind == "fp32"
        else [value % 2**64]
    )
