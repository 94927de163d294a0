"""One splat on one pixel, front to back and then back to front, and the loss in between.

A pixel's `accumulated` is (red, green, blue, depth), each summed with the splats' weights.
"""

from viewsmith.kernels.formulas import ops, vectors
from viewsmith.kernels.formulas.ops import Value
from viewsmith.kernels.formulas.vectors import Values

LOG2_FAINTEST = -7.994353436858858  # Alpha below 1/255 counts as none, as in every other renderer of splats.
MOST_OPAQUE = 0.99
SHARPNESS = 250.0  # The L1 loss is rounded off within about one 8-bit level.


def whitened(pixel_x: Value, pixel_y: Value, x: Value, y: Value, p: Value, q: Value, r: Value) -> Values:
    dy = pixel_y - y
    return (pixel_x - x) * p + dy * q, dy * r


def exponent(u: Value, v: Value, log2_opacity: Value) -> Value:
    return log2_opacity - v * v - u * u


def reaches(left: Value, right: Value, top: Value, bottom: Value, shape: Values) -> Value:
    """Whether a splat may show anywhere in a rectangle. Its peak there lies on an edge that faces its centre."""
    x, y, p, q, r, log2_opacity = shape
    near_x, near_y = vectors.clamp(x, left, right), vectors.clamp(y, top, bottom)
    best_x = vectors.clamp(x - (near_y - y) * q / p, left, right)
    best_y = vectors.clamp(y - (near_x - x) * p * q / (q * q + r * r), top, bottom)
    row_u, row_v = whitened(best_x, near_y, x, y, p, q, r)
    column_u, column_v = whitened(near_x, best_y, x, y, p, q, r)
    peak = ops.maximum(exponent(row_u, row_v, log2_opacity), exponent(column_u, column_v, log2_opacity))
    return peak > LOG2_FAINTEST - 0.05  # The margin is for rounding.


def alpha(log2_alpha: Value, power_of_two: Value, is_open: Value) -> tuple[Value, Value]:
    """Whether the splat shows, and how much. `power_of_two` is 2 ** `log2_alpha`, and may be anything where not."""
    shows = is_open & (log2_alpha > LOG2_FAINTEST)
    return shows, ops.where(shows, ops.minimum(power_of_two, MOST_OPAQUE), 0.0)


def add(accumulated: Values, transmittance: Value, opacity: Value, splat: Values) -> tuple[Values, Value]:
    weight = opacity * transmittance
    red, green, blue = vectors.plus_scaled(accumulated, splat, weight)
    return (red, green, blue, weight * splat[3] + accumulated[3]), transmittance - weight


def remove(d_accumulated: Values, behind: Value, transmittance: Value, opacity: Value, splat: Values) -> Values:
    """Undo `add`. `behind` is the loss's gradient with respect to the transmittance after this splat.

    Returns that and the transmittance before the splat, its weight, and the gradient of its log alpha.
    """
    before = transmittance / (1.0 - opacity)
    weight = opacity * before
    contrast = d_accumulated[3] * splat[3] - behind + vectors.dot(d_accumulated, splat)
    return behind + opacity * contrast, before, weight, ops.where(opacity < MOST_OPAQUE, weight * contrast, 0.0)


def linearised_loss(d_accumulated: Values, behind: Value, accumulated: Values, transmittance: Value) -> Value:
    """The loss to first order in a pixel's final light and transmittance."""
    return vectors.dot(d_accumulated, accumulated) + d_accumulated[3] * accumulated[3] + behind * transmittance


def behind_at(d_accumulated: Values, linearised: Value, accumulated: Values, transmittance: Value) -> Value:
    """What `remove` would have made of `behind` by the time that it was back at this light and transmittance."""
    return (linearised - vectors.dot(d_accumulated, accumulated) - d_accumulated[3] * accumulated[3]) / ops.maximum(
        transmittance, 1e-30
    )


def gather(sums: Values, u: Value, v: Value, weight: Value, d_log_alpha: Value, d_accumulated: Values) -> Values:
    """Add a pixel to a splat's sums: six moments of the pull, gradients of its light, strain and cover."""
    pull_u, pull_v = d_log_alpha * u, d_log_alpha * v
    return (
        sums[0] + d_log_alpha,
        sums[1] + pull_u,
        sums[2] + pull_v,
        sums[3] + pull_u * u,
        sums[4] + pull_u * v,
        sums[5] + pull_v * v,
        sums[6] + weight * d_accumulated[0],
        sums[7] + weight * d_accumulated[1],
        sums[8] + weight * d_accumulated[2],
        sums[9] + weight * d_accumulated[3],
        sums[10] + ops.abs(d_log_alpha),
        sums[11] + weight,
    )


def add_sample(target: Values, rgba: Value, share: Value) -> Values:
    """Add a share of one straight 8-bit pixel, packed in an int32, to a premultiplied `target`."""
    cover = ops.to_float((rgba >> 24) & 255) * (share / 255.0)
    colour = ops.to_float(rgba & 255), ops.to_float((rgba >> 8) & 255), ops.to_float((rgba >> 16) & 255)
    red, green, blue = vectors.plus_scaled(target, colour, cover / 255.0)
    return red, green, blue, target[3] + cover


def slope(error: Value, l1: Value) -> Value:
    return error * 2.0 + vectors.clamp(error * SHARPNESS, -1.0, 1.0) * l1


def loss(
    accumulated: Values, transmittance: Value, target: Values, depth: Value, valid: Value, settings: Values
) -> Values:
    """The gradients of light and transmittance; then the squared error, and the gradients of the log gains.

    Colours are compared over a backdrop, and alpha by itself. `depth` is the true one, or 0.
    """
    scale, l1, backdrop, alpha_weight, depth_weight, gain_red, gain_green, gain_blue = settings
    gains = gain_red, gain_green, gain_blue
    counts = ops.where(valid, scale, 0.0)
    cover = 1.0 - transmittance
    excess = cover - target[3]
    exposed, hidden = vectors.times(accumulated, gains), excess * backdrop
    errors = exposed[0] - target[0] - hidden, exposed[1] - target[1] - hidden, exposed[2] - target[2] - hidden
    slopes = vectors.scaled((slope(errors[0], l1), slope(errors[1], l1), slope(errors[2], l1)), counts)
    nearness = 1.0 / ops.maximum(depth, 1e-6)
    too_far = vectors.clamp((accumulated[3] * nearness - cover) * SHARPNESS, -1.0, 1.0)
    by_depth = ops.where(depth > 0.0, too_far * counts * depth_weight, 0.0)
    # L1 clears haze. Pushing as hard the other way would keep alive the splats that stand in front of hollows.
    by_cover = slope(excess, ops.where(excess > 0.0, l1, 0.0)) * counts * alpha_weight
    behind = (slopes[0] + slopes[1] + slopes[2]) * backdrop - by_cover + by_depth
    by_red, by_green, by_blue = vectors.times(slopes, gains)
    gain = vectors.times(slopes, exposed)
    squared = ops.where(valid, vectors.dot(errors, errors), 0.0)
    return (by_red, by_green, by_blue, by_depth * nearness), behind, (squared, gain[0], gain[1], gain[2])


def pixel(accumulated: Values, transmittance: Value) -> tuple[Values, Value]:
    """Premultiplied RGBA, and the mean depth."""
    cover = 1.0 - transmittance
    rgba = (
        ops.minimum(accumulated[0], cover),
        ops.minimum(accumulated[1], cover),
        ops.minimum(accumulated[2], cover),
        cover,
    )
    return rgba, accumulated[3] / ops.maximum(cover, 1e-6)
