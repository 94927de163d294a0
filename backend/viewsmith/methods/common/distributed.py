"""Copies of one training job that `torchrun` started. Alone, a process is replica 0 of 1 and nothing is exchanged."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from viewsmith.exchange.process.stopping import stop_when_parent_ends


def count() -> int:
    return distributed.get_world_size() if _joined() else 1


def rank() -> int:
    return distributed.get_rank() if _joined() else 0


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def launched() -> bool:
    """A cluster may set WORLD_SIZE for unrelated jobs, so torchrun's own mark decides."""
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


@contextmanager
def joining() -> Iterator[None]:
    if not launched():
        yield
        return
    stop_when_parent_ends()  # A killed torchrun leaves its processes running.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def average(*tensors: Tensor) -> None:
    """In place. Every replica ends with the same bits."""
    if _joined():
        for tensor in tensors:
            distributed.all_reduce(tensor)
            tensor /= count()


def largest(*numbers: float) -> list[float]:
    """Each number's maximum over the replicas, which therefore all take the same turn."""
    if not _joined():
        return list(numbers)
    values = torch.tensor(numbers, dtype=torch.float64)
    distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values.tolist()
