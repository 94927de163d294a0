"""Which cells of space are worth sampling."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewsmith.kernels import ngp
from viewsmith.kernels.ngp_layout import Network
from viewsmith.methods.contract import TrainingSet
from viewsmith.methods.hull import Silhouettes

SIDE = 128
_CELLS_PER_REFRESH = 1 << 18


@dataclass(eq=False)
class Occupancy:
    cells: Tensor  # [cells] int64, flat indices of those that may hold something, in a fixed order
    peaks: Tensor  # [cells], a fading maximum of the densities found in each

    def refresh(self, network: Network, turn: int, decay: float, generator: torch.Generator) -> None:
        """Probe cells at a random point in each. Where there are many, they take turns."""
        turns = max(1, -(-len(self.cells) // _CELLS_PER_REFRESH))
        cells, peaks = self.cells[turn % turns :: turns], self.peaks[turn % turns :: turns]
        corners = torch.stack([cells // SIDE**2, cells // SIDE % SIDE, cells % SIDE], dim=1)
        offsets = torch.rand(corners.shape, generator=generator, device=cells.device) * 0.999
        peaks.copy_(torch.maximum(peaks * decay**turns, ngp.densities(network, (corners + offsets) / SIDE)))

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
    silhouettes = Silhouettes(data.photos)
    if data.bounded:
        return torch.from_numpy(np.sort(np.ravel_multi_index(tuple(silhouettes.hull_cells(SIDE).T), (SIDE,) * 3)))
    # Half the resolution is enough to find what lies outside every view.
    side = SIDE // 2
    contracted = (np.indices((side,) * 3, np.float32).reshape(3, -1).T + 0.5) * (4 / side) - 2
    norms = np.maximum(np.abs(contracted).max(axis=1), 1)
    outness, furthest = 1 / (2 - norms), 1 / np.maximum(2 - norms - 2 / side, 1e-3)
    halves = np.where(norms > 1, furthest - outness + 2 / side * furthest, 2 / side)
    seen = silhouettes.count_views(contracted * (outness / norms)[:, None], halves).reshape((side,) * 3) > 0
    return torch.from_numpy(np.flatnonzero(seen.repeat(2, 0).repeat(2, 1).repeat(2, 2)))
