"""Training pixels, drawn evenly or where the error is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.methods.rays import Rays, ray_matrix, rays_through

_SIDE = 8
_AREA = _SIDE * _SIDE
_MAX_TILES = 1 << 22  # 268 million pixels, in 1.3 GB, or 2.4 GB with depth.
_ERRORS_REMEMBERED = 3
_LEAST_CHANCE = 0.2  # Of the mean.


@dataclass(frozen=True, eq=False)
class Batch:
    rays: Rays
    views: Tensor  # [rays], which photo each is from
    rgba: Tensor  # [rays, 4], premultiplied
    valid: Tensor  # [rays], False where the pixel must not be learnt from
    depth: Tensor | None  # [rays], z-depth; 0 where unknown


def _tiled(plane: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """[picks, _AREA] from a [height, width] plane, with zeros beyond its edges."""
    padded = np.pad(plane, [(0, -side % _SIDE) for side in plane.shape])
    return padded.reshape(len(padded) // _SIDE, _SIDE, -1, _SIDE)[picks[:, 0], :, picks[:, 1]].reshape(-1, _AREA)


class PixelSampler:
    """Keeps the photos on the device in 8 bits, as small square tiles.

    Of more tiles than a run could learn from, it keeps a fixed random share, which bounds its memory.
    """

    def __init__(self, photos: list[Photo], device: torch.device) -> None:
        grids = [(-(-photo.camera.height // _SIDE), -(-photo.camera.width // _SIDE)) for photo in photos]
        share, random = _MAX_TILES / sum(rows * columns for rows, columns in grids), np.random.default_rng(0)
        picks = [np.argwhere(random.random(grid) < share).astype(np.int32) for grid in grids]
        count = sum(map(len, picks))
        rgba, valid = np.empty((count, _AREA), np.uint32), np.empty((count, _AREA), np.bool_)
        depth = np.zeros((count, _AREA), np.float32) if any(photo.depth is not None for photo in photos) else None
        places, end = np.empty((count, 3), np.int32), 0
        for view, (photo, picked) in enumerate(zip(photos, picks, strict=True)):
            tiles, end = slice(end, end + len(picked)), end + len(picked)
            places[tiles, 0], places[tiles, 1:] = view, picked * _SIDE
            rgba[tiles] = _tiled(np.ascontiguousarray(photo.rgba).view(np.uint32)[..., 0], picked)
            valid[tiles] = _tiled(np.ones(photo.rgba.shape[:2], bool) if photo.valid is None else photo.valid, picked)
            if depth is not None and photo.depth is not None:
                depth[tiles] = _tiled(photo.depth, picked)
        self._rgba = torch.from_numpy(rgba.view(np.uint8)).view(-1, 4).to(device)
        self._valid = torch.from_numpy(valid).view(-1).to(device)
        self._depth = None if depth is None else torch.from_numpy(depth).view(-1).to(device)
        self._places = torch.from_numpy(places).to(device)  # [tiles, 3]: view, row, column
        self._matrices = torch.from_numpy(np.array([ray_matrix(photo.camera) for photo in photos])).to(device)
        # [tiles]: whether any alpha, the top byte, is above zero.
        self.tiles_that_show = torch.from_numpy(rgba.max(axis=1) >= 1 << 24).to(device)

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        """Pixels at random. `generator` is on the sampler's device."""
        tiles = torch.randint(len(self._places), (count,), generator=generator, device=generator.device)
        return self.draw_from(tiles, generator)

    def draw_from(self, tiles: Tensor, generator: torch.Generator) -> Batch:
        """One random pixel of each tile."""
        within = torch.randint(_AREA, tiles.shape, generator=generator, device=generator.device)
        pixels = tiles * _AREA + within
        views, top, left = self._places.index_select(0, tiles).unbind(1)
        row, column = (top + (within >> 3)).float(), (left + (within & 7)).float()
        rays = rays_through(self._matrices.index_select(0, views), column, row)
        rgba = self._rgba.index_select(0, pixels) / 255
        rgba[:, :3] *= rgba[:, 3:]
        depth = None if self._depth is None else self._depth.index_select(0, pixels)
        return Batch(rays, views.long(), rgba, self._valid.index_select(0, pixels), depth)


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """How wrong each tile has lately been, so that rays go where there is most to learn."""

    sums: Tensor  # [2, tiles]: a fading sum of squared errors, and of their number
    cumulative: Tensor  # [tiles] float64: the running sum of the tiles' chances, as of the last `refresh`

    @classmethod
    def start(cls, sampler: PixelSampler) -> "ErrorMap":
        shows = sampler.tiles_that_show
        errors = cls(torch.stack([shows * 0.01, torch.ones_like(shows)]), shows.double())
        errors.refresh()
        return errors

    def pick(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Tiles [count], evenly spread over their chances, and the inverse of each one's chance, to a common scale."""
        offsets = torch.rand(count, generator=generator, device=generator.device, dtype=torch.float64)
        spots = (offsets + torch.arange(count, device=generator.device)) * (self.cumulative[-1] / count)
        tiles = torch.searchsorted(self.cumulative[:-1], spots)
        chances = self.cumulative[tiles] - torch.where(tiles > 0, self.cumulative[tiles - 1], 0)
        return tiles, 1 / chances.float().clamp_min(1e-9)

    def record(self, tiles: Tensor, squared_errors: Tensor) -> None:
        self.sums[0].index_add_(0, tiles, squared_errors)
        self.sums[1].index_add_(0, tiles, torch.ones_like(squared_errors))

    def refresh(self) -> None:
        self.sums.mul_((_ERRORS_REMEMBERED / self.sums[1]).clamp_max(1))
        errors = (self.sums[0] / self.sums[1]).sqrt_()
        torch.cumsum(errors + (_LEAST_CHANCE * errors.mean() + 1e-9), 0, dtype=torch.float64, out=self.cumulative)
