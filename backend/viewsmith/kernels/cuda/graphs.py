"""Steps that are recorded once and then replayed, and the numbers that change between them."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from viewsmith.kernels.transfer import pinned


class Uniforms:
    """Numbers at a fixed place on the device, where a `GraphedStep` finds each step's."""

    def __init__(self, integers: int, reals: int, device: torch.device) -> None:
        self._words = torch.empty(2 * integers + reals, dtype=torch.float32, device=device)
        self.integers, self.reals = self._words[: 2 * integers].view(torch.int64), self._words[2 * integers :]

    def set(self, integers: Sequence[int], reals: Sequence[float]) -> None:
        words = np.concatenate([np.array(integers, np.int64).view(np.float32), np.array(reals, np.float32)])
        self._words.copy_(pinned(words, self._words.device), non_blocking=True)


@contextmanager
def _without_collection() -> Iterator[None]:
    """A recording fails if an old graph or Triton kernel is destroyed during it, and torch does not prevent that."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class GraphedStep:
    """Does `work` at the first call, and on a GPU records it as a CUDA graph, which later calls replay.

    So `work` must never wait for the GPU, and must take all that varies from tensors that stay in place. The next
    call overwrites its results.
    """

    def __init__(self, work: Callable[[], tuple[Tensor, ...]]) -> None:
        self._work = work
        self._recorded: tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...]] | None = None

    def __call__(self) -> tuple[Tensor, ...]:
        if self._recorded:
            self._recorded[0].replay()
            return self._recorded[1]
        results = self._work()  # This also compiles and loads the kernels, which cannot be done while recording.
        if not results[0].is_cpu:
            graph = torch.cuda.CUDAGraph()
            with _without_collection(), torch.cuda.graph(graph, capture_error_mode="thread_local"):
                outputs = self._work()
            self._recorded = graph, outputs
        return results
