"""How well the training views cover what the wanted views see, and which candidates would help most.

Nothing is rendered by Blender here: the field's own depth, at a few dozen pixels, says what a candidate sees.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import max_pool2d

from viewsmith.datasets.model import Photo
from viewsmith.exchange.camera import Camera
from viewsmith.pictures import over_white, straight_rgba
from viewsmith.runs import Model

K = dict(angle=0.1, unseen=0.05, power=1.0, floor=1.0, base=0.3, log=1, sum=1, res=1.0)

_SIDE = 64  # Of the maps of depth and error
_WANTED_VIEWS = 50
_PROBE_STRIDE = 2
_DEPTH_TOLERANCE = 1.03
_POOR = 0.5
_SKY = 20  # In radii of the subject


@dataclass(frozen=True, eq=False)
class _Sight:
    """A view in field space."""

    camera: Camera
    depth: Tensor  # [height, width] of a small map; 0 where nothing is seen
    error: Tensor | None = None  # Likewise, the field's squared error

    @property
    def grid(self) -> Camera:
        return self.camera.resized(self.depth.shape[1], self.depth.shape[0])


@dataclass(frozen=True, eq=False)
class _Probes:
    """Points that the wanted views see, as many for each of them. All are [views, points] or [3, views, points]."""

    positions: Tensor
    rays: Tensor  # Unit directions from the wanted view
    detail: Tensor  # Its pixels to a unit of length, there
    is_surface: Tensor  # The others lie in space that the field leaves empty.


class Coverage:
    def __init__(self, model: Model, photos: Iterable[Photo], candidates: list[Camera]) -> None:
        """The candidates also stand for the views that the field is wanted for."""
        self._space, self._candidates = model.space, candidates
        self._sights = [_foreseen(model, camera) for camera in candidates]
        self._probes = _probes(self._sights[:: math.ceil(len(candidates) / _WANTED_VIEWS)])
        self._support, errors = torch.zeros_like(self._probes.detail), torch.zeros_like(self._probes.detail)
        total = torch.zeros_like(errors)
        self._taken = set()
        for photo in photos:
            sight = _examined(model, photo)
            assert sight.error is not None
            likeness, pixels = _likeness(sight, self._probes)
            self._support = self._join(self._support, likeness)
            total += likeness
            errors += likeness * sight.error.flatten()[pixels]
            self._taken.add(photo.camera.pixel_from_world.tobytes())
        usual = errors.sum() / total.sum().clamp_min(1e-12) + 1e-12
        self._weights = ((errors + 0.02 * usual) / (total + 0.02) / usual) ** K["power"] + K["base"]

    def _join(self, a, b):
        return a + b if K["sum"] else torch.maximum(a, b)

    def best(self, count: int) -> list[Camera]:
        """Each is the one that helps most, given those before it. There are fewer if the candidates run out."""
        free = [i for i, camera in enumerate(self._candidates) if camera.pixel_from_world.tobytes() not in self._taken]
        likenesses = {index: _likeness(self._sights[index], self._probes)[0] for index in free}
        support, chosen = self._support, []
        while likenesses and len(chosen) < count:
            index = min(likenesses, key=lambda each: self._cost(self._join(support, likenesses[each])))
            support = self._join(support, likenesses.pop(index))
            chosen.append(self._candidates[index])
        return chosen

    def poorly_covered(self) -> NDArray[np.float64]:
        """[points, 3] in the world."""
        probes = self._probes
        poor = probes.is_surface & (self._support < _POOR) & (probes.positions.abs().amax(0) < _SKY)
        return probes.positions[:, poor].T.double().numpy() * self._space.radius + self._space.centre

    def _cost(self, support: Tensor) -> float:
        """Like the wanted views' mean PSNR, negated, if error falls as support grows."""
        errors = (self._weights * (K["floor"] * 0.1 + 1 / (support + K["unseen"]))).mean(1)
        return float((errors.log() if K["log"] else errors).mean())


def _small(camera: Camera) -> Camera:
    return camera.downscaled(max(1, max(camera.width, camera.height) / _SIDE))


def _foreseen(model: Model, camera: Camera) -> _Sight:
    frame = model.render(_small(camera))
    depth = torch.where(frame.rgba[..., 3] > 0.5, frame.depth / model.space.radius, 0)
    return _Sight(model.space.camera(camera), depth.cpu())


def _examined(model: Model, photo: Photo) -> _Sight:
    assert photo.depth is not None
    small = _small(photo.camera)
    shape = small.height, small.width
    squares = np.square(over_white(straight_rgba(model.render(photo.camera))) - over_white(photo.rgba))
    error = torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(squares).sum(2)[None], shape)[0]
    depth = torch.nn.functional.interpolate(torch.from_numpy(photo.depth)[None, None], shape, mode="nearest-exact")
    return _Sight(model.space.camera(photo.camera), depth[0, 0] / model.space.radius, error)


def _probes(wanted: list[_Sight]) -> _Probes:
    count = max(1, wanted[0].depth.numel() // _PROBE_STRIDE**2)
    random, rows = np.random.default_rng(0), []
    for sight in wanted:
        depths, grid = sight.depth.numpy(), sight.grid
        row, column = np.divmod(
            ((np.arange(count) + random.random(count)) * depths.size / count).astype(int), grid.width
        )
        is_surface = depths[row, column] > 0
        typical = np.median(depths[depths > 0]) if depths.any() else np.linalg.norm(grid.position) + 1
        depth = np.where(is_surface, depths[row, column], typical)
        positions = grid.unproject(np.column_stack([column, row]) + 0.5, depth)
        rays = (positions - grid.position) / np.linalg.norm(positions - grid.position, axis=1, keepdims=True)
        rows.append(np.vstack([positions.T, rays.T, sight.camera.fx / depth, is_surface]))
    table = torch.from_numpy(np.stack(rows, axis=1)).float()
    return _Probes(table[:3], table[3:6], table[6], table[7] > 0)


def _likeness(sight: _Sight, probes: _Probes) -> tuple[Tensor, Tensor]:
    """From 0 to 1, how nearly `sight` sees each probe as its own view does; and the index of the pixel that it is in."""
    grid = sight.grid
    offsets = probes.positions - torch.from_numpy(grid.position).float()[:, None, None]
    column, row, depth = torch.tensordot(torch.from_numpy(grid.pixel_from_world[:, :3]).float(), offsets, 1)
    depth = depth.clamp_min(1e-9)
    column, row = column / depth, row / depth
    framed = (depth > 1e-9) & (column >= 0) & (column < grid.width) & (row >= 0) & (row < grid.height)
    pixels = torch.where(framed, row.floor() * grid.width + column.floor(), 0).long()
    # The farthest depth nearby, so that a slanting surface does not hide itself.
    reach = max_pool2d(torch.where(sight.depth > 0, sight.depth, math.inf)[None], 3, 1, 1).flatten()
    seen = framed & (depth < _DEPTH_TOLERANCE * reach[pixels])
    squared_angle = 2 - 2 * (offsets * probes.rays).sum(0) / offsets.square().sum(0).sqrt().clamp_min(1e-9)
    sharpness = (sight.camera.fx / depth / probes.detail).clamp_max(1) ** (2 * K["res"])
    return torch.where(seen, sharpness / (1 + squared_angle / K["angle"] ** 2), 0), pixels
