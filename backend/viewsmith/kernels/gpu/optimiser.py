"""Sparse Adam over flat arrays."""

import triton
import triton.language as tl

from viewsmith.kernels.formulas import adam
from viewsmith.kernels.gpu.compiler import bind

_adam = bind(adam)


@triton.jit
def adam_step(
    values: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    count: tl.tensor,
    rate: tl.tensor,
    beta1: tl.tensor,
    beta2: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = at < count
    gradient = tl.load(gradients + at, real, 0.0)
    value, mean, square = (
        tl.load(values + at, real, 0.0),
        tl.load(means + at, real, 0.0),
        tl.load(squares + at, real, 0.0),
    )
    value, mean, square = _adam.step(value, gradient, mean, square, rate, beta1, beta2)
    tl.store(values + at, value, real)
    tl.store(means + at, mean, real)
    tl.store(squares + at, square, real)
    tl.store(gradients + at, 0.0, real)
