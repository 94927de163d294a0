"""A splat's colour, 0.5 plus its harmonics in the direction from the camera, and the way back for gradients."""

from viewsmith.kernels.formulas import ops, vectors
from viewsmith.kernels.formulas.ops import Value
from viewsmith.kernels.formulas.vectors import Values


def direction(position: Values, camera: Values) -> tuple[Values, Value]:
    """The unit vector from the camera, and the inverse of the distance."""
    eye = camera[3]
    offset = position[0] - eye[0], position[1] - eye[1], position[2] - eye[2]
    nearness = 1.0 / ops.sqrt(vectors.dot(offset, offset) + 1e-20)
    return vectors.scaled(offset, nearness), nearness


def shown(harmonic_sum: Values) -> tuple[Value, Values]:
    """Whether the colour is a usable number, and the colour."""
    red, green, blue = harmonic_sum
    colour = ops.maximum(red + 0.5, 0.0), ops.maximum(green + 0.5, 0.0), ops.maximum(blue + 0.5, 0.0)
    return vectors.dot(harmonic_sum, harmonic_sum) < 1e12, colour


def unclamped(harmonic_sum: Values, d_colour: Values) -> Values:
    """The gradient behind `shown`. A channel stuck below zero still feels a pull upwards, or it would never return."""
    return (
        ops.where(harmonic_sum[0] > -0.5, d_colour[0], ops.minimum(d_colour[0], 0.0)),
        ops.where(harmonic_sum[1] > -0.5, d_colour[1], ops.minimum(d_colour[1], 0.0)),
        ops.where(harmonic_sum[2] > -0.5, d_colour[2], ops.minimum(d_colour[2], 0.0)),
    )


def basis_slopes(x: Value, y: Value, z: Value) -> Values:
    """The gradient of each function of `harmonics.basis`."""
    xx, yy, zz, xy, xz, yz, nil = x * x, y * y, z * z, x * y, x * z, y * z, x * 0.0
    return (
        (nil, nil, nil),
        (nil, nil - 0.4886025119029199, nil),
        (nil, nil, nil + 0.4886025119029199),
        (nil - 0.4886025119029199, nil, nil),
        vectors.scaled((y, x, nil), 1.0925484305920792),
        vectors.scaled((nil, z, y), -1.0925484305920792),
        vectors.scaled((x, y, z * -2.0), -0.6307831305050401),
        vectors.scaled((z, nil, x), -1.0925484305920792),
        vectors.scaled((x, -y, nil), 1.0925484305920792),
        vectors.scaled((xy * 2.0, xx - yy, nil), -1.7701307697799304),
        vectors.scaled((yz, xz, xy), 2.890611442640554),
        vectors.scaled((xy * -2.0, zz * 4.0 - xx - yy * 3.0, yz * 8.0), -0.4570457994644658),
        vectors.scaled((xz * -2.0, yz * -2.0, zz * 2.0 - xx - yy), 1.1195289977703462),
        vectors.scaled((zz * 4.0 - xx * 3.0 - yy, xy * -2.0, xz * 8.0), -0.4570457994644658),
        vectors.scaled((xz * 2.0, yz * -2.0, xx - yy), 1.445305721320277),
        vectors.scaled((xx - yy, xy * -2.0, nil), -1.7701307697799304),
    )


def position_gradient(unit: Values, nearness: Value, d_direction: Values) -> Values:
    return vectors.scaled(vectors.plus_scaled(d_direction, unit, -vectors.dot(d_direction, unit)), nearness)
