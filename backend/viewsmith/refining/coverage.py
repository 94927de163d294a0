"""How well the training views cover what the candidate views see, and which candidates would help most.

Blender renders nothing here: the field's own depth, at a few dozen pixels, says what a candidate sees. Where the field
has a hole, that is a point behind the true surface, which no training view sees either.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.datasets.model import View
from viewsmith.datasets.photos import for_each_view, load_depth
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.process.events import ignore
from viewsmith.methods.field_space import distance_of
from viewsmith.runs.model import Model

_SIDE = 64  # Of a depth map
_PROBED_VIEWS, _PROBES_A_VIEW = 100, 144
_DEPTH_TOLERANCE = 1.03
_LIKE_ANGLE = 0.1  # Radians. A view from this far round counts half.
# A point's error is taken to go as _LEAST_ERROR + 1 / (_UNSEEN + the views that see it, each by its likeness).
_LEAST_ERROR, _UNSEEN = 0.1, 0.05
_POOR = 0.15  # As if seen once, from 14 degrees away
_SKY = 20  # In radii of the subject
_EXCHANGES = 2


@dataclass(frozen=True, eq=False)
class _DepthView:
    """A view in field space."""

    camera: Camera
    depth: Tensor  # [height, width] of a small map; 0 where nothing is seen

    @property
    def grid(self) -> Camera:
        return self.camera.resized(self.depth.shape[1], self.depth.shape[0])


@dataclass(frozen=True, eq=False)
class _Probes:
    """Points that candidates see, as many for each. All are [views, points] or [3, views, points]."""

    positions: Tensor
    rays: Tensor  # Unit directions from the candidate
    detail: Tensor  # Its pixels to a unit of length, there
    is_surface: Tensor  # The others lie where the field is empty, which also has to be seen to be right.


class Coverage:
    def __init__(self, model: Model, views: list[View], candidates: list[Camera]) -> None:
        """`views` are those in training. The candidates also stand for the views that the field is wanted for."""
        self._space, self._candidates = model.space, candidates
        self._depth_views = [_foreseen(model, camera) for camera in candidates]
        self._probes = _probes(self._depth_views[:: math.ceil(len(candidates) / _PROBED_VIEWS)])
        self._support = torch.zeros_like(self._probes.detail)
        for measured in for_each_view(lambda view: _measured(model, view), views, "", ignore):
            self._support += _likeness(measured, self._probes)
        taken = np.array([view.camera.world_from_camera for view in views])
        self._free = [index for index, camera in enumerate(candidates) if not camera.has_pose_among(taken)]

    def best(self, count: int, planned: int) -> list[Camera]:
        """The `count` most helpful of the best set of `planned` candidates, or as many as are left.

        Taking the best view again and again would halve some gaps and leave others, so the set is settled as a whole.
        """
        if not self._free:
            return []
        likenesses = torch.stack([_likeness(self._depth_views[index], self._probes) for index in self._free])
        plan = self._with_more(likenesses, [], planned)
        for _ in range(_EXCHANGES * len(plan)):
            plan = self._with_more(likenesses, plan[1:], 1)
        return [self._candidates[self._free[plan[place]]] for place in self._with_more(likenesses[plan], [], count)]

    def poorly_covered(self) -> NDArray[np.float64]:
        """[points, 3] in the world."""
        probes = self._probes
        poor = probes.is_surface & (self._support < _POOR) & (probes.positions.abs().amax(0) < _SKY)
        return probes.positions[:, poor].T.double().numpy() * self._space.radius + self._space.centre

    def _with_more(self, likenesses: Tensor, chosen: list[int], count: int) -> list[int]:
        """`chosen`, and then `count` times the candidate that would most raise the probed views' mean PSNR."""
        for _ in range(min(count, len(likenesses) - len(chosen))):
            support = self._support + likenesses[chosen].sum(0) + _UNSEEN
            costs = ((likenesses + support).reciprocal_().mean(2) + _LEAST_ERROR).log().mean(1)
            costs[chosen] = math.inf
            chosen = [*chosen, int(costs.argmin())]
        return chosen


def _downscale(camera: Camera) -> float:
    return max(1, max(camera.width, camera.height) / _SIDE)


def _foreseen(model: Model, camera: Camera) -> _DepthView:
    frame = model.render(camera.downscaled(_downscale(camera)))
    depth = torch.where(frame.rgba[..., 3] > 0.5, frame.depth / model.space.radius, 0)
    return _DepthView(model.space.camera(camera), depth.cpu())


def _measured(model: Model, view: View) -> _DepthView:
    depth = load_depth(view, _downscale(view.camera))
    assert depth is not None
    return _DepthView(model.space.camera(view.camera), torch.from_numpy(depth) / model.space.radius)


def _probes(views: list[_DepthView]) -> _Probes:
    random, columns = np.random.default_rng(0), []
    for view in views:
        depths, grid = view.depth.numpy(), view.grid
        spread = (np.arange(_PROBES_A_VIEW) + random.random(_PROBES_A_VIEW)) / _PROBES_A_VIEW
        row, column = np.divmod((spread * depths.size).astype(int), grid.width)
        is_surface = depths[row, column] > 0
        typical = np.median(depths[depths > 0]) if depths.any() else distance_of(grid)
        depth = np.where(is_surface, depths[row, column], typical)
        offsets = grid.unproject(np.column_stack([column, row]) + 0.5, depth) - grid.position
        rays = offsets.T / np.linalg.norm(offsets, axis=1)
        columns.append(np.vstack([(grid.position + offsets).T, rays, view.camera.fx / depth, is_surface]))
    table = torch.from_numpy(np.stack(columns, axis=1)).float()
    return _Probes(table[:3], table[3:6], table[6], table[7] > 0)


def _likeness(view: _DepthView, probes: _Probes) -> Tensor:
    """From 0 to 1, how nearly `view` sees each probe as the probe's own view does: as finely, and from as near."""
    grid = view.grid
    offsets = probes.positions - torch.from_numpy(grid.position).float()[:, None, None]
    column, row, depth = torch.tensordot(torch.from_numpy(grid.pixel_from_world[:, :3]).float(), offsets, 1)
    column, row = column / depth, row / depth
    framed = (depth > 0) & (column >= 0) & (column < grid.width) & (row >= 0) & (row < grid.height)
    pixels = torch.where(framed, row.floor() * grid.width + column.floor(), 0).long()
    # The farthest depth nearby, so that a slanting surface does not hide itself.
    reach = torch.nn.functional.max_pool2d(torch.where(view.depth > 0, view.depth, math.inf)[None], 3, 1, 1)
    seen = framed & (depth < _DEPTH_TOLERANCE * reach.flatten()[pixels])
    squared_angle = 2 - 2 * (offsets * probes.rays).sum(0) / offsets.square().sum(0).sqrt()
    fineness = (view.camera.fx / depth / probes.detail).clamp_max(1).square()
    return torch.where(seen, fineness / (1 + squared_angle / _LIKE_ANGLE**2), 0)
