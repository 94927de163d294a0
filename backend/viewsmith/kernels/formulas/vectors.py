"""Vectors of three, and quaternions (w, x, y, z), as tuples."""

from viewsmith.kernels.formulas import ops
from viewsmith.kernels.formulas.values import Value, Values


def rgb(record: Value) -> Values:
    """Numba confuses a named tuple with a plain one of its length, so the functions here take only plain ones."""
    return record.red, record.green, record.blue


def dot(a: Values, b: Values) -> Value:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Values, b: Values) -> Values:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def times(a: Values, b: Values) -> Values:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


def scaled(a: Values, factor: Value) -> Values:
    return factor * a[0], factor * a[1], factor * a[2]


def plus_scaled(a: Values, b: Values, factor: Value) -> Values:
    return factor * b[0] + a[0], factor * b[1] + a[1], factor * b[2] + a[2]


def affine(row: Values, point: Values) -> Value:
    """One row of a 3 × 4 matrix, applied to a point."""
    return dot(point, row) + row[3]


def along(axes: Values, a: Values) -> Values:
    """The components of `a` along three axes."""
    return dot(axes[0], a), dot(axes[1], a), dot(axes[2], a)


def combination(axes: Values, amounts: Values) -> Values:
    return plus_scaled(plus_scaled(scaled(axes[0], amounts[0]), axes[1], amounts[1]), axes[2], amounts[2])


def clamp(a: Value, low: Value, high: Value) -> Value:
    return ops.minimum(ops.maximum(a, low), high)


def rotated_axes(quaternion: Values) -> Values:
    """The columns of the rotation's matrix. The quaternion may have any length, and zero means no rotation."""
    w, x, y, z = quaternion
    two = 2.0 / (w * w + x * x + y * y + z * z + 1e-30)
    return (
        (1.0 - two * (y * y + z * z), two * (x * y + w * z), two * (x * z - w * y)),
        (two * (x * y - w * z), 1.0 - two * (x * x + z * z), two * (y * z + w * x)),
        (two * (x * z + w * y), two * (y * z - w * x), 1.0 - two * (x * x + y * y)),
    )


def turned(quaternion: Values, half_angles: Values) -> Values:
    """A unit quaternion: this one, after a small turn about each of its own axes."""
    w, x, y, z = quaternion
    a, b, c = half_angles
    w = ops.where(w * w + x * x + y * y + z * z > 1e-30, w, 1.0)
    new_w = w - x * a - y * b - z * c
    new_x = x + w * a + y * c - z * b
    new_y = y + w * b + z * a - x * c
    new_z = z + w * c + x * b - y * a
    shrink = 1.0 / ops.sqrt(new_w * new_w + new_x * new_x + new_y * new_y + new_z * new_z)
    return new_w * shrink, new_x * shrink, new_y * shrink, new_z * shrink
