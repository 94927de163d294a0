"""The inner loop of undistortion. Pillow's warp takes a Python call for each cell, and rounds 8-bit levels down."""

import math
from typing import Any

import numba
import numpy as np


@numba.njit(cache=True, nogil=True, error_model="numpy")
def warp_levels(stored: Any, boxes: Any, quads: Any, warped: Any) -> None:
    """Fill each box of `warped` from its quad of `stored`, bilinearly. Both are uint8 [height, width, channels]."""
    height, width, channels = stored.shape
    for cell in range(len(boxes)):
        left, top, right, bottom = boxes[cell]
        xs, ys = (
            _ramp(quads[cell, ::2], right - left, bottom - top),
            _ramp(quads[cell, 1::2], right - left, bottom - top),
        )
        for row in range(top, bottom):
            for column in range(left, right):
                x, y = (
                    _along(xs, column - left + 0.5, row - top + 0.5),
                    _along(ys, column - left + 0.5, row - top + 0.5),
                )
                if not (0 <= x < width and 0 <= y < height):
                    continue
                (west, east, across), (north, south, down) = _neighbours(x, width), _neighbours(y, height)
                for channel in range(channels):
                    upper = _mix(stored[north, west, channel], stored[north, east, channel], across)
                    lower = _mix(stored[south, west, channel], stored[south, east, channel], across)
                    warped[row, column, channel] = np.float32(_mix(upper, lower, down)) + np.float32(0.5)


@numba.njit(forceinline=True, error_model="numpy")
def _ramp(corners: Any, width: int, height: int) -> tuple[float, float, float, float]:
    """One coordinate over a cell: its start, its change for each pixel across and down, and its twist."""
    first, below, opposite, beside = corners[0], corners[1], corners[2], corners[3]
    per_column, per_row = 1 / width, 1 / height
    twist = (opposite - below - beside + first) * per_column * per_row
    return first, (beside - first) * per_column, (below - first) * per_row, twist


@numba.njit(forceinline=True)
def _along(ramp: Any, across: float, down: float) -> float:
    return ramp[0] + ramp[1] * across + ramp[2] * down + ramp[3] * across * down


@numba.njit(forceinline=True)
def _neighbours(place: float, pixels: int) -> tuple[Any, Any, float]:
    """Unsigned, which spares Numba's check for negative indices."""
    before = math.floor(place - 0.5)
    return np.uint64(max(before, 0)), np.uint64(min(before + 1, pixels - 1)), place - 0.5 - before


@numba.njit(forceinline=True)
def _mix(start: Any, end: Any, share: float) -> Any:
    return np.float64(start) + (np.float64(end) - np.float64(start)) * share
