"""Which cells of space are worth sampling."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo, Points
from viewsmith.kernels import dispatch
from viewsmith.kernels.formulas.ngp.layout import Network
from viewsmith.methods.common.hull import VisualHull
from viewsmith.methods.contract import TrainingSet

SIDE = 128
_CELLS_PER_REFRESH = 1 << 18
_DECAY = 0.75
_VIEWS_TO_PLACE = 4
_BACKDROP_OUTNESS = 10
_MAX_VIEW_TESTS = 150_000_000  # Of a cell against a view. Beyond it, cells are tested in larger blocks.


@dataclass(eq=False)
class Occupancy:
    cells: Tensor  # [cells] int64, flat indices of those that may hold something, in a fixed order
    peaks: Tensor  # [cells], a fading maximum of the densities found in each

    def refresh(self, network: Network, turn: int, generator: torch.Generator) -> None:
        """Probe cells at a random point in each. Where there are many, they take turns."""
        turns = max(1, -(-len(self.cells) // _CELLS_PER_REFRESH))
        cells, peaks = self.cells[turn % turns :: turns], self.peaks[turn % turns :: turns]
        corners = torch.stack([cells // SIDE**2, cells // SIDE % SIDE, cells % SIDE], dim=1)
        offsets = torch.rand(corners.shape, generator=generator, device=cells.device) * 0.999
        peaks.copy_(torch.maximum(peaks * _DECAY, dispatch.densities(network, (corners + offsets) / SIDE)))

    def clearance(self, threshold: float) -> Tensor:
        """`Marching.clearance`. While the field is still faint everywhere, its denser part counts as occupied."""
        occupied = torch.zeros(SIDE**3, dtype=torch.bool, device=self.cells.device)
        occupied[self.cells] = self.peaks >= self.peaks.clamp_max(4 * threshold).mean().mul(0.5).clamp_max(threshold)
        return clearance_of(occupied.view(SIDE, SIDE, SIDE))


def clearance_of(occupied: Tensor) -> Tensor:
    """For each cell, a lower bound on its maximum-norm distance to an occupied one: 0, 1, 2, 3, 5, 9 or 17."""
    near = occupied.to(torch.uint8)
    clearance = 1 - near
    for growth in (1, 1, 2, 4, 8):
        for axis in range(3):
            length = max(0, near.shape[axis] - growth)
            before = near.clone()
            near.narrow(axis, 0, length).bitwise_or_(before.narrow(axis, -length, length))
            near.narrow(axis, -length, length).bitwise_or_(before.narrow(axis, 0, length))
        clearance.add_(1 - near, alpha=growth)
    return clearance


def possible_cells(data: TrainingSet) -> Tensor:
    """The cells that some view sees, and none sees through."""
    if data.bounded:
        cells = VisualHull(data.photos).hull_cells(SIDE)
        return torch.from_numpy(np.sort(np.ravel_multi_index(tuple(cells.T), (SIDE,) * 3)))
    hull = VisualHull(data.photos, [clear_depth(photo, data.points) for photo in data.photos])
    side = SIDE
    while side**3 * len(data.photos) > _MAX_VIEW_TESTS:
        side //= 2
    positions = (np.indices((side,) * 3, np.float32).reshape(3, -1) + 0.5) * (4 / side) - 2
    norms, half = np.abs(positions).max(axis=0).clip(min=1), 2 / side
    outness, furthest = 1 / (2 - norms), 1 / (2 - norms - half).clip(min=1e-3)
    halves = np.where(norms > 1, furthest - outness + half * furthest, half)
    views = hull.count_views((positions * (outness / norms)).T, halves)
    # Without depth, what only a few views see cannot be placed. It is left to the backdrop, where it hides nothing.
    needed = 1 if data.photos[0].depth is not None else min(_VIEWS_TO_PLACE, 1 + len(data.photos) // 6)
    possible = (views >= np.where(outness > _BACKDROP_OUTNESS, 1, needed)).reshape((side,) * 3)
    return torch.from_numpy(np.flatnonzero(np.kron(possible, np.ones((SIDE // side,) * 3, bool))))


def clear_depth(photo: Photo, points: Points | None) -> float:
    """A depth up to which a view sees nothing. Left free, that space fills with floaters that fit one photo each."""
    if photo.depth is not None and photo.depth.any():
        return 0.8 * float(photo.depth[photo.depth > 0].min())
    camera = photo.camera
    depth = (0.3 if points is None else 0.55) * float(-camera.position @ camera.forward)
    if points is not None:
        pixels, depths = camera.project(points.positions[:: len(points.positions) // 20_000 + 1])
        seen = (depths > 0) & ((pixels >= 0) & (pixels <= (camera.width, camera.height))).all(axis=1)
        if seen.any():
            depth = min(depth, 0.7 * float(np.percentile(depths[seen], 1)))
    return depth
