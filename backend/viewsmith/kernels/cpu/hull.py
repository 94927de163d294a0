"""Tests cubes against the silhouettes of many views."""

import numba
import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import inlined, parallel_kernel


@inlined
def _extent(matrix: NDArray, axis: int, centre: NDArray, half: float, depth: float, nearest: float) -> tuple:
    """Bounds on a cube's image along one axis."""
    row = matrix[axis]
    middle = (row[0] * centre[0] + row[1] * centre[1] + row[2] * centre[2] + row[3]) / depth
    slope = 0.0
    for k in range(3):
        slope += abs(row[k] - middle * matrix[2, k])
    return middle - slope * half / nearest, middle + slope * half / nearest


@inlined
def _count_views(centre: NDArray, half: float, matrices: NDArray, sizes: NDArray, sums: NDArray) -> int:
    seen = 0
    for view in range(len(matrices)):
        matrix = matrices[view]
        depth = matrix[2, 0] * centre[0] + matrix[2, 1] * centre[1] + matrix[2, 2] * centre[2] + matrix[2, 3]
        reach = half * (abs(matrix[2, 0]) + abs(matrix[2, 1]) + abs(matrix[2, 2]))
        if depth <= reach:
            seen += depth > -reach
            continue
        left, right = _extent(matrix, 0, centre, half, depth, depth - reach)
        top, bottom = _extent(matrix, 1, centre, half, depth, depth - reach)
        width, height = sizes[view, 0], sizes[view, 1]
        seen += right > 0 and left < width and bottom > 0 and top < height
        if left >= 0 and right < width and top >= 0 and bottom < height:
            if depth + reach < sizes[view, 2]:
                return 0
            x0, x1, y0, y1 = int(left), int(right) + 1, int(top), int(bottom) + 1
            if sums[view, y1, x1] + sums[view, y0, x0] == sums[view, y0, x1] + sums[view, y1, x0]:
                return 0
    return seen


@parallel_kernel
def count_views(
    centres: NDArray[np.float32],  # [cubes, 3]
    halves: NDArray[np.float32],  # [cubes], half the side
    matrices: NDArray[np.float64],  # [views, 3, 4], to mask cells
    sizes: NDArray[np.float64],  # [views, 3]: width and height in mask cells, and the depth up to which space is clear
    sums: NDArray[np.uint16],  # [views, rows + 1, columns + 1], summed-area tables of the masks
    counts: NDArray[np.int32],  # [cubes], the result
) -> None:
    """How many views may see each cube, or 0 if one of them sees clean through it."""
    for cube in numba.prange(len(centres)):
        counts[cube] = _count_views(centres[cube], halves[cube], matrices, sizes, sums)
