"""Training pixels: how they are kept, their colours, and the rays through them."""

from typing import Any, NamedTuple

from viewsmith.kernels.formulas import ops, vectors
from viewsmith.kernels.formulas.values import Value, Values

TILE_SIDE = 8
TILE_AREA = TILE_SIDE * TILE_SIDE


class Rgba(NamedTuple):
    """Premultiplied."""

    red: Value
    green: Value
    blue: Value
    alpha: Value


class PixelCache(NamedTuple):
    """The training pixels, tile by tile."""

    rgba: Any  # [pixels] int32: four bytes, straight alpha
    valid: Any  # [pixels] uint8
    depth: Any  # [pixels] z-depth, 0 where unknown; or empty
    places: Any  # [tiles, 3] int32: view, row, column
    matrices: Any  # [views, 4, 3]: a direction's change per column and per row, the first pixel's, and the origin


def add_sample(target: Rgba, packed: Value, share: Value) -> Rgba:
    """Add a share of one straight 8-bit pixel, packed in an int32."""
    alpha = ops.to_float((packed >> 24) & 255) * (share / 255.0)
    colour = ops.to_float(packed & 255), ops.to_float((packed >> 8) & 255), ops.to_float((packed >> 16) & 255)
    red, green, blue = vectors.plus_scaled(vectors.rgb(target), colour, alpha / 255.0)
    return Rgba(red, green, blue, target.alpha + alpha)


def premultiplied(packed: Value) -> Rgba:
    nil = ops.to_float(packed & 0)
    return add_sample(Rgba(nil, nil, nil, nil), packed, 1.0)


def direction(per_column: Values, per_row: Values, first: Values, column: Value, row: Value) -> tuple[Values, Value]:
    """The unit vector through a pixel, and the z-depth that a unit of distance along it gains."""
    towards = vectors.plus_scaled(vectors.plus_scaled(first, per_row, row), per_column, column)
    depth_per_distance = 1.0 / ops.sqrt(vectors.dot(towards, towards))
    return vectors.scaled(towards, depth_per_distance), depth_per_distance
