"""The functions that formulas may call, as torch has them. Each device supplies its own in their place."""

import torch

from viewsmith.kernels.formulas.values import Value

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
