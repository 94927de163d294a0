"""A CUDA graph, which repeats what was recorded on the same addresses."""

import weakref

import torch
from torch.utils._pytree import tree_map_only

from gpu_emulator.memory import storage_of


class _Address:
    """A tensor as a graph holds it: without keeping it alive."""

    def __init__(self, tensor):
        self._reference, self._form = (
            weakref.ref(storage_of(tensor)),
            (tensor.storage_offset(), tensor.shape, tensor.stride()),
        )
        self._dtype = tensor.dtype

    def __call__(self):
        if (storage := self._reference()) is None:
            raise RuntimeError(f"a graph uses a tensor of {tuple(self._form[1])} that has been freed")
        return torch.empty(0, dtype=self._dtype).set_(storage, *self._form)


class Graph:
    def __init__(self, gpu):
        self._gpu, self._nodes, self.pool = gpu, [], []

    def add(self, action, *given):
        self._nodes.append((action, tree_map_only(torch.Tensor, _Address, given)))

    def replay(self):
        self._gpu.counts["replays"] += 1
        with self._gpu.unwatched():
            for storage in self.pool:
                torch.empty(0, dtype=torch.uint8).set_(storage).fill_(255)
            for action, given in self._nodes:
                action(*tree_map_only(_Address, lambda address: address(), given))
