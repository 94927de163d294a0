"""A splat's colour, 0.5 plus its harmonics in the direction from the camera, and the way back for gradients."""

from viewsmith.kernels.formulas import harmonics, ops, vectors
from viewsmith.kernels.formulas.splats.layout import Pinhole
from viewsmith.kernels.formulas.values import Value, Values


def direction(position: Values, camera: Pinhole) -> tuple[Values, Value]:
    """The unit vector from the camera, and the inverse of the distance."""
    eye = camera.position
    offset = position[0] - eye[0], position[1] - eye[1], position[2] - eye[2]
    nearness = 1.0 / ops.sqrt(vectors.dot(offset, offset) + 1e-20)
    return vectors.scaled(offset, nearness), nearness


def _plus_five(total: Values, coefficients: Values, basis: Values) -> Values:
    total = vectors.plus_scaled(total, coefficients[0:3], basis[0])
    total = vectors.plus_scaled(total, coefficients[3:6], basis[1])
    total = vectors.plus_scaled(total, coefficients[6:9], basis[2])
    total = vectors.plus_scaled(total, coefficients[9:12], basis[3])
    return vectors.plus_scaled(total, coefficients[12:15], basis[4])


def sum_of_harmonics(coefficients: Values, basis: Values) -> Values:
    """`coefficients` has red, green and blue for each function in turn."""
    total = _plus_five(vectors.scaled(coefficients[0:3], basis[0]), coefficients[3:18], basis[1:6])
    return _plus_five(_plus_five(total, coefficients[18:33], basis[6:11]), coefficients[33:48], basis[11:16])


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


def _plus_five_slopes(total: Values, coefficients: Values, slopes: Values, d_colour: Values) -> Values:
    total = vectors.plus_scaled(total, slopes[0], vectors.dot(coefficients[0:3], d_colour))
    total = vectors.plus_scaled(total, slopes[1], vectors.dot(coefficients[3:6], d_colour))
    total = vectors.plus_scaled(total, slopes[2], vectors.dot(coefficients[6:9], d_colour))
    total = vectors.plus_scaled(total, slopes[3], vectors.dot(coefficients[9:12], d_colour))
    return vectors.plus_scaled(total, slopes[4], vectors.dot(coefficients[12:15], d_colour))


def position_gradient(unit: Values, nearness: Value, coefficients: Values, d_colour: Values) -> Values:
    """Moving a splat changes the direction that it is seen from."""
    slopes = basis_slopes(unit[0], unit[1], unit[2])
    d_direction = _plus_five_slopes(slopes[0], coefficients[3:18], slopes[1:6], d_colour)
    d_direction = _plus_five_slopes(d_direction, coefficients[18:33], slopes[6:11], d_colour)
    d_direction = _plus_five_slopes(d_direction, coefficients[33:48], slopes[11:16], d_colour)
    outwards = d_direction[1] * unit[1] + d_direction[0] * unit[0] + d_direction[2] * unit[2]
    return vectors.scaled(vectors.plus_scaled(d_direction, unit, -outwards), nearness)


def seen_from(camera: Pinhole, position: Values, coefficients: Values) -> tuple[Value, Values]:
    """As `shown`."""
    unit, _ = direction(position, camera)
    return shown(sum_of_harmonics(coefficients, harmonics.basis(unit[0], unit[1], unit[2])))
