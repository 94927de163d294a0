"""A patterned ball, ray-traced exactly, and random splat files. Only NumPy is needed."""

import numpy as np

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.exchange.files.splat_ply import Splats


def ball_photo(index, size=48, depth=False, sky=False, gain=1.0):
    """Views go round in a spiral, so fractional indices lie between the whole ones."""
    from viewsmith.datasets.model import Photo  # Not there in a bare Blender, which uses the rest of this file.

    height = np.sin(index * 1.1) * 0.7
    position = 3 * np.array([np.cos(index * 2.4), np.sin(index * 2.4), height]) / np.hypot(1, height)
    camera = Camera(size, size, 1.3 * size, 1.3 * size, size / 2, size / 2, look_at(position, np.zeros(3)))
    pixels = (np.indices((3 * size, 3 * size)).T + 0.5) / 3
    rays = camera.unproject(pixels, np.ones(pixels.shape[:2])) - position
    square, half = (rays**2).sum(-1), rays @ position
    room = half**2 - square * (position @ position - 0.8**2)
    depths = np.where(room > 0, (-half - np.sqrt(np.abs(room))) / square, 0)
    surface = 0.45 + 0.3 * np.sin(7 * (position + depths[..., None] * rays))
    hit = (room > 0)[..., None]
    colours = np.where(hit, surface, (0.45 + 0.3 * rays / np.sqrt(square)[..., None]) * sky) * gain
    rgba = np.concatenate([colours, hit | sky], -1).reshape(size, 3, size, 3, 4).mean((1, 3))
    rgba[..., :3] /= rgba[..., 3:].clip(min=1e-6)
    known = np.ascontiguousarray(depths[1::3, 1::3], np.float32) if depth else None
    return Photo(camera, np.rint(np.ascontiguousarray(rgba) * 255).astype(np.uint8), depth=known)


def scattered_splats(count=40, functions=16, centre=(1.0, 2.0, 0.5), size=1.0):
    """Long, turned and strongly view-dependent, so that a wrong axis or order shows."""
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=(count, *shape)).astype(np.float32)

    harmonics = normal(functions, 3).clip(-2, 2) * 0.15
    harmonics[:, 0] *= 3
    log_scales = normal(3) * 0.2 + np.log(np.float32([0.2, 0.08, 0.04]) * size)
    return Splats(normal(3).astype(float) * 0.6 * size + centre, log_scales, normal(4), normal() + 1, harmonics)


def psnr(a, b):
    return -10 * np.log10(np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2))
