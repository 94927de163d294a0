"""A Gaussian seen through a pinhole, and the way back for gradients.

`geometry` is (position, log scales, quaternion, opacity logit). `camera` is the three rows of `pixel_from_world`,
the position, and (width, height, blur variance, opacity factor). On the screen, an offset (dx, dy) from the centre is
whitened to u = p dx + q dy and v = r dy, and alpha is opacity * 2 ** -(u² + v²). Unlike the usual conic, this form
never cancels, however long and thin the splat.
"""

from viewsmith.kernels.formulas import ops, vectors
from viewsmith.kernels.formulas.ops import Value
from viewsmith.kernels.formulas.splats import blend
from viewsmith.kernels.formulas.vectors import Values

NEAR = 0.02
SQUARED_COSINE_BESIDE = 0.0625  # 75.5° from the axis
LARGEST_LOG_SCALE = 8.0
LOG2_E = 1.4426950408889634
WHITENING = 0.8493218002880191  # sqrt(log2(e) / 2)
WHITENING_INVERSE_SQUARE = 1.3862943611198906


def scales_of(log_scales: Values) -> Values:
    return (
        ops.exp(ops.where(log_scales[0] > LARGEST_LOG_SCALE, LARGEST_LOG_SCALE, log_scales[0])),
        ops.exp(ops.where(log_scales[1] > LARGEST_LOG_SCALE, LARGEST_LOG_SCALE, log_scales[1])),
        ops.exp(ops.where(log_scales[2] > LARGEST_LOG_SCALE, LARGEST_LOG_SCALE, log_scales[2])),
    )


def project(geometry: Values, camera: Values) -> Values:
    """All that both directions need: the centre, the splat's frame, and its shape on the screen."""
    position, log_scales, quaternion, logit = geometry
    to_x, to_y, to_depth, _, frame = camera
    width, height, dilation, _ = frame
    depth = vectors.dot(position, to_depth) + to_depth[3]
    nearness = 1.0 / ops.maximum(depth, NEAR)
    x = (vectors.dot(position, to_x) + to_x[3]) * nearness
    y = (vectors.dot(position, to_y) + to_y[3]) * nearness
    # Far outside the frame the linearised projection is useless, so it is taken at the nearest sane place.
    held_x, held_y = vectors.clamp(x, width * -0.15, width * 1.15), vectors.clamp(y, height * -0.15, height * 1.15)
    axes, scales = vectors.rotated_axes(quaternion), scales_of(log_scales)
    across = vectors.scaled(vectors.along(axes, vectors.plus_scaled(to_x, to_depth, -held_x)), nearness)
    down = vectors.scaled(vectors.along(axes, vectors.plus_scaled(to_y, to_depth, -held_y)), nearness)
    wide, tall = vectors.times(across, scales), vectors.times(down, scales)
    variance_x, variance_y = vectors.dot(wide, wide) + dilation, vectors.dot(tall, tall) + dilation
    areas = vectors.cross(wide, tall)
    determinant = vectors.dot(areas, areas) + (variance_x + variance_y - dilation) * dilation
    p = ops.sqrt(variance_y / determinant) * WHITENING
    whitening = p, -p * vectors.dot(wide, tall) / variance_y, 1.0 / ops.sqrt(variance_y) * WHITENING
    opacity = 1.0 / (1.0 + ops.exp(-logit))
    return (x, y, depth, opacity), (axes, scales), (across, down, held_x, held_y), whitening


def footprint(geometry: Values, camera: Values) -> Values:
    """Whether it can touch a pixel; its first seven projected numbers; the first and last column and row it may."""
    centre, _, linearised, whitening = project(geometry, camera)
    x, y, depth, opacity = centre
    p, q, r = whitening
    width, height, _, opacity_factor = camera[4]
    log2_opacity = ops.log(opacity * opacity_factor) * LOG2_E
    reach_y = ops.sqrt(ops.maximum(log2_opacity - blend.LOG2_FAINTEST, 0.0)) / r
    reach_x = reach_y * ops.sqrt(q * q + r * r) / p
    left, right = ops.maximum(-ops.floor(reach_x - x + 0.5), 0.0), ops.minimum(ops.floor(x + reach_x - 0.5), width - 1)
    top, bottom = ops.maximum(-ops.floor(reach_y - y + 0.5), 0.0), ops.minimum(ops.floor(y + reach_y - 0.5), height - 1)
    # One NaN or infinity spoils the sum. The CPU's exponential would hide those of the logit and the scales.
    checksum = x + y + depth + reach_x + geometry[3] + vectors.dot(geometry[1], geometry[1]) * 0.0
    # A large splat beside the camera has almost no depth, so it would sort first and veil the whole frame.
    offset = vectors.plus_scaled(geometry[0], camera[3], -1.0)
    is_framed = (x == linearised[2]) & (y == linearised[3])
    is_ahead = (depth > NEAR) & (is_framed | (depth * depth > vectors.dot(offset, offset) * SQUARED_COSINE_BESIDE))
    visible = (ops.abs(checksum) < 1e30) & is_ahead & (reach_y > 0.0) & (left <= right) & (top <= bottom)
    return visible, (x, y, p, q, r, log2_opacity, depth), (left, right, top, bottom)


def gradients(seen: Values, camera: Values, sums: Values) -> Values:
    """From `project` and the pixels' sums: gradients of position, log scales, turns about its own axes, and logit."""
    centre, body, linearised, whitening = seen
    x, y, depth, opacity = centre
    axes, scales = body
    across, down, held_x, held_y = linearised
    p, q, r = whitening
    to_x, to_y, to_depth, _, _ = camera
    twice = WHITENING_INVERSE_SQUARE * WHITENING_INVERSE_SQUARE
    uu, uv, vv = sums[3] * twice, sums[4] * twice, sums[5] * twice
    # Each unit axis in whitened coordinates, and the gradient with respect to that.
    axis_u, axis_v = vectors.plus_scaled(vectors.scaled(across, p), down, q), vectors.scaled(down, r)
    variances = vectors.times(scales, scales)
    by_u = vectors.times(vectors.plus_scaled(vectors.scaled(axis_u, uu), axis_v, uv), variances)
    by_v = vectors.times(vectors.plus_scaled(vectors.scaled(axis_u, uv), axis_v, vv), variances)
    by_scale = vectors.plus_scaled(vectors.times(by_u, axis_u), vectors.times(by_v, axis_v), 1.0)
    by_turn = vectors.plus_scaled(vectors.cross(by_u, axis_u), vectors.cross(by_v, axis_v), 1.0)

    # The centre moves the footprint, and also the place where the projection is linearised.
    nearness = 1.0 / ops.maximum(depth, NEAR)
    receding = vectors.scaled(vectors.along(axes, to_depth), nearness)
    skew_u, skew_v = vectors.dot(by_u, receding), vectors.dot(by_v, receding)
    shift_u, shift_v = sums[1] * WHITENING_INVERSE_SQUARE, sums[2] * WHITENING_INVERSE_SQUARE
    by_x = (p * shift_u - ops.where(x == held_x, p * skew_u, 0.0)) * nearness
    by_y = (q * shift_u + r * shift_v - ops.where(y == held_y, q * skew_u + r * skew_v, 0.0)) * nearness
    by_depth = sums[9] - by_x * x - by_y * y - (by_scale[0] + by_scale[1] + by_scale[2]) * nearness
    by_position = vectors.combination((to_x, to_y, to_depth), (by_x, by_y, by_depth))
    return by_position, by_scale, by_turn, sums[0] * (1.0 - opacity)


def is_kept(index: Value, seed: Value, share: Value) -> Value:
    """A repeatable lottery that a `share` of the splats wins."""
    mixed = (index ^ seed) * -1640531535
    mixed = (mixed ^ (mixed >> 15)) * -2048144789
    return ops.to_float((mixed >> 12) & 65535) < share * 65536.0
