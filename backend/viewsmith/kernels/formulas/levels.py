"""Premultiplied colour as the straight levels of an 8-bit file. Both are cut down to whole numbers afterwards."""

from viewsmith.kernels.formulas import ops
from viewsmith.kernels.formulas.values import Value

_NO_FRACTIONS = 8388608.0  # Adding this to a float32 rounds it to a whole number.


def _in_range(level: Value) -> Value:
    return ops.minimum(ops.maximum(level, 0.0), 255.0)


def alpha_level(alpha: Value) -> Value:
    return (_in_range(alpha * 255.0) + _NO_FRACTIONS) - _NO_FRACTIONS


def colour_level(premultiplied: Value, alpha_in_levels: Value) -> Value:
    """Dividing by the rounded alpha keeps its rounding out of the composited colour."""
    return _in_range(premultiplied * ops.where(alpha_in_levels > 0.0, 1.0 / alpha_in_levels * 65025.0, 0.0)) + 0.5
