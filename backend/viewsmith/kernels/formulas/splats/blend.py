"""One splat on one pixel, front to back and then back to front, and the loss in between."""

from viewsmith.kernels.formulas import ops, vectors
from viewsmith.kernels.formulas.pixels import Rgba
from viewsmith.kernels.formulas.splats.layout import Light, LossWeights, Projected, Shape, Sums
from viewsmith.kernels.formulas.values import Value, Values

LOG2_FAINTEST = -7.994353436858858  # Alpha below 1/255 counts as none, as in every other renderer of splats.
MOST_OPAQUE = 0.99
SHARPNESS = 250.0  # The L1 loss is rounded off within about one 8-bit level.


def shape_of(splat: Projected) -> Shape:
    return Shape(splat.x, splat.y, splat.p, splat.q, splat.r, splat.log2_opacity)


def light_of(splat: Projected) -> Light:
    return Light(splat.red, splat.green, splat.blue, splat.depth)


def whitened(pixel_x: Value, pixel_y: Value, shape: Shape) -> Values:
    dy = pixel_y - shape.y
    return (pixel_x - shape.x) * shape.p + dy * shape.q, dy * shape.r


def exponent(u: Value, v: Value, shape: Shape) -> Value:
    return shape.log2_opacity - v * v - u * u


def reaches(left: Value, right: Value, top: Value, bottom: Value, shape: Shape) -> Value:
    """Whether a splat may show anywhere in a rectangle. Its peak there lies on an edge that faces its centre."""
    x, y, p, q, r, _ = shape
    near_x, near_y = vectors.clamp(x, left, right), vectors.clamp(y, top, bottom)
    row_u, row_v = whitened(vectors.clamp(x - (near_y - y) * q / p, left, right), near_y, shape)
    column_u, column_v = whitened(near_x, vectors.clamp(y - (near_x - x) * p * q / (q * q + r * r), top, bottom), shape)
    peak = ops.maximum(exponent(row_u, row_v, shape), exponent(column_u, column_v, shape))
    return peak > LOG2_FAINTEST - 0.05  # The margin is for rounding.


def alpha(log2_alpha: Value, power_of_two: Value, is_open: Value) -> tuple[Value, Value]:
    """Whether the splat shows, and how much. `power_of_two` is 2 ** `log2_alpha`, and may be anything where not."""
    shows = is_open & (log2_alpha > LOG2_FAINTEST)
    return shows, ops.where(shows, ops.minimum(power_of_two, MOST_OPAQUE), 0.0)


def add(accumulated: Light, transmittance: Value, opacity: Value, splat: Light) -> tuple[Light, Value]:
    weight = opacity * transmittance
    red, green, blue = vectors.plus_scaled(vectors.rgb(accumulated), vectors.rgb(splat), weight)
    return Light(red, green, blue, weight * splat.depth + accumulated.depth), transmittance - weight


def remove(d_accumulated: Light, behind: Value, transmittance: Value, opacity: Value, splat: Light) -> Values:
    """Undo `add`. `behind` is the loss's gradient with respect to the transmittance after this splat.

    Returns that and the transmittance before the splat, its weight, and the gradient of its log alpha.
    """
    before = transmittance / (1.0 - opacity)
    weight = opacity * before
    contrast = d_accumulated.depth * splat.depth - behind + vectors.dot(vectors.rgb(d_accumulated), vectors.rgb(splat))
    return behind + opacity * contrast, before, weight, ops.where(opacity < MOST_OPAQUE, weight * contrast, 0.0)


def _inner(a: Light, b: Light) -> Value:
    return vectors.dot(vectors.rgb(a), vectors.rgb(b)) + a.depth * b.depth


def linearised_loss(d_accumulated: Light, behind: Value, accumulated: Light, transmittance: Value) -> Value:
    """The loss to first order in a pixel's final light and transmittance."""
    return _inner(d_accumulated, accumulated) + behind * transmittance


def behind_at(d_accumulated: Light, linearised: Value, accumulated: Light, transmittance: Value) -> Value:
    """What `remove` would have made of `behind` by the time that it was back at this light and transmittance."""
    return (linearised - _inner(d_accumulated, accumulated)) / ops.maximum(transmittance, 1e-30)


def no_sums(nil: Value) -> Sums:
    return Sums(nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil)


def add_to_sums(sums: Sums, u: Value, v: Value, weight: Value, d_log_alpha: Value, d_accumulated: Light) -> Sums:
    along_u, along_v = d_log_alpha * u, d_log_alpha * v
    return Sums(
        sums.d_log_alpha + d_log_alpha,
        sums.u + along_u,
        sums.v + along_v,
        sums.uu + along_u * u,
        sums.uv + along_u * v,
        sums.vv + along_v * v,
        sums.d_red + weight * d_accumulated.red,
        sums.d_green + weight * d_accumulated.green,
        sums.d_blue + weight * d_accumulated.blue,
        sums.d_depth + weight * d_accumulated.depth,
        sums.absgrad + ops.abs(d_log_alpha),
        sums.contribution + weight,
    )


def slope(error: Value, l1: Value) -> Value:
    return error * 2.0 + vectors.clamp(error * SHARPNESS, -1.0, 1.0) * l1


def loss_backward(
    accumulated: Light, transmittance: Value, target: Rgba, depth: Value, valid: Value, weights: LossWeights
) -> Values:
    """The gradients of light and transmittance; then the squared error, and the gradients of the log gains.

    Colours are compared over a backdrop, and alpha by itself. `depth` is the true one, or 0.
    """
    l1, gains = weights.l1, (weights.gain_red, weights.gain_green, weights.gain_blue)
    counts = ops.where(valid, weights.scale, 0.0)
    opacity = 1.0 - transmittance
    excess = opacity - target.alpha
    exposed, hidden = vectors.times(vectors.rgb(accumulated), gains), excess * weights.backdrop
    errors = exposed[0] - target.red - hidden, exposed[1] - target.green - hidden, exposed[2] - target.blue - hidden
    slopes = vectors.scaled((slope(errors[0], l1), slope(errors[1], l1), slope(errors[2], l1)), counts)
    nearness = 1.0 / ops.maximum(depth, 1e-6)
    too_far = vectors.clamp((accumulated.depth * nearness - opacity) * SHARPNESS, -1.0, 1.0)
    d_depth = ops.where(depth > 0.0, too_far * counts * weights.depth_weight, 0.0)
    # L1 clears haze. Pushing as hard the other way would keep alive the splats that stand in front of hollows.
    d_opacity = slope(excess, ops.where(excess > 0.0, l1, 0.0)) * counts * weights.alpha_weight
    behind = (slopes[0] + slopes[1] + slopes[2]) * weights.backdrop - d_opacity + d_depth
    d_red, d_green, d_blue = vectors.times(slopes, gains)
    d_gains = vectors.times(slopes, exposed)
    squared = ops.where(valid, vectors.dot(errors, errors), 0.0)
    return Light(d_red, d_green, d_blue, d_depth * nearness), behind, (squared, d_gains[0], d_gains[1], d_gains[2])


def pixel(accumulated: Light, transmittance: Value) -> tuple[Rgba, Value]:
    """The colour, and the mean depth."""
    red, green, blue, depth = accumulated
    opacity = 1.0 - transmittance
    rgba = Rgba(ops.minimum(red, opacity), ops.minimum(green, opacity), ops.minimum(blue, opacity), opacity)
    return rgba, depth / ops.maximum(opacity, 1e-6)
