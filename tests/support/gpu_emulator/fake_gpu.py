"""A "cuda" device whose tensors lie in the CPU's memory, and whose Triton kernels run as PTX.

It raises for tensors on different devices, for waits and first compilations while a graph is recorded, for graphs
that outlive their tensors, and for pinned memory that changes under a copy. New memory is full of NaN, and so is a
late copy until it has been waited for. Only the entering thread is watched.
"""

import weakref
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton

from gpu_emulator.driver import Driver
from gpu_emulator.graph import Graph
from gpu_emulator.memory import GPU, bytes_of, is_gpu, storage_of
from gpu_emulator.torch_modes import Functions, Operations


class FakeGpu(ExitStack):
    def __init__(
        self, capability=86, multiprocessors=2, free_bytes=8 << 30, races=True, seed=0, edit=lambda text: text
    ):
        """`edit` may spoil each kernel's PTX, to show that a check works."""
        super().__init__()
        self.capability, self.races, self.seed, self.edit, self.free_bytes = capability, races, seed, edit, free_bytes
        self.properties = SimpleNamespace(
            multi_processor_count=multiprocessors, major=capability // 10, minor=capability % 10
        )
        self.target, self.graph, self.counts, self.launches = None, None, Counter(), defaultdict(list)
        self._memory, self._copies, self._issued = weakref.WeakValueDictionary(), [], 0

    def __enter__(self):
        gpu, real_generator = self, torch.Generator

        class Generator(real_generator):
            def __new__(cls, device="cpu"):
                return super().__new__(cls) if is_gpu(device) else real_generator()

            device = GPU

        class Event:
            def record(self):
                self._after = gpu._issued

            def synchronize(self):
                gpu.wait("events", self._after)

        stand_ins = {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "set_device": lambda _: None,
            "get_device_name": lambda *_: f"Emulated sm_{self.capability}",
            "get_device_properties": lambda *_: self.properties,
            "get_device_capability": lambda *_: divmod(self.capability, 10),
            "is_bf16_supported": lambda **_: False,
            "mem_get_info": lambda *_: (self.free_bytes - self.bytes_in_use(), self.free_bytes),
            "synchronize": lambda *_: self.wait("synchronize"),
            "is_current_stream_capturing": lambda: bool(self.graph),
            "Event": Event,
            "CUDAGraph": lambda: Graph(self),
            "graph": self._recording,
            "_lazy_init": lambda: None,
        }
        self.enter_context(patch.multiple(torch.cuda, **stand_ins))
        stream = SimpleNamespace(is_capturing=stand_ins["is_current_stream_capturing"])
        self.enter_context(patch.object(torch.accelerator, "current_stream", lambda: stream))  # Optimisers ask for it.
        self.enter_context(patch.object(torch, "Generator", Generator))
        self.enter_context(patch.object(Driver, "gpu", self))
        triton.runtime.driver.set_active(Driver(self.capability))
        self.enter_context(Functions(self))
        self.enter_context(Operations(self))
        return self

    @contextmanager
    def unwatched(self):
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            yield

    @contextmanager
    def making(self, there):
        before, self.target = self.target, there
        try:
            yield
        finally:
            self.target = before

    @contextmanager
    def _recording(self, graph, capture_error_mode="global"):
        self.wait("recordings")
        self.graph = graph
        try:
            yield
        finally:
            self.graph = None

    def adopt(self, tensor):
        storage = storage_of(tensor)
        storage.on_gpu, self._memory[id(storage)] = True, storage
        if self.graph:
            self.graph.pool.append(storage)

    def bytes_in_use(self):
        return sum(storage.nbytes() for storage in self._memory.values())

    def wait(self, reason, until=None):
        if self.graph:
            raise RuntimeError(f"operation not permitted when stream is capturing: {reason}")
        self.counts[reason] += 1
        with self.unwatched():
            while self._copies and (until is None or self._copies[0][0] <= until):
                self._copies.pop(0)[1]()

    def moved(self, tensor, there, non_blocking):
        if self.graph:
            raise RuntimeError("a copy between devices was recorded, and would be repeated from the same host memory")
        with self.making(False):
            copy = tensor.clone()
        if there:
            self.adopt(copy)
        if not (non_blocking and (not there or getattr(storage_of(tensor), "pinned", False))):
            self.wait("uploads" if there else "downloads")
            return copy
        with self.unwatched():
            content = bytes_of(tensor if there else copy).clone()
            if not there:
                bytes_of(copy).fill_(255)

        def arrive():
            if not there:
                bytes_of(copy).copy_(content)
            elif not torch.equal(bytes_of(tensor), content):
                raise RuntimeError("pinned memory was rewritten before the copy from it was known to have ended")

        self._issued += 1
        self._copies.append((self._issued, arrive))
        return copy

    def launch(self, kernel, grid, bits):
        storages = list(self._memory.values())
        blocks = [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages if each.nbytes()]
        self.seed += 1
        self.launches[kernel.name].append(kernel.launch(grid, bits, blocks, seed=self.seed, races=self.races))
