"""One optimiser step for a splat that showed.

It is Adam in the splat's own frame, so that a flat splat slides along its surface faster than it leaves it. The higher
harmonics keep no moments: their gradients are the base colour's times a known function, so they borrow its scale.
That halves the memory that a step moves. `rates` is `kernels.splats.OptimiserParams`.
"""

from viewsmith.kernels.formulas import adam, harmonics, ops, vectors
from viewsmith.kernels.formulas.ops import Value
from viewsmith.kernels.formulas.splats import projection
from viewsmith.kernels.formulas.vectors import Values

SMALLEST_LOG_SCALE = -12.0
LARGEST_LOGIT = 6.0


def flattened(seen: Values, d_geometry: Values, through_colour: Values, d_colour: Values) -> Values:
    """The 13 gradients that have moments."""
    by_position, by_scale, by_turn, by_logit = d_geometry
    local = vectors.along(seen[1][0], vectors.plus_scaled(by_position, through_colour, 1.0))
    return local + by_scale + by_turn + (by_logit,) + vectors.scaled(d_colour, harmonics.CONSTANT)


def bias_corrected(bias_correction: Value, shows: Value, rates: Values) -> Value:
    return ops.where(shows, 1.0 + (bias_correction - 1.0) * rates[9], bias_correction)


def unit_step(
    gradient: Value, mean: Value, square: Value, shows: Value, bias_correction: Value, rates: Values
) -> Values:
    """Adam's move at a rate of one, and the new moments."""
    gradient = ops.where(shows, gradient, 0.0)
    return adam.step(0.0, gradient, mean, square, ops.sqrt(bias_correction), rates[8], rates[9])


def moved(geometry: Values, seen: Values, moves: Values, rates: Values) -> Values:
    """The geometry's 11 rows after the `unit_step`s."""
    position, log_scales, quaternion, logit = geometry
    by_depth, by_size, scale_rate, turn_rate, opacity_rate, _, _, scale_decay, _, _, opacity_decay, _ = rates
    axes, scales = seen[1]
    stride = seen[0][2] * by_depth
    strides = vectors.plus_scaled((stride, stride, stride), scales, by_size)
    position = vectors.plus_scaled(position, vectors.combination(axes, vectors.times(moves, strides)), 1.0)
    log_scales = (
        resized(log_scales[0], moves[3] * scale_rate - scale_decay),
        resized(log_scales[1], moves[4] * scale_rate - scale_decay),
        resized(log_scales[2], moves[5] * scale_rate - scale_decay),
    )
    quaternion = vectors.turned(quaternion, vectors.scaled((moves[6], moves[7], moves[8]), turn_rate))
    logit = ops.minimum(logit + moves[9] * opacity_rate - opacity_decay, LARGEST_LOGIT)
    return position + log_scales + quaternion + (logit,)


def resized(log_scale: Value, change: Value) -> Value:
    return vectors.clamp(log_scale + change, SMALLEST_LOG_SCALE, projection.LARGEST_LOG_SCALE)


def harmonic_move(d_colour: Value, square: Value, shows: Value, bias_correction: Value, rates: Values) -> Value:
    """What a channel's higher coefficients move by, for each unit of their basis functions."""
    move = d_colour * ops.sqrt(bias_correction / (square + 1e-30)) * -rates[6]
    return ops.where(shows & (ops.abs(move) < 1e3), move, 0.0)


def moved_harmonic(coefficient: Value, basis: Value, move: Value, rates: Values) -> Value:
    return coefficient + (basis * move - coefficient * rates[11])


def densify_stats(tallies: Values, seen: Values, sums: Values, shows: Value) -> Values:
    """Strain, views and largest cover, with this view's added."""
    p, _, r = seen[3]
    absgrad = sums[10] * ops.sqrt(p * r)  # By the width, as a splat's position feels it
    return (
        tallies[0] + ops.where(shows, absgrad, 0.0),
        tallies[1] + ops.where(shows, 1.0, 0.0),
        ops.maximum(sums[11], tallies[2]),
    )
