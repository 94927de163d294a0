"""Training pixels, drawn evenly or where the error is."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.exchange.camera import Camera
from viewsmith.kernels.formulas.pixels import TILE_AREA, TILE_SIDE, PixelCache, premultiplied
from viewsmith.methods.common.rays import Rays, ray_matrix, rays_through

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
    """[picks, TILE_AREA] from a [height, width] plane, with zeros beyond its edges."""
    padded = np.pad(plane, [(0, -side % TILE_SIDE) for side in plane.shape])
    by_tile = padded.reshape(len(padded) // TILE_SIDE, TILE_SIDE, -1, TILE_SIDE)
    return by_tile[picks[:, 0], :, picks[:, 1]].reshape(-1, TILE_AREA)


class PixelSampler:
    """Keeps the photos on the device in 8 bits, as small square tiles.

    Of more tiles than a run could learn from, it keeps a fixed random share, which bounds its memory.
    """

    def __init__(self, photos: list[Photo], cameras: list[Camera], device: torch.device) -> None:
        grids = [(-(-photo.camera.height // TILE_SIDE), -(-photo.camera.width // TILE_SIDE)) for photo in photos]
        share, random = _MAX_TILES / sum(rows * columns for rows, columns in grids), np.random.default_rng(0)
        picks = [np.argwhere(random.random(grid) < share).astype(np.int32) for grid in grids]
        count = sum(map(len, picks))
        rgba, valid = np.empty((count, TILE_AREA), np.uint32), np.empty((count, TILE_AREA), np.bool_)
        depth = np.zeros((count, TILE_AREA), np.float32) if any(photo.depth is not None for photo in photos) else None
        places, shows = np.empty((count, 3), np.int32), np.empty(count, np.bool_)

        def copy_tiles(view: int, end: int) -> None:
            photo, picked, tiles = photos[view], picks[view], slice(end - len(picks[view]), end)
            places[tiles, 0], places[tiles, 1:] = view, picked * TILE_SIDE
            rgba[tiles] = _tiled(np.ascontiguousarray(photo.rgba).view(np.uint32)[..., 0], picked)
            valid[tiles] = _tiled(np.ones(photo.rgba.shape[:2], bool) if photo.valid is None else photo.valid, picked)
            if depth is not None and photo.depth is not None:
                depth[tiles] = _tiled(photo.depth, picked)
            shows[tiles] = rgba[tiles].max(axis=1) >= 1 << 24  # Alpha is the top byte.

        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            list(threads.map(copy_tiles, range(len(photos)), accumulate(map(len, picks))))
        matrices = np.array([ray_matrix(camera) for camera in cameras])
        depths = np.empty(0, np.float32) if depth is None else depth.ravel()
        parts = rgba.view(np.int32).ravel(), valid.view(np.uint8).ravel(), depths, places, matrices
        self.cache = PixelCache(*(torch.from_numpy(part).to(device) for part in parts))
        self.tiles_that_show = torch.from_numpy(shows).to(device)  # [tiles]: whether any alpha is above zero

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        """Pixels at random. `generator` is on the sampler's device."""
        cache, device = self.cache, generator.device
        tiles = torch.randint(len(cache.places), (count,), generator=generator, device=device)
        within = torch.randint(TILE_AREA, (count,), generator=generator, device=device)
        pixels = tiles * TILE_AREA + within
        views, top, left = cache.places.index_select(0, tiles).unbind(1)
        row, column = (top + within // TILE_SIDE).float(), (left + within % TILE_SIDE).float()
        rays = rays_through(cache.matrices.index_select(0, views), column, row)
        rgba = torch.stack(premultiplied(cache.rgba.index_select(0, pixels)), 1)
        depth = cache.depth.index_select(0, pixels) if len(cache.depth) else None
        return Batch(rays, views.long(), rgba, cache.valid.index_select(0, pixels).bool(), depth)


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

    def refresh(self) -> None:
        self.sums.mul_((_ERRORS_REMEMBERED / self.sums[1]).clamp_max(1))
        errors = (self.sums[0] / self.sums[1]).sqrt_()
        torch.cumsum(errors + (_LEAST_CHANCE * errors.mean() + 1e-9), 0, dtype=torch.float64, out=self.cumulative)
