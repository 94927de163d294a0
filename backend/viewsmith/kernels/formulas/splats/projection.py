"""A Gaussian seen through a pinhole, and the way back for gradients.

On the screen, an offset (dx, dy) from the centre is whitened to u = p dx + q dy and v = r dy, and alpha is
opacity * 2 ** -(u² + v²). Unlike the usual conic, this form never cancels, however long and thin the splat.
"""

from typing import NamedTuple

from viewsmith.kernels.formulas import ops, vectors
from viewsmith.kernels.formulas.splats import blend
from viewsmith.kernels.formulas.splats.layout import (
    LOG_SCALE,
    OPACITY_LOGIT,
    POSITION,
    QUATERNION,
    Geometry,
    Pinhole,
    Shape,
    Sums,
)
from viewsmith.kernels.formulas.values import Value, Values

NEAR = 0.02
SQUARED_COSINE_BESIDE = 0.0625  # 75.5° from the axis
LARGEST_LOG_SCALE = 8.0
LOG2_E = 1.4426950408889634
WHITENING = 0.8493218002880191  # sqrt(log2(e) / 2)
WHITENING_INVERSE_SQUARE = 1.3862943611198906


class Projection(NamedTuple):
    """All that both directions need."""

    x: Value
    y: Value
    depth: Value
    opacity: Value
    axes: Values  # The splat's own, of unit length
    scales: Values
    held_x: Value  # Where the projection is linearised
    held_y: Value
    across: Values  # There, the pixels that a unit along each axis moves by
    down: Values
    p: Value
    q: Value
    r: Value


def pinhole_of(numbers: Values) -> Pinhole:
    width, height, dilation, opacity_factor = numbers[15:19]
    return Pinhole(numbers[0:4], numbers[4:8], numbers[8:12], numbers[12:15], width, height, dilation, opacity_factor)


def geometry_of(rows: Values) -> Geometry:
    position, log_scales = rows[POSITION:LOG_SCALE], rows[LOG_SCALE:QUATERNION]
    return Geometry(position, log_scales, rows[QUATERNION:OPACITY_LOGIT], rows[OPACITY_LOGIT])


def scales_of(log_scales: Values) -> Values:
    return (
        ops.exp(ops.where(log_scales[0] > LARGEST_LOG_SCALE, LARGEST_LOG_SCALE, log_scales[0])),
        ops.exp(ops.where(log_scales[1] > LARGEST_LOG_SCALE, LARGEST_LOG_SCALE, log_scales[1])),
        ops.exp(ops.where(log_scales[2] > LARGEST_LOG_SCALE, LARGEST_LOG_SCALE, log_scales[2])),
    )


def project(geometry: Geometry, camera: Pinhole) -> Projection:
    depth, dilation = vectors.affine(camera.to_depth, geometry.position), camera.dilation
    nearness = 1.0 / ops.maximum(depth, NEAR)
    x = vectors.affine(camera.to_x, geometry.position) * nearness
    y = vectors.affine(camera.to_y, geometry.position) * nearness
    # Far outside the frame the linearised projection is useless, so it is taken at the nearest sane place.
    held_x = vectors.clamp(x, camera.width * -0.15, camera.width * 1.15)
    held_y = vectors.clamp(y, camera.height * -0.15, camera.height * 1.15)
    axes, scales = vectors.rotated_axes(geometry.quaternion), scales_of(geometry.log_scales)
    across = vectors.scaled(vectors.along(axes, vectors.plus_scaled(camera.to_x, camera.to_depth, -held_x)), nearness)
    down = vectors.scaled(vectors.along(axes, vectors.plus_scaled(camera.to_y, camera.to_depth, -held_y)), nearness)
    wide, tall = vectors.times(across, scales), vectors.times(down, scales)
    variance_x, variance_y = vectors.dot(wide, wide) + dilation, vectors.dot(tall, tall) + dilation
    areas = vectors.cross(wide, tall)
    determinant = vectors.dot(areas, areas) + (variance_x + variance_y - dilation) * dilation
    p = ops.sqrt(variance_y / determinant) * WHITENING
    q, r = -p * vectors.dot(wide, tall) / variance_y, 1.0 / ops.sqrt(variance_y) * WHITENING
    opacity = 1.0 / (1.0 + ops.exp(-geometry.opacity_logit))
    return Projection(x, y, depth, opacity, axes, scales, held_x, held_y, across, down, p, q, r)


def footprint(geometry: Geometry, camera: Pinhole) -> Values:
    """Whether it can touch a pixel; its `Shape` and depth; the first and last column and row that it may touch."""
    projection = project(geometry, camera)
    x, y, depth = projection.x, projection.y, projection.depth
    p, q, r = projection.p, projection.q, projection.r
    log2_opacity = ops.log(projection.opacity * camera.opacity_factor) * LOG2_E
    reach_y = ops.sqrt(ops.maximum(log2_opacity - blend.LOG2_FAINTEST, 0.0)) / r
    reach_x = reach_y * ops.sqrt(q * q + r * r) / p
    left, top = ops.maximum(-ops.floor(reach_x - x + 0.5), 0.0), ops.maximum(-ops.floor(reach_y - y + 0.5), 0.0)
    right = ops.minimum(ops.floor(x + reach_x - 0.5), camera.width - 1)
    bottom = ops.minimum(ops.floor(y + reach_y - 0.5), camera.height - 1)
    # One NaN or infinity spoils the sum. The CPU's exponential would hide those of the logit and the scales.
    checksum = x + y + depth + reach_x + geometry.opacity_logit
    checksum = checksum + vectors.dot(geometry.log_scales, geometry.log_scales) * 0.0
    # A large splat beside the camera has almost no depth, so it would sort first and veil the whole frame.
    offset = vectors.plus_scaled(geometry.position, camera.position, -1.0)
    is_framed = (x == projection.held_x) & (y == projection.held_y)
    is_ahead = (depth > NEAR) & (is_framed | (depth * depth > vectors.dot(offset, offset) * SQUARED_COSINE_BESIDE))
    visible = (ops.abs(checksum) < 1e30) & is_ahead & (reach_y > 0.0) & (left <= right) & (top <= bottom)
    return visible, Shape(x, y, p, q, r, log2_opacity), depth, (left, right, top, bottom)


def backward(projection: Projection, camera: Pinhole, sums: Sums) -> Values:
    """The gradients of position, log scales, turns about its own axes, and logit."""
    x, y, depth, opacity, axes, scales, held_x, held_y, across, down, p, q, r = projection
    twice = WHITENING_INVERSE_SQUARE * WHITENING_INVERSE_SQUARE
    uu, uv, vv = sums.uu * twice, sums.uv * twice, sums.vv * twice
    # Each unit axis in whitened coordinates, and the gradient with respect to that.
    axis_u, axis_v = vectors.plus_scaled(vectors.scaled(across, p), down, q), vectors.scaled(down, r)
    variances = vectors.times(scales, scales)
    d_u = vectors.times(vectors.plus_scaled(vectors.scaled(axis_u, uu), axis_v, uv), variances)
    d_v = vectors.times(vectors.plus_scaled(vectors.scaled(axis_u, uv), axis_v, vv), variances)
    d_scales = vectors.plus_scaled(vectors.times(d_u, axis_u), vectors.times(d_v, axis_v), 1.0)
    d_rotation = vectors.plus_scaled(vectors.cross(d_u, axis_u), vectors.cross(d_v, axis_v), 1.0)

    # The centre moves the footprint, and also the place where the projection is linearised.
    nearness = 1.0 / ops.maximum(depth, NEAR)
    receding = vectors.scaled(vectors.along(axes, camera.to_depth), nearness)
    skew_u, skew_v = vectors.dot(d_u, receding), vectors.dot(d_v, receding)
    shift_u, shift_v = sums.u * WHITENING_INVERSE_SQUARE, sums.v * WHITENING_INVERSE_SQUARE
    d_x = (p * shift_u - ops.where(x == held_x, p * skew_u, 0.0)) * nearness
    d_y = (q * shift_u + r * shift_v - ops.where(y == held_y, q * skew_u + r * skew_v, 0.0)) * nearness
    d_depth = sums.d_depth - d_x * x - d_y * y - (d_scales[0] + d_scales[1] + d_scales[2]) * nearness
    d_position = vectors.combination((camera.to_x, camera.to_y, camera.to_depth), (d_x, d_y, d_depth))
    return d_position, d_scales, d_rotation, sums.d_log_alpha * (1.0 - opacity)


def is_kept(index: Value, seed: Value, share: Value) -> Value:
    """Repeatable dropout, which keeps a `share` of the splats."""
    mixed = (index ^ seed) * -1640531535
    mixed = (mixed ^ (mixed >> 15)) * -2048144789
    return ops.to_float((mixed >> 12) & 65535) < share * 65536.0
