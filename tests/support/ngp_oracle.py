"""The hash-grid field in float64 torch, by brute force. It shares no formula with the kernels."""

import itertools
import math

import torch

SHAPES = [(32, 64), (64, 16), (32, 64), (64, 64), (64, 16)]


def harmonics(direction):
    """From associated Legendre polynomials, Condon-Shortley phase included, ordered by degree and then order."""
    x, y, z = direction.unbind(-1)
    azimuth, sine = torch.atan2(y, x), torch.hypot(x, y)

    def legendre(degree, order):
        if degree < order:
            return torch.zeros_like(z)
        if degree == order:
            return (-sine) ** order * math.prod(range(1, 2 * order, 2))
        earlier = (2 * degree - 1) * z * legendre(degree - 1, order) - (degree + order - 1) * legendre(
            degree - 2, order
        )
        return earlier / (degree - order)

    values = []
    for degree in range(4):
        for order in range(-degree, degree + 1):
            m = abs(order)
            norm = math.sqrt((2 * degree + 1) / (4 * math.pi) * math.factorial(degree - m) / math.factorial(degree + m))
            wave = 1 if m == 0 else math.sqrt(2) * (torch.cos if order > 0 else torch.sin)(m * azimuth)
            values.append(norm * wave * legendre(degree, m))
    return torch.stack(values, -1)


def encode(table, levels, points):
    features = []
    for resolution, first, entries in levels.tolist():
        level = 0
        for offset in itertools.product((0, 1), repeat=3):
            corner = (points * resolution).floor().long() + torch.tensor(offset)
            weight = (1 - (points * resolution - corner).abs()).prod(-1, keepdim=True)
            i, j, k = corner.unbind(-1)
            if (resolution + 1) ** 3 <= entries:
                index = i + j * (resolution + 1) + k * (resolution + 1) ** 2
            else:
                index = (i ^ j * 2654435761 ^ k * 805459861) % entries
            level = level + weight * table[first + index]
        features.append(level)
    return torch.cat(features, -1)


def field(table, weights, levels, points, directions):
    parts = weights.split([inputs * outputs for inputs, outputs in SHAPES])
    w1, w2, w3, w4, w5 = (part.view(shape) for part, shape in zip(parts, SHAPES, strict=True))
    geometry = (encode(table, levels, points) @ w1).relu() @ w2
    logits = ((torch.cat([geometry, harmonics(directions)], -1) @ w3).relu() @ w4).relu() @ w5
    return geometry[..., 0].exp(), logits[..., :3].sigmoid()


def composite(optical_depth):
    alpha = 1 - torch.exp(-optical_depth)
    transmittance = torch.cat([torch.ones_like(alpha[..., :1]), 1 - alpha], -1).cumprod(-1)[..., :-1]
    return transmittance * alpha, transmittance


def _samples(ray, occupied, step, unbounded):
    """Every step of a ray, with no skipping: distances, and grid coordinates."""
    origin, direction = ray[:3], ray[3:6]
    walls = torch.stack([(side * (1000 if unbounded else 1) - origin) / direction for side in (-1, 1)])
    distance = max(float(walls.amin(0).max()), 0.02, float(ray[8])) + float(ray[6]) * step
    found = []
    while distance < min(float(walls.amax(0).min()), float(ray[9])):
        point = origin + distance * direction
        norm = max(float(point.abs().max()), 1)
        point = ((2 - 1 / norm) * point / norm / 4 if unbounded else point / 2) + 0.5
        point = point.clamp(0, 0.999999)
        if occupied[tuple((point * len(occupied)).long())]:
            found.append([distance, *point.tolist(), 1.0])
        distance += min(step * norm**2, norm / 8)
    return torch.tensor(found, dtype=torch.float64).view(-1, 5)


def trace(table, weights, levels, occupied, rays, step, unbounded, cutoff, fade=0.0):
    """Each ray's six sums, its distortion loss, and the number of samples that counted."""
    padding = torch.zeros(1, 5, dtype=torch.float64)
    per_ray = [_samples(ray, occupied, step, unbounded) for ray in rays]
    samples = torch.nn.utils.rnn.pad_sequence([*per_ray, padding], batch_first=True)[:-1]
    distance, points, real = samples[..., 0], samples[..., 1:4], samples[..., 4]
    density, colour = field(table, weights, levels, points, rays[:, None, 3:6].expand_as(points))
    if fade and density.requires_grad:
        scale = (distance / fade).clamp_max(1) ** 2
        density.register_hook(lambda gradient: gradient * scale)
        colour.register_hook(lambda gradient: gradient * scale[..., None])
    weight, transmittance = composite(density * step * real)
    counted = (transmittance > cutoff) * real
    weight, place = weight * counted, distance / (distance + 2)
    values = torch.cat([colour, torch.stack([real, distance, place], -1)], -1)
    distortion = (weight[:, :, None] * weight[:, None] * (place[:, :, None] - place[:, None]).abs()).sum((1, 2))
    return (weight[..., None] * values).sum(1), distortion, int(counted.sum())
