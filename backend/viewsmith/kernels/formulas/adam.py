"""Adam, for parameters of which only some have a gradient in each step."""

from viewsmith.kernels.formulas import ops
from viewsmith.kernels.formulas.values import Value

EPSILON = 1e-15


def step(
    parameter: Value, gradient: Value, mean: Value, square: Value, rate: Value, beta1: Value, beta2: Value
) -> tuple[Value, Value, Value]:
    """The new parameter and moments; a zero gradient changes nothing. `rate` includes any bias correction."""
    moves = ops.abs(gradient) > 0.0  # False for NaN too.
    new_mean = gradient + beta1 * (mean - gradient)
    # The floor keeps denormal numbers, which are slow, out of the moment.
    squared = ops.maximum(ops.abs(gradient), 1e-18) * ops.maximum(ops.abs(gradient), 1e-18)
    new_square = squared + beta2 * (square - squared)
    moved = parameter - rate * new_mean / (ops.sqrt(new_square) + EPSILON)
    return ops.where(moves, moved, parameter), ops.where(moves, new_mean, mean), ops.where(moves, new_square, square)
