"""`formulas.ops` on Triton blocks. Each is a function of its own because the interpreter swaps those of `tl`."""

import triton
import triton.language as tl


@triton.jit
def exp(a: tl.tensor) -> tl.tensor:
    return tl.exp(a)


@triton.jit
def log(a: tl.tensor) -> tl.tensor:
    return tl.log(a)


@triton.jit
def sqrt(a: tl.tensor) -> tl.tensor:
    return tl.sqrt(a)


@triton.jit
def abs(a: tl.tensor) -> tl.tensor:
    return tl.abs(a)


@triton.jit
def floor(a: tl.tensor) -> tl.tensor:
    return tl.floor(a)


@triton.jit
def where(condition: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(condition, a, b)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b)


@triton.jit
def to_int(a: tl.tensor) -> tl.tensor:
    return tl.cast(a, tl.int32)


@triton.jit
def to_float(a: tl.tensor) -> tl.tensor:
    return tl.cast(a, tl.float32)
