"""Keeping a GPU busy: numbers go to it, steps are replayed, and results come back, while it works on."""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_LAG = 2  # Steps. The host stays no further ahead than this, so its clock still tells how far training has come.


def _pinned(array: NDArray[Any], device: torch.device) -> Tensor:
    """torch lends pinned memory again only once the copy from it has ended."""
    return torch.from_numpy(array).pin_memory() if device.type == "cuda" else torch.from_numpy(array)


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """For small arrays. A plain `to` would wait for all that the GPU has yet to do."""
    return _pinned(array, device).to(device, non_blocking=device.type != "mps")  # There, `array` could be freed first.


def free_bytes(device: torch.device) -> int:
    """What may still be allocated. Windows' driver does not fail beyond that, but crawls on in the host's memory."""
    if device.type != "cuda":
        return sys.maxsize
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


class Uniforms:
    """Numbers at a fixed place on the device, where a `GraphedStep` finds each step's."""

    def __init__(self, integers: int, reals: int, device: torch.device) -> None:
        self._words = torch.empty(2 * integers + reals, dtype=torch.float32, device=device)
        self.integers, self.reals = self._words[: 2 * integers].view(torch.int64), self._words[2 * integers :]

    def set(self, integers: Sequence[int], reals: Sequence[float]) -> None:
        words = np.concatenate([np.array(integers, np.int64).view(np.float32), np.array(reals, np.float32)])
        self._words.copy_(_pinned(words, self._words.device), non_blocking=True)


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


class AsyncReadback:
    """Brings results to the host: the CPU's at once, and a GPU's two steps late, when it has other work in hand."""

    def __init__(self) -> None:
        self._underway: deque[tuple[Tensor, Any, torch.cuda.Event]] = deque()

    def exchange(self, result: Tensor, label: Any = None) -> list[tuple[Tensor, Any]]:
        """Hand in one result, and get those that are due, each with its label."""
        if result.is_cpu:
            return [(result, label)]
        copy, arrival = result.to("cpu", non_blocking=True), torch.cuda.Event()
        arrival.record()
        self._underway.append((copy, label, arrival))
        return self.collect(leaving=_LAG)

    def collect(self, leaving: int = 0) -> list[tuple[Tensor, Any]]:
        due = [self._underway.popleft() for _ in range(len(self._underway) - leaving)]
        for _, _, arrival in due:
            arrival.synchronize()
        return [(copy, label) for copy, label, _ in due]
