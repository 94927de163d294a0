"""The CPU's `kernels.ngp.TrainStep`: drawing a batch of rays before they are traced, and judging them afterwards."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.kernels.cpu.compiler import bind, inlined, kernel, parallel_kernel, subroutine
from viewsmith.kernels.cpu.ngp import launch as loops
from viewsmith.kernels.formulas import ray_batch
from viewsmith.kernels.formulas.ngp.layout import (
    OVERFLOWED,
    PIXEL_COLUMNS,
    RAY_COLUMNS,
    BackwardOptions,
    ErrorStats,
    PixelCache,
    StepParams,
    TrainBuffers,
)
from viewsmith.kernels.formulas.ray_batch import TILE_AREA, TILE_SIDE

_batch = bind(ray_batch)
_SHARE = 256  # Rays


@inlined
def _triple(rows: NDArray, row: int) -> tuple:
    return rows[row, 0], rows[row, 1], rows[row, 2]


@subroutine
def _draw_share(
    share: tuple[int, int], cache: PixelCache, cdf: NDArray, seed: int, rays: NDArray, picks: NDArray, notes: NDArray
) -> None:
    """A ray's `notes` are its two rarities and its depth per distance."""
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
        notes[ray, 0], notes[ray, 1] = _batch.importance_weight(cdf[tile] - (cdf[tile - 1] if tile else 0.0))
        rays[ray, 6], rays[ray, 7], rays[ray, 8], rays[ray, 9] = jitter, credit, 0, np.inf
    for ray in range(share[0], share[1]):
        view, top, left = _triple(cache.places, picks[ray] // TILE_AREA)
        within, matrix = picks[ray] % TILE_AREA, cache.matrices[view]
        column, row = np.float32(left + within % TILE_SIDE), np.float32(top + within // TILE_SIDE)
        unit, notes[ray, 2] = _batch.direction(_triple(matrix, 0), _triple(matrix, 1), _triple(matrix, 2), column, row)
        for axis in range(3):
            rays[ray, axis], rays[ray, 3 + axis] = matrix[3, axis], unit[axis]


@parallel_kernel
def _draw(cache: PixelCache, cdf: NDArray, seed: int, rays: NDArray, picks: NDArray, notes: NDArray) -> None:
    for share in numba.prange((len(rays) + _SHARE - 1) // _SHARE):
        first = np.int64(share) * _SHARE
        _draw_share((first, min(first + _SHARE, len(rays))), cache, cdf, seed, rays, picks, notes)


@kernel
def _loss_backward(cache: PixelCache, stats: ErrorStats, params: StepParams, batch: tuple, d_pixels: NDArray) -> float:
    picks, notes, pixels, last, all_gains, rgba, valid = batch
    depth_weight = np.float32(params.depth_weight if len(cache.depth) else 0)
    all_importance = all_weight = total = 0.0
    for ray in range(len(picks)):
        all_importance, all_weight = all_importance + notes[ray, 0], all_weight + notes[ray, 1]
    for ray in range(len(picks)):
        tile, pixel, counted = picks[ray] // TILE_AREA, pixels[ray], valid[ray] != 0 and last[ray] != OVERFLOWED
        view, target = cache.places[tile, 0], _batch.premultiplied(rgba[ray])
        gains = _triple(all_gains, view)
        d_colour, d_weight, error = _batch.colour_gradient(pixel, target, _batch.background(ray, params.seed), gains)
        distance = cache.depth[picks[ray]] / notes[ray, 2] if len(cache.depth) else np.float32(0)
        d_depth = _batch.depth_gradient(pixel, target[3], distance, params.photographed)
        share = np.float32(counted * notes[ray, 1] * len(picks) / all_weight)
        gradient = _batch.pixel_gradient(d_colour, d_weight, d_depth, depth_weight, share)
        for column in range(PIXEL_COLUMNS):
            d_pixels[ray, column] = gradient[column]
        stats.errors[0, tile] += counted * error
        stats.errors[1, tile] += 1
        total += counted * error * notes[ray, 0]
        if counted and params.photographed:
            terms = _batch.exposure_terms(pixel, target, gains)
            for column in range(6):
                stats.exposure[view, column] += terms[column]
    return total / all_importance


class CpuTrainStep:
    def __init__(self, buffers: TrainBuffers) -> None:
        self._buffers = buffers
        self._cache = PixelCache(*(part.numpy() for part in buffers.cache))
        self._stats = ErrorStats(*(part.numpy() for part in buffers.stats))

    def __call__(self, params: StepParams) -> tuple[Tensor, Tensor]:
        network, grid, _, _, tape, gradient, _ = self._buffers
        cache, stats, grid = self._cache, self._stats, grid._replace(step=params.step)
        params = StepParams(*map(int, params[:2]), *map(float, params[2:]))  # One compilation serves all.
        rays, pixels, d_pixels = (
            torch.empty(params.rays, size) for size in (RAY_COLUMNS, PIXEL_COLUMNS, PIXEL_COLUMNS)
        )
        picks, notes = np.empty(params.rays, np.int64), np.empty((params.rays, 3), np.float32)
        last = torch.empty(params.rays, dtype=torch.int32)
        _draw(cache, stats.cdf, params.seed, rays.numpy(), picks, notes)
        samples = loops.trace(network, grid, rays, tape, pixels, last)
        # Fetched in loops of their own, the pixels' cache misses overlap.
        batch = (
            picks,
            notes,
            pixels.numpy(),
            last.numpy(),
            np.exp(stats.log_gains),
            cache.rgba[picks],
            cache.valid[picks],
        )
        error = _loss_backward(cache, stats, params, batch, d_pixels.numpy())
        options = BackwardOptions(params.distortion, params.roulette, params.fade)
        loops.backward(network, grid, tape, (rays, pixels, last, d_pixels), options, gradient)
        return torch.tensor(error, dtype=torch.float32), samples
