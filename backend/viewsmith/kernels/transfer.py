"""Moving numbers to and from a GPU without making it, or the host, wait."""

from collections import deque
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

_LAG = 2  # Steps. The host stays no further ahead than this, so its clock still tells how far training has come.


def pinned(array: NDArray[Any], device: torch.device) -> Tensor:
    """torch lends pinned memory again only once the copy from it has ended."""
    return torch.from_numpy(array).pin_memory() if device.type == "cuda" else torch.from_numpy(array)


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """For small arrays. A plain `to` would wait for all that the GPU has yet to do."""
    return pinned(array, device).to(device, non_blocking=device.type != "mps")  # There, `array` could be freed first.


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
