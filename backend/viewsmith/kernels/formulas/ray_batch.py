"""A batch of rays: drawing them, and what their results should change."""

from viewsmith.kernels.formulas import ops, vectors, volume
from viewsmith.kernels.formulas.ops import Value
from viewsmith.kernels.formulas.splats import blend
from viewsmith.kernels.formulas.vectors import Values

TILE_SIDE = 8  # Training pixels are kept in square tiles.
TILE_AREA = TILE_SIDE * TILE_SIDE
_COLOUR_KNEE = 0.05  # Both losses are Huber's: quadratic up to the knee, and linear beyond.
_DISTANCE_KNEE = 0.002


def direction(per_column: Values, per_row: Values, first: Values, column: Value, row: Value) -> tuple[Values, Value]:
    """The unit vector through a pixel, and the z-depth that a unit of distance along it gains."""
    towards = vectors.plus_scaled(vectors.plus_scaled(first, per_row, row), per_column, column)
    depth_per_distance = 1.0 / ops.sqrt(vectors.dot(towards, towards))
    return vectors.scaled(towards, depth_per_distance), depth_per_distance


def _scrambled(bits: Value) -> Value:
    """The masks and `to_int` make signed and wider integers behave as unsigned ones of 32 bits."""
    bits = ops.to_int((bits ^ ((bits >> 16) & 0xFFFF)) * 0x21F0AAAD)
    bits = ops.to_int((bits ^ ((bits >> 15) & 0x1FFFF)) * 0x735A2D97)
    return bits ^ ((bits >> 15) & 0x1FFFF)


def uniform(ray: Value, purpose: Value, seed: Value) -> Value:
    """A repeatable random number in [0, 1). A ray has eight, one for each `purpose`."""
    return ops.to_float(_scrambled(_scrambled(ray * 8 + purpose) ^ seed) & 0xFFFFFF) * (1.0 / 16777216.0)


def ray_randoms(ray: Value, seed: Value) -> Values:
    """Where in its share of the chances a ray falls, its pixel in the tile, its jitter and its roulette credit."""
    pixel = ops.to_int(uniform(ray, 1, seed) * TILE_AREA)
    return uniform(ray, 0, seed), pixel, uniform(ray, 2, seed), uniform(ray, 3, seed)


def background(ray: Value, seed: Value) -> Values:
    return uniform(ray, 4, seed), uniform(ray, 5, seed), uniform(ray, 6, seed)


def importance_weight(chance: Value) -> tuple[Value, Value]:
    """The weight that would undo the bias of drawing a tile, and the one used: undoing half of it learns fastest."""
    whole = 1.0 / ops.maximum(ops.to_float(chance), 1e-9)
    return whole, ops.sqrt(whole)


def premultiplied(rgba: Value) -> Values:
    nil = ops.to_float(rgba & 0)
    return blend.add_sample((nil, nil, nil, nil), rgba, 1.0)


def colour_gradient(pixel: Values, target: Values, behind: Values, gains: Values) -> tuple[Values, Value, Value]:
    """For the sums of colour, and of weight; then the mean squared error.

    Render and target go over the same random colour `behind`, which teaches alpha.
    """
    errors = vectors.plus_scaled(vectors.times(pixel, gains), behind, target[3] - pixel[3])
    errors = vectors.plus_scaled(errors, target[0:3], -1.0)
    slopes = (
        vectors.clamp(errors[0], -_COLOUR_KNEE, _COLOUR_KNEE),
        vectors.clamp(errors[1], -_COLOUR_KNEE, _COLOUR_KNEE),
        vectors.clamp(errors[2], -_COLOUR_KNEE, _COLOUR_KNEE),
    )
    return vectors.times(slopes, gains), -vectors.dot(slopes, behind), vectors.dot(errors, errors) / 3.0


def depth_gradient(pixel: Values, alpha: Value, distance: Value, photographed: Value) -> tuple[Value, Value]:
    """For the sums of weight and of remoteness: an opaque ray's pull towards its true `distance`.

    That is 0 where unknown, which in a render means sky.
    """
    place = ops.where(distance > 0.0, volume.normalised_distance(distance), 1.0)
    trusted = (alpha > 0.999) & ((distance > 0.0) | (photographed == 0.0))
    pull = ops.where(trusted, vectors.clamp((pixel[5] - pixel[3] * place) / _DISTANCE_KNEE, -1.0, 1.0), 0.0)
    return -pull * place, pull


def pixel_gradient(d_colour: Values, d_weight: Value, d_depth: Values, depth_weight: Value, share: Value) -> Values:
    """Both gradients together, for each of a pixel's six sums."""
    red, green, blue = vectors.scaled(d_colour, share)
    alpha = (d_weight + d_depth[0] * depth_weight) * share
    return red, green, blue, alpha, share * 0.0, d_depth[1] * depth_weight * share


def exposure_terms(pixel: Values, target: Values, gains: Values) -> Values:
    """Summed over a photo, the first three over the last three are the least-squares change of its log gains."""
    shown = vectors.times(pixel, gains)
    return vectors.times(shown, vectors.plus_scaled(target[0:3], shown, -1.0)) + vectors.times(shown, shown)
