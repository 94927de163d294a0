"""Gaussian splatting as the paper states it, in float64 torch, sharing no code with the kernels."""

import math

import numpy as np
import torch
from scipy.special import lpmv

from viewsmith.exchange.camera import Camera, look_at


def off_centre_camera(width=37, height=21):
    return Camera(
        width,
        height,
        1.1 * width,
        0.9 * width,
        0.35 * width,
        0.6 * height,
        look_at(np.array([1.5, -2, 1]), np.zeros(3)),
    )


def random_splats(count, seed=0, size=0.12):
    """A table in the kernels' column order. Quaternions are not of unit length, and some splats are all but opaque."""
    table = torch.randn(count, 59, generator=torch.Generator().manual_seed(seed))
    table[:, :3] *= 0.45
    table[:, 3:6] = table[:, 3:6] * 0.6 + math.log(size)
    table[:, 10] *= 3
    table[:, 14:] *= 0.2
    return table


def harmonics(directions):
    """From the associated Legendre functions: each is sin^m times a polynomial in z, which is fitted exactly."""
    x, y, z = directions.unbind(1)
    functions, nodes = [], np.linspace(-0.9, 0.9, 9)
    for degree in range(4):
        for order in range(-degree, degree + 1):
            m = abs(order)
            polynomial = np.polyfit(nodes, lpmv(m, degree, nodes) / (1 - nodes**2) ** (m / 2), degree - m)
            legendre = sum(coefficient * z**power for power, coefficient in enumerate(polynomial[::-1]))
            norm = (2 * degree + 1) / (4 * math.pi) * math.factorial(degree - m) / math.factorial(degree + m)
            around = math.prod([torch.complex(x, y)] * m, start=torch.ones_like(x) + 0j)
            functions.append(math.sqrt(norm * (2 if m else 1)) * legendre * (around.imag if order < 0 else around.real))
    return torch.stack(functions, 1)


def _cross_matrices(vectors):
    return torch.linalg.cross(torch.eye(3).double()[None], vectors[:, None].expand(-1, 3, -1))


def rotations(quaternions):
    unit = torch.nn.functional.normalize(quaternions, dim=1)
    cross = _cross_matrices(unit[:, 1:])
    return torch.eye(3) + 2 * unit[:, :1, None] * cross + 2 * cross @ cross


def render(table, camera, functions=16, cutoff=1e-4, turns=None):
    """Colour [h, w, 3], opacity and opacity-weighted depth. `turns` rotate each splat about its own axes."""
    table = table.double()
    pose = torch.from_numpy(camera.world_from_camera)
    camera_from_world = (pose[:3, :3] * torch.tensor([1, -1, -1])).T
    offsets = table[:, :3] - pose[:3, 3]
    x, y, z = (offsets @ camera_from_world.T).unbind(1)
    centres = torch.stack([camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy], 1)
    size = torch.tensor([camera.width, camera.height]).double()
    held = centres.clamp(-0.15 * size, 1.15 * size) - torch.tensor([camera.cx, camera.cy])
    jacobian = torch.stack([camera.fx / z, 0 * z, -held[:, 0] / z, 0 * z, camera.fy / z, -held[:, 1] / z], 1)
    frame = rotations(table[:, 6:10])
    if turns is not None:
        frame = frame + frame @ _cross_matrices(turns)
    root = jacobian.view(-1, 2, 3) @ camera_from_world @ (frame * table[:, None, 3:6].exp())
    conics = torch.linalg.inv(root @ root.mT + 0.3 * torch.eye(2))

    basis = harmonics(torch.nn.functional.normalize(offsets, dim=1))[:, :functions, None]
    colours = 0.5 + (basis * table[:, 11:].view(-1, 16, 3)[:, :functions]).sum(1)
    shown = colours.clamp(min=0).detach() + (colours - colours.detach())
    if colours.requires_grad:  # A colour below zero still takes the gradients that would raise it.
        colours.register_hook(lambda gradient: gradient.masked_fill((colours < 0) & (gradient > 0), 0))

    pixels = (
        torch.stack(torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy"), 2) + 0.5
    )
    accumulated, transmittance = (
        torch.zeros(camera.height, camera.width, 4).double(),
        torch.ones(pixels.shape[:2]).double(),
    )
    for index in z.argsort(stable=True):
        is_framed = ((centres[index] / size - 0.5).abs() <= 0.65).all()
        if z[index] > 0.02 and (is_framed or z[index] > offsets[index].norm() / 4):
            offset = pixels - centres[index]
            alpha = table[index, 10].sigmoid() * (-0.5 * (offset @ conics[index] * offset).sum(2)).exp()
            alpha = alpha.clamp(max=0.99) * (alpha > 1 / 255) * (transmittance > cutoff)
            accumulated = accumulated + (alpha * transmittance)[..., None] * torch.cat([shown[index], z[index, None]])
            transmittance = transmittance * (1 - alpha)
    return accumulated[..., :3], 1 - transmittance, accumulated[..., 3]


def loss(rendered, target, settings, log_gains):
    """The loss, and the summed squared error of the colours."""
    colour, opacity, depth = rendered
    height, width = opacity.shape

    def pooled(image):
        cropped = image.double()[: height * target.downscale, : width * target.downscale]
        return cropped.reshape(height, target.downscale, width, target.downscale, *image.shape[2:]).mean((1, 3))

    def magnitude(error):
        return torch.nn.functional.smooth_l1_loss(error, torch.zeros_like(error), beta=1 / 250, reduction="none")

    rgba = target.rgba.double() / 255
    true_colour, true_opacity = pooled(rgba[..., :3] * rgba[..., 3:]), pooled(rgba[..., 3])
    over = colour * log_gains.exp() + (1 - opacity[..., None]) * settings.backdrop
    error = over - true_colour - (1 - true_opacity[..., None]) * settings.backdrop
    each = (error**2 + settings.l1 * magnitude(error)).sum(2)
    excess = opacity - true_opacity
    each = each + settings.alpha_weight * (excess**2 + settings.l1 * magnitude(excess.relu()))
    if target.depth is not None:
        relative = depth / pooled(target.depth).clamp(min=1e-6) - opacity
        each = each + settings.depth_weight * magnitude(relative) * (pooled(target.depth > 0) == 1)
    valid = torch.ones_like(each) if target.valid is None else pooled(target.valid) == 1
    return settings.scale * (each * valid).sum(), (error.square().sum(2) * valid).sum()
