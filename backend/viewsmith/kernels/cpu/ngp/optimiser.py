"""Sparse Adam over flat arrays."""

import numba
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import bind, parallel_kernel
from viewsmith.kernels.cpu.lanes import bits, load, store
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas import adam

_adam = bind(adam)


@parallel_kernel
def adam_step(
    values: NDArray, gradients: NDArray, means: NDArray, squares: NDArray, rate: float, beta1: float, beta2: float
) -> None:
    for block in numba.prange(len(values) // LANES):
        at = block * LANES
        gradient = load(gradients, at)
        if bits(gradient != 0):
            value, mean, square = _adam.step(
                load(values, at), gradient, load(means, at), load(squares, at), rate, beta1, beta2
            )
            store(values, at, value)
            store(means, at, mean)
            store(squares, at, square)
            store(gradients, at, 0)
