"""A batch of rays: drawing them, and what their results should change."""

from viewsmith.kernels.formulas import ops, vectors, volume
from viewsmith.kernels.formulas.ngp.layout import RaySums, Sample
from viewsmith.kernels.formulas.pixels import TILE_AREA, Rgba
from viewsmith.kernels.formulas.values import Value, Values

_COLOUR_KNEE = 0.05  # Both losses are Huber's: quadratic up to the knee, and linear beyond.
_DISTANCE_KNEE = 0.002


def _scrambled(bits: Value) -> Value:
    """The masks and `to_int` make signed and wider integers behave as unsigned ones of 32 bits."""
    bits = ops.to_int((bits ^ ((bits >> 16) & 0xFFFF)) * 0x21F0AAAD)
    bits = ops.to_int((bits ^ ((bits >> 15) & 0x1FFFF)) * 0x735A2D97)
    return bits ^ ((bits >> 15) & 0x1FFFF)


def uniform(ray: Value, purpose: Value, seed: Value) -> Value:
    """A repeatable random number in [0, 1). A ray has eight, one for each `purpose`."""
    return ops.to_float(_scrambled(_scrambled(ray * 8 + purpose) ^ seed) & 0xFFFFFF) * (1.0 / 16777216.0)


def ray_randoms(ray: Value, seed: Value) -> Values:
    """Where in its share of the distribution a ray falls, its pixel in the tile, its jitter and its roulette credit."""
    pixel = ops.to_int(uniform(ray, 1, seed) * TILE_AREA)
    return uniform(ray, 0, seed), pixel, uniform(ray, 2, seed), uniform(ray, 3, seed)


def background(ray: Value, seed: Value) -> Values:
    return uniform(ray, 4, seed), uniform(ray, 5, seed), uniform(ray, 6, seed)


def importance_weight(chance: Value) -> tuple[Value, Value]:
    """The weight that would undo the bias of drawing a tile, and the one used: undoing half of it learns fastest."""
    whole = 1.0 / ops.maximum(ops.to_float(chance), 1e-9)
    return whole, ops.sqrt(whole)


def colour_gradient(pixel: RaySums, target: Rgba, behind: Values, gains: Values) -> tuple[Values, Value, Value]:
    """For the sums of colour, and of weight; then the mean squared error.

    Render and target go over the same random colour `behind`, which teaches alpha.
    """
    errors = vectors.plus_scaled(vectors.times(vectors.rgb(pixel), gains), behind, target.alpha - pixel.alpha)
    errors = vectors.plus_scaled(errors, vectors.rgb(target), -1.0)
    slopes = (
        vectors.clamp(errors[0], -_COLOUR_KNEE, _COLOUR_KNEE),
        vectors.clamp(errors[1], -_COLOUR_KNEE, _COLOUR_KNEE),
        vectors.clamp(errors[2], -_COLOUR_KNEE, _COLOUR_KNEE),
    )
    return vectors.times(slopes, gains), -vectors.dot(slopes, behind), vectors.dot(errors, errors) / 3.0


def depth_gradient(pixel: RaySums, alpha: Value, distance: Value, photographed: Value) -> tuple[Value, Value]:
    """For the sums of weight and of normalised distance: an opaque ray's pull towards its true `distance`.

    That is 0 where unknown, which in a render means sky.
    """
    place = ops.where(distance > 0.0, volume.normalised_distance(distance), 1.0)
    trusted = (alpha > 0.999) & ((distance > 0.0) | (photographed == 0.0))
    slope = ops.where(
        trusted, vectors.clamp((pixel.normalised_distance - pixel.alpha * place) / _DISTANCE_KNEE, -1.0, 1.0), 0.0
    )
    return -slope * place, slope


def pixel_gradient(d_colour: Values, d_weight: Value, d_depth: Values, depth_weight: Value, share: Value) -> RaySums:
    """Both gradients together."""
    red, green, blue = vectors.scaled(d_colour, share)
    d_alpha, d_distance = d_depth
    alpha = (d_weight + d_alpha * depth_weight) * share
    return RaySums(red, green, blue, alpha, share * 0.0, d_distance * depth_weight * share)


def weight_gradient(
    sample: Sample, pixel: RaySums, d_pixel: RaySums, weight_behind: Value, moment_behind: Value, distortion: Value
) -> tuple[Value, Value]:
    """The gradient of a sample's weight, and its normalised distance."""
    place = volume.normalised_distance(sample.distance)
    d_weight = (
        vectors.dot(vectors.rgb(d_pixel), vectors.rgb(sample)) + d_pixel.alpha + d_pixel.distance * sample.distance
    )
    d_weight = d_weight + d_pixel.normalised_distance * place
    spread = volume.distortion_gradient(
        sample.weight, place, pixel.alpha, pixel.normalised_distance, weight_behind, moment_behind
    )
    return d_weight + distortion * spread, place


def output_gradients(sample: Sample, d_pixel: RaySums, d_weight: Value, behind: Value, factor: Value) -> Values:
    """Those of the networks' outputs: three colour logits and the log density."""
    return (
        factor * volume.logit_gradient(sample.red, sample.weight, d_pixel.red),
        factor * volume.logit_gradient(sample.green, sample.weight, d_pixel.green),
        factor * volume.logit_gradient(sample.blue, sample.weight, d_pixel.blue),
        factor * volume.log_density_gradient(sample.optical_depth, sample.transmittance, d_weight, behind),
    )


def exposure_terms(pixel: RaySums, target: Rgba, gains: Values) -> Values:
    """Summed over a photo, the first three over the last three are the least-squares change of its log gains."""
    shown = vectors.times(vectors.rgb(pixel), gains)
    return vectors.times(shown, vectors.plus_scaled(vectors.rgb(target), shown, -1.0)) + vectors.times(shown, shown)
