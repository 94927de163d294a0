"""Drawing a batch of rays before they are traced, and finding their loss afterwards."""

import numba
import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import bind, inlined, kernel, parallel_kernel, subroutine
from viewsmith.kernels.cpu.ngp.backward import load_sums
from viewsmith.kernels.formulas import pixels as pixel_formulas
from viewsmith.kernels.formulas.ngp import batch as ray_batch
from viewsmith.kernels.formulas.ngp.layout import (
    CREDIT,
    DEPTH_PER_DISTANCE,
    DIRECTION,
    ERROR_COUNT,
    ERROR_SUM,
    EXPOSURE_TERMS,
    FAR,
    IMPORTANCE,
    JITTER,
    LOSS_WEIGHT,
    NEAR,
    ORIGIN,
    OVERFLOWED,
    PIXEL_COLUMNS,
    ErrorStats,
    StepParams,
)
from viewsmith.kernels.formulas.pixels import TILE_AREA, TILE_SIDE, PixelCache

_batch, _pixels = map(bind, (ray_batch, pixel_formulas))
_SHARE = 256  # Rays


@inlined
def _triple(rows: NDArray, row: int) -> tuple:
    return rows[row, 0], rows[row, 1], rows[row, 2]


@subroutine
def _draw_share(
    share: tuple[int, int], cache: PixelCache, cdf: NDArray, seed: int, rays: NDArray, picks: NDArray, notes: NDArray
) -> None:
    tile, last = 0, len(cdf) - 1
    for ray in range(share[0], share[1]):
        offset, within, jitter, credit = _batch.ray_randoms(ray, seed)
        spot, reach = (ray + np.float64(offset)) * (cdf[last] / len(rays)), 1
        # Spots ascend, so galloping on from the last tile touches few cache lines.
        while reach:
            if tile + reach <= last and cdf[tile + reach - 1] <= spot:
                tile, reach = tile + reach, reach * 2
            else:
                reach //= 2
        picks[ray] = tile * TILE_AREA + within
        notes[ray, IMPORTANCE], notes[ray, LOSS_WEIGHT] = _batch.importance_weight(
            cdf[tile] - (cdf[tile - 1] if tile else 0.0)
        )
        rays[ray, JITTER], rays[ray, CREDIT], rays[ray, NEAR], rays[ray, FAR] = jitter, credit, 0, np.inf
    for ray in range(share[0], share[1]):
        view, top, left = _triple(cache.places, picks[ray] // TILE_AREA)
        within, matrix = picks[ray] % TILE_AREA, cache.matrices[view]
        column, row = np.float32(left + within % TILE_SIDE), np.float32(top + within // TILE_SIDE)
        unit, notes[ray, DEPTH_PER_DISTANCE] = _pixels.direction(
            _triple(matrix, 0), _triple(matrix, 1), _triple(matrix, 2), column, row
        )
        for axis in range(3):
            rays[ray, ORIGIN + axis], rays[ray, DIRECTION + axis] = matrix[3, axis], unit[axis]


@parallel_kernel
def draw(cache: PixelCache, cdf: NDArray, seed: int, rays: NDArray, picks: NDArray, notes: NDArray) -> None:
    for share in numba.prange((len(rays) + _SHARE - 1) // _SHARE):
        first = np.int64(share) * _SHARE
        _draw_share((first, min(first + _SHARE, len(rays))), cache, cdf, seed, rays, picks, notes)


@kernel
def loss_backward(cache: PixelCache, stats: ErrorStats, params: StepParams, batch: tuple, d_pixels: NDArray) -> float:
    picks, notes, pixels, last, all_gains, rgba, valid = batch
    depth_weight = np.float32(params.depth_weight if len(cache.depth) else 0)
    all_importance = all_weight = total = 0.0
    for ray in range(len(picks)):
        all_importance, all_weight = all_importance + notes[ray, IMPORTANCE], all_weight + notes[ray, LOSS_WEIGHT]
    for ray in range(len(picks)):
        tile, counted = picks[ray] // TILE_AREA, valid[ray] != 0 and last[ray] != OVERFLOWED
        view, target = cache.places[tile, 0], _pixels.premultiplied(rgba[ray])
        gains, pixel = _triple(all_gains, view), load_sums(pixels, ray)
        d_colour, d_weight, error = _batch.colour_gradient(pixel, target, _batch.background(ray, params.seed), gains)
        distance = cache.depth[picks[ray]] / notes[ray, DEPTH_PER_DISTANCE] if len(cache.depth) else np.float32(0)
        d_depth = _batch.depth_gradient(pixel, target.alpha, distance, params.photographed)
        share = np.float32(counted * notes[ray, LOSS_WEIGHT] * len(picks) / all_weight)
        gradient = _batch.pixel_gradient(d_colour, d_weight, d_depth, depth_weight, share)
        for column in range(PIXEL_COLUMNS):
            d_pixels[ray, column] = gradient[column]
        stats.errors[ERROR_SUM, tile] += counted * error
        stats.errors[ERROR_COUNT, tile] += 1
        total += counted * error * notes[ray, IMPORTANCE]
        if counted and params.photographed:
            terms = _batch.exposure_terms(load_sums(pixels, ray), target, gains)
            for column in range(EXPOSURE_TERMS):
                stats.exposure[view, column] += terms[column]
    return total / all_importance
