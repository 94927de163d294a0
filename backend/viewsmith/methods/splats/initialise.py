"""Where the first splats go: on the depth pass, the visual hull or the dataset's points, or along the photos' rays."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.datasets.model import Photo, Points
from viewsmith.exchange.camera import Camera
from viewsmith.kernels.formulas.splats.layout import PARAMETER_ROWS
from viewsmith.methods.common.hull import VisualHull
from viewsmith.methods.contract import TrainingSet
from viewsmith.methods.field_space import distance_of
from viewsmith.methods.splats import cloud

_HULL_RESOLUTION = 128
_HORIZON = 50.0  # Where the world of a Blender scene is put, in distances of the cameras from the subject.
_NEAREST, _FARTHEST, _CLEAR = 0.7, 8.0, 0.5  # Likewise: the range of guessed depths, and the room left around cameras
_DOME_SPLATS = 400
_SIZE = 0.35  # Of the spacing
_OPACITY_LOGIT = -2.2

Pixels = tuple[NDArray[np.intp], NDArray[np.intp]]  # Rows and columns


@dataclass(frozen=True, eq=False)
class Seeds:
    positions: NDArray[np.floating]  # [seeds, 3]
    colours: NDArray[np.floating]  # [seeds, 3], from 0 to 1


def first_splats(data: TrainingSet, count: int, seed: int) -> Tensor:
    """A table of about `count` splats."""
    random = np.random.default_rng(seed)
    if with_depth := [photo for photo in data.photos if photo.depth is not None and photo.depth.any()]:
        parts = [on_depth(photo, math.ceil(count / len(with_depth)), data, random) for photo in with_depth]
    else:
        parts = [] if data.points is None else [_on_points(data.points, count // 2, data.bounded, random)]
        rest = count - sum(len(part.positions) for part in parts)
        parts.append(_on_hull(data.photos, rest, random) if data.bounded else _along_rays(data, rest, random))
    seeds = joined(parts)
    table = splats_at(seeds, random)
    if data.is_opaque:
        table = torch.cat([table, _dome(seeds, data.photos, random)])
    return table


def _dome(seeds: Seeds, photos: list[Photo], random: Generator) -> Tensor:
    """Opaque splats all round, behind everything, so that a direction that no photo saw is not a hole."""
    heights, turns = np.linspace(-1, 1, _DOME_SPLATS), np.arange(_DOME_SPLATS) * math.pi * (3 - math.sqrt(5))
    directions = np.vstack([np.sqrt(1 - heights**2) * [np.cos(turns), np.sin(turns)], heights]).T
    distances = np.linalg.norm(seeds.positions, axis=1)
    far = random.choice(np.flatnonzero(distances >= np.percentile(distances, 80)), 2000)
    weights = np.exp(50 * directions @ (seeds.positions[far].T / (distances[far] + 1e-9)))
    colours = weights @ seeds.colours[far] / weights.sum(axis=1, keepdims=True)
    radius = 1.5 * _HORIZON * max(distance_of(photo.camera) for photo in photos)
    table = splats_at(Seeds(directions * radius, colours), random)
    table[:, cloud.LOG_SCALE], table[:, cloud.OPACITY_LOGIT] = math.log(radius * math.sqrt(12 / _DOME_SPLATS)), 4.0
    return table


def joined(parts: list[Seeds]) -> Seeds:
    return Seeds(np.concatenate([part.positions for part in parts]), np.concatenate([part.colours for part in parts]))


def _on_points(points: Points, most: int, bounded: bool, random: Generator) -> Seeds:
    usable = np.flatnonzero(np.abs(points.positions).max(axis=1, initial=0) < (1 if bounded else 1e4))
    chosen = random.permutation(usable)[:most]
    return Seeds(points.positions[chosen], points.colours[chosen] / 255)


def _draw_pixels(photo: Photo, count: int, random: Generator, allowed: NDArray[np.bool_] | bool = True) -> Pixels:
    shows = (photo.rgba[..., 3] > min(127, int(photo.rgba[..., 3].max()) // 2)) & allowed
    candidates = np.flatnonzero(shows if photo.valid is None else shows & photo.valid)
    return np.divmod(random.choice(candidates, count if len(candidates) else 0), photo.camera.width)


def _at_pixels(photo: Photo, pixels: Pixels, depths: NDArray[np.floating], random: Generator) -> Seeds:
    within = np.column_stack(pixels[::-1]) + random.random((len(depths), 2))
    return Seeds(photo.camera.unproject(within, depths), photo.rgba[pixels][:, :3] / 255)


def on_depth(
    photo: Photo, count: int, data: TrainingSet, random: Generator, where: NDArray[np.bool_] | bool = True
) -> Seeds:
    """A pixel that shows but has no depth is the sky in a render, and just a gap in a sensor's depth."""
    assert photo.depth is not None
    pixels = _draw_pixels(photo, count, random, where & (photo.depth > 0) if data.bounded else where)
    horizon = _HORIZON * distance_of(photo.camera)
    unknown = _guess_depths(photo.camera, None, len(pixels[0]), random) if data.photographed else horizon
    depths = photo.depth[pixels]
    return _at_pixels(photo, pixels, np.where(depths > 0, depths.clip(max=horizon), unknown), random)


def _guess_depths(camera: Camera, points: Points | None, count: int, random: Generator) -> NDArray[np.float64]:
    """Even in disparity, and behind the subject where points show that. Training moves them to the surfaces."""
    nearest, farthest = _NEAREST * distance_of(camera), _FARTHEST * distance_of(camera)
    if points is not None:
        pixels, depths = camera.project(points.positions[:: 1 + len(points.positions) // 5000])
        seen = depths[(depths > 0) & ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)]
        if len(seen) >= 20:
            nearest = min(float(np.median(seen)), farthest / 2)
    return 1 / random.uniform(1 / farthest, 1 / nearest, count)


def _along_rays(data: TrainingSet, count: int, random: Generator) -> Seeds:
    parts = []
    for photo in data.photos:
        pixels = _draw_pixels(photo, math.ceil(count / len(data.photos)), random)
        parts.append(
            _at_pixels(photo, pixels, _guess_depths(photo.camera, data.points, len(pixels[0]), random), random)
        )
    seeds = joined(parts)
    # One camera's background is right in front of the camera opposite, where it would become a floater.
    positions = torch.from_numpy(seeds.positions).float()
    clear = torch.ones(len(positions), dtype=torch.bool)
    for photo in data.photos[:: math.ceil(len(data.photos) / 100)]:
        offsets = positions - torch.from_numpy(photo.camera.position).float()
        clear &= offsets.norm(dim=1) > _CLEAR * distance_of(photo.camera)
    return Seeds(seeds.positions[clear], seeds.colours[clear]) if clear.float().mean() > 0.1 else seeds


def _on_hull(photos: list[Photo], count: int, random: Generator) -> Seeds:
    hull = VisualHull(photos)
    cells = hull.hull_cells(_HULL_RESOLUTION, min_views=max(1, len(photos) // 4))
    solid = np.zeros((_HULL_RESOLUTION + 2,) * 3, bool)
    solid[tuple(cells.T + 1)] = True
    core = np.logical_and.reduce([np.roll(solid, shift, axis) for axis in range(3) for shift in (-2, -1, 1, 2)])
    shell = np.argwhere(solid & ~core if len(cells) else ~solid) - 1
    candidates = (random.choice(shell, 2 * count) + random.random((2 * count, 3))) * (2 / _HULL_RESOLUTION) - 1
    carved = hull.count_views(candidates, 0.0) == 0
    positions = candidates[np.argsort(carved, kind="stable")[:count]]
    return Seeds(positions, np.full_like(positions, 0.4))


def splats_at(seeds: Seeds, random: Generator) -> Tensor:
    positions, colours = torch.from_numpy(seeds.positions).float(), torch.from_numpy(seeds.colours).float()
    order = cloud.morton_order(positions)
    table = torch.zeros(len(positions), PARAMETER_ROWS)
    table[:, cloud.POSITION] = positions[order]
    table[:, cloud.LOG_SCALE] = (_SIZE * _spacing(positions[order])).log()[:, None]
    table[:, cloud.QUATERNION] = torch.nn.functional.normalize(torch.from_numpy(random.normal(size=(len(table), 4))))
    table[:, cloud.OPACITY_LOGIT] = _OPACITY_LOGIT
    table[:, cloud.BASE_COLOUR] = cloud.base_coefficients(colours[order])
    return table


def _spacing(positions: Tensor) -> Tensor:
    """About the distance to the second nearest point. In Morton order, near points are mostly a few rows away."""
    distances = torch.stack([(positions - positions.roll(shift, 0)).norm(dim=1) for shift in range(-4, 5) if shift], 1)
    return distances.kthvalue(2, 1).values.clamp(min=1e-4)
