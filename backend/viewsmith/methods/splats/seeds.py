"""Where the first splats go: on the depth pass, the visual hull or the dataset's points, or where `scout` says."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.datasets.model import Photo, Points
from viewsmith.kernels.formulas.splat_layout import PARAMETER_ROWS
from viewsmith.methods.contract import Budget, TrainingSet
from viewsmith.methods.hull import Silhouettes
from viewsmith.methods.splats import cloud, scout

_HULL_RESOLUTION = 128
_HORIZON = 50.0  # Where the world of a Blender scene is put, in distances of the cameras from the subject.
_SIZE = 0.35  # Of the spacing
_OPACITY_LOGIT = -2.2
_MODE = "ngp"


@dataclass(frozen=True, eq=False)
class Seeds:
    positions: NDArray[np.floating]  # [seeds, 3]
    colours: NDArray[np.floating]  # [seeds, 3], from 0 to 1


def first_splats(data: TrainingSet, count: int, budget: Budget, device: torch.device, seed: int) -> Tensor:
    """A table of about `count` splats, in Morton order."""
    random = np.random.default_rng(seed)
    with_depth = [photo for photo in data.photos if photo.depth is not None and photo.depth.any()]
    if with_depth:
        parts = [_on_pixels(with_depth, count, random, is_exact=not data.photographed)]
    else:
        parts = [] if data.points is None else [_on_points(data.points, count // 2, data.bounded, random)]
        count -= sum(len(part.positions) for part in parts)
        if data.bounded:
            parts.append(_on_hull(data.photos, count, random))
        else:
            parts.append(_on_pixels(scout.photos_with_depth(data, budget, device, seed), count, random, is_exact=True))
    positions, colours = (np.concatenate(arrays) for arrays in zip(*(vars(p).values() for p in parts), strict=True))
    return _splats_at(torch.from_numpy(positions).float(), torch.from_numpy(colours).float(), random)


def _on_points(points: Points, most: int, bounded: bool, random: Generator) -> Seeds:
    usable = np.flatnonzero(np.abs(points.positions).max(axis=1, initial=0) < (1 if bounded else 1e4))
    chosen = random.permutation(usable)[:most]
    return Seeds(points.positions[chosen], points.colours[chosen] / 255)


def _on_pixels(photos: list[Photo], count: int, random: Generator, is_exact: bool) -> Seeds:
    """Pixels at random, at their depth. In an exact depth pass, a pixel that shows but has none is the sky."""
    positions, colours = [], []
    horizon = _HORIZON * max(1.0, *(float(np.linalg.norm(photo.camera.position)) for photo in photos))
    for photo in photos:
        assert photo.depth is not None
        shows = (photo.rgba[..., 3] > 127) & ((photo.depth > 0) | is_exact)
        candidates = np.flatnonzero(shows if photo.valid is None else shows & photo.valid)
        chosen = random.choice(candidates, min(len(candidates), math.ceil(count / len(photos))), replace=False)
        rows, columns = np.divmod(chosen, photo.camera.width)
        depth = photo.depth[rows, columns]
        pixels = np.column_stack([columns, rows]) + 0.5
        positions.append(photo.camera.unproject(pixels, np.where(depth > 0, depth.clip(max=horizon), horizon)))
        colours.append(photo.rgba[rows, columns, :3] / 255)
    return Seeds(np.concatenate(positions), np.concatenate(colours))


def _on_hull(photos: list[Photo], count: int, random: Generator) -> Seeds:
    silhouettes = Silhouettes(photos)
    cells = silhouettes.hull_cells(_HULL_RESOLUTION, min_views=max(1, len(photos) // 4))
    solid = np.zeros((_HULL_RESOLUTION + 2,) * 3, bool)
    solid[tuple(cells.T + 1)] = True
    core = np.logical_and.reduce([np.roll(solid, shift, axis) for axis in range(3) for shift in (-2, -1, 1, 2)])
    shell = np.argwhere(solid & ~core if len(cells) else ~solid) - 1
    candidates = (random.choice(shell, 2 * count) + random.random((2 * count, 3))) * (2 / _HULL_RESOLUTION) - 1
    carved = silhouettes.count_views(candidates, 0.0) == 0
    positions = candidates[np.argsort(carved, kind="stable")[:count]]
    return Seeds(positions, np.full_like(positions, 0.4))


def _splats_at(positions: Tensor, colours: Tensor, random: Generator) -> Tensor:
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
