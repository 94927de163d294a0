"""Stepping along a ray through the occupancy grid.

The grid covers the cube from -1 to 1. With `contracted` 1 in place of 0 it has twice the side, and all of space beyond
that cube is contracted into the added shell (Barron et al. 2022, in the maximum norm).
"""

from viewsmith.kernels.formulas import ops
from viewsmith.kernels.formulas.values import Value

NEAR = 0.02
_OUTERMOST = 1000.0
_FURTHEST = 8000.0  # Much further, adding a step would not change a float32, and a ray would never end.
_BELOW_ONE = 0.999999


def _slab(origin: Value, direction: Value, half_side: Value) -> tuple[Value, Value]:
    inverse = 1.0 / ops.where(ops.abs(direction) < 1e-9, 1e-9, direction)
    middle, reach = -origin * inverse, half_side * ops.abs(inverse)
    return middle - reach, middle + reach


def span(ox: Value, oy: Value, oz: Value, dx: Value, dy: Value, dz: Value, contracted: Value) -> tuple[Value, Value]:
    """The distances at which a ray enters and leaves the grid."""
    half_side = ops.where(contracted > 0, _OUTERMOST, 1.0)
    enter_x, leave_x = _slab(ox, dx, half_side)
    enter_y, leave_y = _slab(oy, dy, half_side)
    enter_z, leave_z = _slab(oz, dz, half_side)
    enter = ops.maximum(ops.maximum(enter_x, enter_y), ops.maximum(enter_z, NEAR))
    return enter, ops.minimum(ops.minimum(leave_x, leave_y), ops.minimum(leave_z, _FURTHEST))


def _unit(coordinate: Value, scale: Value) -> Value:
    return ops.minimum(ops.maximum(coordinate * scale + 0.5, 0.0), _BELOW_ONE)


def locate(x: Value, y: Value, z: Value, contracted: Value) -> tuple[Value, Value, Value, Value]:
    """A point's grid coordinates in [0, 1), and its `outness`: its maximum norm, or 1 inside the cube."""
    outness = ops.maximum(ops.maximum(ops.abs(x), ops.abs(y)), ops.maximum(ops.abs(z), 1.0))
    nearness = 1.0 / outness
    scale = ops.where(contracted > 0, nearness * (0.5 - 0.25 * nearness), 0.5)
    return _unit(x, scale), _unit(y, scale), _unit(z, scale), outness


def stride(step: Value, outness: Value) -> Value:
    """The distance between samples: even in contracted space, but never enough to leap the subject from afar."""
    return outness * ops.minimum(step * outness, 0.125)


def cell(u: Value, v: Value, w: Value, resolution: Value) -> Value:
    side = ops.to_float(resolution)
    return (ops.to_int(u * side) * resolution + ops.to_int(v * side)) * resolution + ops.to_int(w * side)


def _cells_to_wall(coordinate: Value, direction: Value, side: Value, clearance: Value) -> Value:
    within = coordinate * side - ops.floor(coordinate * side)
    return (clearance - ops.where(direction > 0, within, 1.0 - within)) * (1.0 / ops.maximum(ops.abs(direction), 1e-9))


def free_distance(
    u: Value,
    v: Value,
    w: Value,
    dx: Value,
    dy: Value,
    dz: Value,
    clearance: Value,
    resolution: Value,
    contracted: Value,
) -> Value:
    """How far a ray can go inside the cube, when no occupied cell is nearer than `clearance` cells."""
    side = ops.to_float(resolution)
    cells = ops.minimum(_cells_to_wall(u, dx, side, clearance), _cells_to_wall(v, dy, side, clearance))
    return ops.minimum(cells, _cells_to_wall(w, dz, side, clearance)) * (ops.where(contracted > 0, 4.0, 2.0) / side)


def skip(free: Value, clearance: Value, outness: Value, step: Value, resolution: Value) -> Value:
    """From an empty sample to the next that may not be, in whole strides. In the shell rays bend, so less is sure."""
    length = stride(step, outness)
    sure = ops.where(outness > 1.0, (clearance - 1.0) * outness * (2.0 / ops.to_float(resolution)), free)
    return (ops.floor(sure / length) + 1.0) * length
