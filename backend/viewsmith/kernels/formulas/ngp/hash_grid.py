"""One level of the multiresolution hash grid."""

from viewsmith.kernels.formulas import ops
from viewsmith.kernels.formulas.values import Value

_PRIME_Y = 2654435761 - 2**32  # As a signed 32-bit number: products wrap to the same low bits.
_PRIME_Z = 805459861


def _along_axis(coordinate: Value, resolution: Value, upper: Value) -> tuple[Value, Value]:
    scaled = coordinate * resolution
    cell = ops.floor(scaled)
    return ops.to_int(cell) + upper, ops.where(upper == 1, scaled - cell, 1.0 - (scaled - cell))


def corner(x: Value, y: Value, z: Value, which: Value, resolution: Value, entries: Value) -> tuple[Value, Value]:
    """The table entry and trilinear weight of corner `which` (0 to 7) of the cell around a point in [0, 1)³.

    A level with an entry for every corner is indexed densely. Any other has a power of two of them.
    """
    i, weight_x = _along_axis(x, resolution, which & 1)
    j, weight_y = _along_axis(y, resolution, (which >> 1) & 1)
    k, weight_z = _along_axis(z, resolution, which >> 2)
    side = resolution + 1
    dense = ops.to_float(side) * ops.to_float(side) * ops.to_float(side) <= ops.to_float(entries)
    entry = ops.where(dense, i + (j + k * side) * side, (i ^ (j * _PRIME_Y) ^ (k * _PRIME_Z)) & (entries - 1))
    return entry, weight_x * weight_y * weight_z
