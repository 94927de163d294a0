"""The visual hull: the space that no view sees through. It errs only on the side of keeping space."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from viewsmith.datasets.model import Photo
from viewsmith.kernels.cpu.compiler import thread_count
from viewsmith.kernels.cpu.hull import count_views

_MASK_SIDE = 255  # So that a summed-area table fits 16 bits.
_COARSEST = 16
_OCTANTS = np.array(list(itertools.product((0, 1), repeat=3)), np.int32)


class VisualHull:
    def __init__(self, photos: list[Photo], clear_depths: list[float] | None = None) -> None:
        """A view also sees through all that is nearer than its entry in `clear_depths`."""
        self._matrices = np.empty((len(photos), 3, 4))
        self._sizes = np.empty((len(photos), 3))
        self._sums = np.zeros((len(photos), _MASK_SIDE + 1, _MASK_SIDE + 1), np.uint16)

        def add(view: int, photo: Photo) -> None:
            camera = photo.camera
            pool = math.ceil(max(camera.width, camera.height) / _MASK_SIDE)
            mask = _pooled_mask(photo, pool)
            self._sums[view, 1 : mask.shape[0] + 1, 1 : mask.shape[1] + 1] = mask.cumsum(0, np.uint16).cumsum(1)
            self._matrices[view] = camera.pixel_from_world / [[pool], [pool], [1]]
            self._sizes[view] = camera.width / pool, camera.height / pool, clear_depths[view] if clear_depths else 0

        with ThreadPoolExecutor(thread_count()) as threads:
            list(threads.map(add, range(len(photos)), photos))

    def count_views(self, centres: NDArray[np.floating], halves: NDArray[np.floating] | float) -> NDArray[np.int32]:
        """How many views may see each cube, or 0 if one of them sees clean through it."""
        counts = np.empty(len(centres), np.int32)
        halves = np.full(len(centres), halves, np.float32)
        count_views(np.ascontiguousarray(centres, np.float32), halves, self._matrices, self._sizes, self._sums, counts)
        return counts

    def hull_cells(self, resolution: int, min_views: int = 1) -> NDArray[np.int32]:
        """[cells, 3]: the (x, y, z) indices that the hull touches, in a grid over the cube from -1 to 1.

        `resolution` is a power of two. Cell centres are `(cells + 0.5) * 2 / resolution - 1`.
        """
        if resolution <= _COARSEST:
            cells = np.indices((resolution,) * 3, np.int32).reshape(3, -1).T
        else:
            cells = (2 * self.hull_cells(resolution // 2, min_views)[:, None] + _OCTANTS).reshape(-1, 3)
        centres = np.float32(2 / resolution) * (cells.astype(np.float32) + np.float32(0.5)) - np.float32(1)
        return cells[self.count_views(centres, 1 / resolution) >= min_views]


def alpha_above(photo: Photo, level: int) -> NDArray[np.bool_]:
    """Alpha is a pixel's top byte, and comparing whole pixels is several times faster than picking it out."""
    return np.ascontiguousarray(photo.rgba).view(np.uint32)[..., 0] >= (level + 1) << 24


def _pooled_mask(photo: Photo, pool: int) -> NDArray[np.bool_]:
    """Whether each square of `pool` pixels may hold something."""
    mask = alpha_above(photo, 1)
    if photo.valid is not None:
        mask |= ~photo.valid
    for _ in range(2):
        pooled = mask[::pool].copy()
        for start in range(1, pool):
            rows = mask[start::pool]
            pooled[: len(rows)] |= rows
        mask = pooled.T
    return mask
