"""Volume rendering along a ray. A sample's `optical_depth` is its density times the length that it stands for."""

from viewsmith.kernels.formulas import ops
from viewsmith.kernels.formulas.values import Value

_MAX_LOG_DENSITY = 15.0
_HALFWAY_DISTANCE = 2.0


def density(log_density: Value) -> Value:
    """Capped far beyond opaque, where a sample's gradient has vanished anyway."""
    return ops.exp(ops.minimum(log_density, _MAX_LOG_DENSITY))


def sigmoid(x: Value) -> Value:
    return 1.0 / (1.0 + ops.exp(-x))


def absorb(transmittance: Value, optical_depth: Value) -> tuple[Value, Value]:
    """A sample's weight, and the transmittance that is left behind it."""
    # 1 - exp(-x) loses its digits for small x, and most samples are nearly empty.
    opacity = ops.where(
        optical_depth < 0.003, optical_depth * (1.0 - 0.5 * optical_depth), 1.0 - ops.exp(-optical_depth)
    )
    weight = transmittance * opacity
    return weight, transmittance - weight


def log_density_gradient(optical_depth: Value, left: Value, d_weight: Value, behind: Value) -> Value:
    """`left` is from `absorb`; `behind` sums weight times `d_weight` over the samples further along the ray."""
    return optical_depth * (left * d_weight - behind)


def normalised_distance(distance: Value) -> Value:
    """Distance squeezed into [0, 1), the scale on which distortion is measured."""
    return distance / (distance + _HALFWAY_DISTANCE)


def distortion_gradient(
    weight: Value, place: Value, weight_sum: Value, moment_sum: Value, weight_behind: Value, moment_behind: Value
) -> Value:
    """The slope in one weight of the sum, over ordered pairs of samples, of both weights times their separation.

    `place` is the sample's `normalised_distance`, and a moment is weight times place.
    """
    weight_before = weight_sum - weight_behind - weight
    moment_before = moment_sum - moment_behind - weight * place
    return 2.0 * (place * (weight_before - weight_behind) + moment_behind - moment_before)


def roulette(credit: Value, weight: Value, threshold: Value) -> tuple[Value, Value]:
    """Thin out samples lighter than `threshold` without bias: the new credit, and the sample's multiplier or 0.

    A ray's credit starts at a random number in [0, 1).
    """
    chance = ops.where(weight >= threshold, 1.0, weight / ops.maximum(threshold, 1e-30))
    chosen = credit + chance >= 1.0
    return credit + chance - ops.where(chosen, 1.0, 0.0), ops.where(chosen, 1.0 / ops.maximum(chance, 1e-30), 0.0)


def gradient_scale(distance: Value, fade: Value) -> Value:
    """Space near a camera is crossed by far more of its rays than its share (Philip and Deschaintre 2023)."""
    ratio = ops.minimum(distance / ops.maximum(fade, 1e-9), 1.0)
    return ratio * ratio


def logit_gradient(colour: Value, weight: Value, d_pixel: Value) -> Value:
    """For one channel of a sample whose `colour` is a `sigmoid`."""
    return d_pixel * weight * colour * (1.0 - colour)
