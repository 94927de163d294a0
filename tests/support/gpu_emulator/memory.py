"""Which tensors count as the GPU's. All lie in the CPU's memory, and a mark on their storage tells them apart."""

import torch
from torch.utils._pytree import tree_leaves

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def on_gpu(tensor):
    return getattr(storage_of(tensor), "on_gpu", False)


def tensors_in(tree):
    return [each for each in tree_leaves(tree) if torch.is_tensor(each)]


def is_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def bytes_of(tensor):
    return torch.empty(0, dtype=torch.uint8).set_(storage_of(tensor))
