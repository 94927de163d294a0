"""The functions that formulas may call, as torch has them. Each device supplies its own in their place."""

from typing import Any, TypeAlias

import torch

# One number for each element: a tensor here, `Lanes` or a scalar in Numba, a block in Triton.
Value: TypeAlias = Any

exp = torch.exp
log = torch.log
sqrt = torch.sqrt
abs = torch.abs
floor = torch.floor
where = torch.where


def minimum(a: Value, b: Value) -> Value:
    return torch.where(torch.as_tensor(a < b), a, b)


def maximum(a: Value, b: Value) -> Value:
    return torch.where(torch.as_tensor(a > b), a, b)


def to_int(a: Value) -> Value:
    """To int32, rounding towards zero."""
    return a.to(torch.int32)


def to_float(a: Value) -> Value:
    return a.to(torch.float32)
