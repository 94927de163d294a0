"""One optimiser step for a splat that showed.

It is Adam in the splat's own frame, so that a flat splat slides along its surface faster than it leaves it. The higher
harmonics keep no moments: their gradients are the base colour's times a known function, so they borrow its scale.
That halves the memory that a step moves.
"""

from viewsmith.kernels.formulas import adam, harmonics, ops, vectors
from viewsmith.kernels.formulas.splats import colour, projection
from viewsmith.kernels.formulas.splats.layout import DensifyStats, Descent, Geometry, OptimiserParams, Pinhole, Sums
from viewsmith.kernels.formulas.splats.projection import Projection
from viewsmith.kernels.formulas.values import Value, Values

SMALLEST_LOG_SCALE = -12.0
LARGEST_LOGIT = 6.0


def backward(geometry: Geometry, coefficients: Values, camera: Pinhole, sums: Sums) -> Values:
    """The whole chain rule: the `Projection`, a flattened `Descent`, the harmonics' basis and the colour's gradient."""
    projected = projection.project(geometry, camera)
    unit, nearness = colour.direction(geometry.position, camera)
    basis = harmonics.basis(unit[0], unit[1], unit[2])
    d_colour = colour.unclamped(colour.sum_of_harmonics(coefficients, basis), (sums.d_red, sums.d_green, sums.d_blue))
    through_colour = colour.position_gradient(unit, nearness, coefficients, d_colour)
    d_position, d_scales, d_rotation, d_logit = projection.backward(projected, camera, sums)
    d_local = vectors.along(projected.axes, vectors.plus_scaled(d_position, through_colour, 1.0))
    gradients = d_local + d_scales + d_rotation + (d_logit,) + vectors.scaled(d_colour, harmonics.CONSTANT)
    return projected, gradients, basis, d_colour


def descent_of(rows: Values) -> Descent:
    return Descent(rows[0:3], rows[3:6], rows[6:9], rows[9], rows[10:13])


def bias_correction(earlier: Value, shows: Value, rates: OptimiserParams) -> Value:
    return ops.where(shows, 1.0 + (earlier - 1.0) * rates.beta2, earlier)


def unit_step(
    gradient: Value, exp_avg: Value, exp_avg_sq: Value, shows: Value, correction: Value, rates: OptimiserParams
) -> Values:
    """Adam's move at a rate of one, and the new moments."""
    gradient = ops.where(shows, gradient, 0.0)
    return adam.step(0.0, gradient, exp_avg, exp_avg_sq, ops.sqrt(correction), rates.beta1, rates.beta2)


def moved(geometry: Geometry, projected: Projection, moves: Descent, rates: OptimiserParams) -> Values:
    """The geometry's rows after the `unit_step`s."""
    stride = projected.depth * rates.position_by_depth
    strides = vectors.plus_scaled((stride, stride, stride), projected.scales, rates.position_by_size)
    shift = vectors.combination(projected.axes, vectors.times(moves.position, strides))
    log_scales = (
        _resized(geometry.log_scales[0], moves.log_scales[0], rates),
        _resized(geometry.log_scales[1], moves.log_scales[1], rates),
        _resized(geometry.log_scales[2], moves.log_scales[2], rates),
    )
    quaternion = vectors.turned(geometry.quaternion, vectors.scaled(moves.rotation, rates.rotation))
    logit = geometry.opacity_logit + moves.opacity_logit * rates.opacity_logit - rates.opacity_decay
    position = vectors.plus_scaled(geometry.position, shift, 1.0)
    return position + log_scales + quaternion + (ops.minimum(logit, LARGEST_LOGIT),)


def _resized(log_scale: Value, move: Value, rates: OptimiserParams) -> Value:
    change = move * rates.log_scale - rates.scale_decay
    return vectors.clamp(log_scale + change, SMALLEST_LOG_SCALE, projection.LARGEST_LOG_SCALE)


def moved_dc(coefficient: Value, move: Value, rates: OptimiserParams) -> Value:
    return coefficient + move * rates.sh_dc


def rest_move(d_colour: Value, exp_avg_sq: Value, shows: Value, correction: Value, rates: OptimiserParams) -> Value:
    """What a channel's higher coefficients move by, for each unit of their basis functions."""
    move = d_colour * ops.sqrt(correction / (exp_avg_sq + 1e-30)) * -rates.sh_rest
    return ops.where(shows & (ops.abs(move) < 1e3), move, 0.0)


def moved_rest(coefficient: Value, basis: Value, move: Value, rates: OptimiserParams) -> Value:
    return coefficient + (basis * move - coefficient * rates.sh_decay)


def densify_stats(stats: DensifyStats, projected: Projection, sums: Sums, shows: Value) -> DensifyStats:
    """With this view's added."""
    absgrad = sums.absgrad * ops.sqrt(projected.p * projected.r)  # By the width, as a splat's position feels it
    return DensifyStats(
        stats.absgrad + ops.where(shows, absgrad, 0.0),
        stats.visible_count + ops.where(shows, 1.0, 0.0),
        ops.maximum(sums.contribution, stats.max_contribution),
    )
