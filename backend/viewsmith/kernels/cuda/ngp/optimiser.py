"""Sparse Adam over flat arrays."""

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.ngp.network import half
from viewsmith.kernels.formulas import adam

_adam = bind(adam)

QUADS = tl.constexpr(256)  # To a program


@triton.jit(do_not_specialize=["quads"])
def adam_step(tensors: tl.tuple, quads: tl.tensor, rate: tl.tensor, beta1: tl.tensor, beta2: tl.tensor) -> None:
    """Four values that all lack a gradient, as a table's entry does if no sample touched it, are not even read."""
    values, gradients, means, squares, halves = tensors
    quad = tl.program_id(0) * QUADS + tl.arange(0, QUADS)[:, None]
    at = quad * 4 + tl.arange(0, 4)[None, :]
    gradient = tl.load(gradients + at, quad < quads, 0.0)
    # By its bits, so that a NaN counts and is cleared.
    moves = tl.max(gradient.to(tl.int32, bitcast=True) & 0x7FFFFFFF, 1)[:, None] > 0
    value, mean = tl.load(values + at, moves, 0.0), tl.load(means + at, moves, 0.0)
    value, mean, square = _adam.step(value, gradient, mean, tl.load(squares + at, moves, 0.0), rate, beta1, beta2)
    tl.store(values + at, value, moves)
    tl.store(halves + at, half(value), moves)
    tl.store(means + at, mean, moves)
    tl.store(squares + at, square, moves)
    tl.store(gradients + at, 0.0, moves)
