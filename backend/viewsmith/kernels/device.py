"""Where a job computes."""

import sys
from dataclasses import dataclass
from typing import Self

import torch


@dataclass(frozen=True)
class ComputeDevice:
    """Which loops run, and where tensors live. The two need not agree: Triton's interpreter runs CUDA's on the CPU."""

    kind: str  # One of a `MethodSpec`'s `device_kinds`
    tensors: torch.device

    @classmethod
    def named(cls, name: str) -> Self:
        """The inverse of `str`."""
        tensors = torch.device(name)
        return cls(tensors.type, tensors)

    def __str__(self) -> str:
        return str(self.tensors)

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    @property
    def _has_cuda_tensors(self) -> bool:
        return self.tensors.type == "cuda"

    @property
    def description(self) -> str:
        if self._has_cuda_tensors:
            return torch.cuda.get_device_name(self.tensors)
        return "Apple GPU" if self.is_gpu else f"CPU, {self.processors} threads"

    @property
    def processors(self) -> int:
        """A measure of its speed: the CPU's threads, or a card's multiprocessors."""
        if self._has_cuda_tensors:
            return torch.cuda.get_device_properties(self.tensors).multi_processor_count
        return 1 if self.is_gpu else torch.get_num_threads()

    def free_bytes(self) -> int:
        """What may still be allocated. Windows' driver does not fail beyond that, but crawls on in system memory."""
        if not self._has_cuda_tensors:
            return sys.maxsize
        cached = torch.cuda.memory_reserved(self.tensors) - torch.cuda.memory_allocated(self.tensors)
        return torch.cuda.mem_get_info(self.tensors)[0] + cached

    def make_current(self) -> None:
        """Triton launches on the current device."""
        if self._has_cuda_tensors:
            torch.cuda.set_device(self.tensors)

    def release_unused_memory(self) -> None:
        if self._has_cuda_tensors:
            torch.cuda.empty_cache()


CPU = ComputeDevice.named("cpu")
