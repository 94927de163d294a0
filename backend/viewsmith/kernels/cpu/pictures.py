"""Loops over whole pictures. Each takes one thread, since their callers work on several pictures at once."""

from typing import Any

import numpy as np

from viewsmith.kernels.cpu import ops
from viewsmith.kernels.cpu.compiler import inlined, kernel
from viewsmith.kernels.cpu.lanes import full, lane_numbers, load, load_quads, store, store_quads, total
from viewsmith.kernels.cpu.ops import LANES

_C1, _C2 = 0.01**2, 0.03**2  # SSIM's


@kernel
def over_white(rgba: Any, white: float, rounding: float, rgb: Any) -> None:
    """From flat straight levels to flat colours that run from 0 to `white`, plus `rounding`."""
    top, scale = np.float32(white + rounding), np.float32(white / 255**2)
    for pixel in range(len(rgba) // 4):
        alpha = np.float32(rgba[4 * pixel + 3])
        for channel in range(3):
            rgb[3 * pixel + channel] = top - (np.float32(255) - np.float32(rgba[4 * pixel + channel])) * alpha * scale


@kernel
def squared_error(a: Any, b: Any, valid: Any) -> float:
    """Summed over flat RGB pictures' `valid` pixels."""
    error = 0.0
    for pixel in range(len(valid)):
        if valid[pixel]:
            at = 3 * pixel
            error += (a[at] - b[at]) ** 2 + (a[at + 1] - b[at + 1]) ** 2 + (a[at + 2] - b[at + 2]) ** 2
    return error


@kernel
def similarity(a: Any, b: Any, taps: Any, counted: Any, moments: Any, blurred: Any, weights: Any) -> float:
    """SSIM, summed over the channels of the windows that are `counted` [height, width, less the window's overlap].

    `a` and `b` are [height, 3 width]. The rest is zeroed scratch, with a vector's room after each row: `moments`
    [4, room], `weights` [room], and `blurred` [taps, 4, room], which holds the last rows in a ring.
    """
    size, room, length, summed = len(taps), len(weights), 3 * counted.shape[1], 0.0
    half = np.float32(0.5)
    for row in range(len(a)):
        # In sums and differences the small terms do not cancel away in float32, and four blurs do for five.
        for at in range(a.shape[1]):
            middle, gap = (a[row, at] + b[row, at]) * half - half, (a[row, at] - b[row, at]) * half
            moments[0, at], moments[1, at], moments[2, at], moments[3, at] = middle, gap, middle * middle, gap * gap
        for at in range(0, length, LANES):
            sums = (full(0), full(0), full(0), full(0))
            for tap in range(size):
                sums = _add_moments(sums, taps[tap], moments, at + 3 * tap, room)
            for moment in range(4):
                store(blurred, (row % size * 4 + moment) * room + at, sums[moment])
        top = row + 1 - size
        if top >= 0:
            for column in range(counted.shape[1]):
                weights[3 * column] = weights[3 * column + 1] = weights[3 * column + 2] = counted[top, column]
            summed += _row_similarity(blurred, top % size, taps, weights, length)
    return summed


@inlined
def _add_moments(sums: Any, weight: Any, moments: Any, at: int, room: int) -> Any:
    return (
        sums[0] + weight * load(moments, at),
        sums[1] + weight * load(moments, at + room),
        sums[2] + weight * load(moments, at + 2 * room),
        sums[3] + weight * load(moments, at + 3 * room),
    )


@inlined
def _row_similarity(blurred: Any, first: int, taps: Any, weights: Any, length: int) -> Any:
    size, room, shortfall, windows = len(taps), len(weights), full(0), full(0)
    for at in range(0, length, LANES):
        sums = (full(0), full(0), full(0), full(0))
        for tap in range(size):
            slot = first + tap - (size if first + tap >= size else 0)
            sums = _add_moments(sums, taps[tap], blurred, 4 * slot * room + at, room)
        mean, gap, mean_square, gap_square = sums
        variance, gap_variance = mean_square - mean * mean, gap_square - gap * gap
        brightness = 1.0 - 4.0 * gap * gap / (2.0 * ((mean + 0.5) * (mean + 0.5) + gap * gap) + _C1)
        structure = 1.0 - 4.0 * gap_variance / (2.0 * (variance + gap_variance) + _C2)
        weight = load(weights, at)
        shortfall, windows = shortfall + weight * (1.0 - brightness * structure), windows + weight
    return np.float64(total(windows)) - total(shortfall)


@kernel
def undo_view(rgba: Any, table: Any, toe: float, growth: float, linear: Any) -> None:
    """From display colours [pixels, 4] to the first columns of `linear` [pixels, 4 or more], both premultiplied.

    `table` [side, side, side, 4] is `ViewTable.code_from_display`, padded.
    """
    side = len(table)
    for start in range(0, len(rgba), LANES):
        lanes = ops.minimum(lane_numbers(), len(rgba) - 1 - start)
        red, green, blue, alpha = load_quads(rgba, 4 * start, 4 * lanes)
        cells = (side - 1) / ops.maximum(alpha, 1e-6)
        (i, x), (j, y), (k, z) = _cell(red * cells, side), _cell(green * cells, side), _cell(blue * cells, side)
        first, codes = 4 * ((i * side + j) * side + k), (full(0), full(0), full(0))
        for corner in range(8):
            far_x, far_y, far_z = corner >> 2, corner >> 1 & 1, corner & 1
            weight = (x if far_x else 1.0 - x) * (y if far_y else 1.0 - y) * (z if far_z else 1.0 - z)
            entry = load_quads(table, 4 * ((far_x * side + far_y) * side + far_z), first)
            codes = (codes[0] + weight * entry[0], codes[1] + weight * entry[1], codes[2] + weight * entry[2])
        red, green, blue = ops.exp(growth * codes[0]), ops.exp(growth * codes[1]), ops.exp(growth * codes[2])
        colour = ((red - 1.0) * toe * alpha, (green - 1.0) * toe * alpha, (blue - 1.0) * toe * alpha, alpha)
        store_quads(linear, linear.shape[1] * start, linear.shape[1] * lanes, colour)


@inlined
def _cell(place: Any, side: int) -> Any:
    """The table's cell along one axis, and how far into it."""
    inside = ops.minimum(ops.maximum(place, 0.0), side - 1)
    index = ops.minimum(ops.to_int(inside), side - 2)
    return index, inside - index
