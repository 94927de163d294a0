"""The CPU's `kernels.ngp.Learner`: drawing a batch of rays before they are traced, and judging them afterwards."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.kernels.cpu import ngp as loops
from viewsmith.kernels.cpu.compiler import bind, inlined, kernel, parallel_kernel, subroutine
from viewsmith.kernels.formulas import ray_batch
from viewsmith.kernels.formulas.ray_batch import TILE_AREA, TILE_SIDE
from viewsmith.kernels.ngp_layout import OVERFLOWED, PIXEL_COLUMNS, RAY_COLUMNS, Ledger, Lesson, Pool, Shaping, Turn

_batch = bind(ray_batch)
_SHARE = 256  # Rays


@inlined
def _triple(rows: NDArray, row: int) -> tuple:
    return rows[row, 0], rows[row, 1], rows[row, 2]


@subroutine
def _draw_share(
    share: tuple[int, int], pool: Pool, chances: NDArray, seed: int, rays: NDArray, picks: NDArray, notes: NDArray
) -> None:
    """A ray's `notes` are its two rarities and its depth per distance."""
    tile, last = 0, len(chances) - 1
    for ray in range(share[0], share[1]):
        offset, within, jitter, credit = _batch.luck(ray, seed)
        spot, reach = (ray + np.float64(offset)) * (chances[last] / len(rays)), 1
        # Spots ascend, so galloping on from the last tile touches few cache lines.
        while reach:
            if tile + reach <= last and chances[tile + reach - 1] <= spot:
                tile, reach = tile + reach, reach * 2
            else:
                reach //= 2
        picks[ray] = tile * TILE_AREA + within
        notes[ray, 0], notes[ray, 1] = _batch.rarity(chances[tile] - (chances[tile - 1] if tile else 0.0))
        rays[ray, 6], rays[ray, 7], rays[ray, 8], rays[ray, 9] = jitter, credit, 0, np.inf
    for ray in range(share[0], share[1]):
        view, top, left = _triple(pool.places, picks[ray] // TILE_AREA)
        within, matrix = picks[ray] % TILE_AREA, pool.matrices[view]
        column, row = np.float32(left + within % TILE_SIDE), np.float32(top + within // TILE_SIDE)
        unit, notes[ray, 2] = _batch.direction(_triple(matrix, 0), _triple(matrix, 1), _triple(matrix, 2), column, row)
        for axis in range(3):
            rays[ray, axis], rays[ray, 3 + axis] = matrix[3, axis], unit[axis]


@parallel_kernel
def _draw(pool: Pool, chances: NDArray, seed: int, rays: NDArray, picks: NDArray, notes: NDArray) -> None:
    for share in numba.prange((len(rays) + _SHARE - 1) // _SHARE):
        first = np.int64(share) * _SHARE
        _draw_share((first, min(first + _SHARE, len(rays))), pool, chances, seed, rays, picks, notes)


@kernel
def _judge(pool: Pool, ledger: Ledger, turn: Turn, batch: tuple, d_pixels: NDArray) -> float:
    picks, notes, pixels, last, all_gains, rgba, valid = batch
    depth_weight = np.float32(turn.depth_weight if len(pool.depth) else 0)
    all_rarity = all_weight = total = 0.0
    for ray in range(len(picks)):
        all_rarity, all_weight = all_rarity + notes[ray, 0], all_weight + notes[ray, 1]
    for ray in range(len(picks)):
        tile, pixel, counted = picks[ray] // TILE_AREA, pixels[ray], valid[ray] != 0 and last[ray] != OVERFLOWED
        view, target = pool.places[tile, 0], _batch.premultiplied(rgba[ray])
        gains = _triple(all_gains, view)
        by_colour, by_weight, error = _batch.colour_gradient(pixel, target, _batch.background(ray, turn.seed), gains)
        distance = pool.depth[picks[ray]] / notes[ray, 2] if len(pool.depth) else np.float32(0)
        by_depth = _batch.depth_gradient(pixel, target[3], distance, turn.photographed)
        share = np.float32(counted * notes[ray, 1] * len(picks) / all_weight)
        gradient = _batch.pixel_gradient(by_colour, by_weight, by_depth, depth_weight, share)
        for column in range(PIXEL_COLUMNS):
            d_pixels[ray, column] = gradient[column]
        ledger.errors[0, tile] += counted * error
        ledger.errors[1, tile] += 1
        total += counted * error * notes[ray, 0]
        if counted and turn.photographed:
            terms = _batch.exposure_terms(pixel, target, gains)
            for column in range(6):
                ledger.exposure[view, column] += terms[column]
    return total / all_rarity


class CpuLearner:
    def __init__(self, lesson: Lesson) -> None:
        self._lesson = lesson
        self._pool = Pool(*(part.numpy() for part in lesson.pool))
        self._ledger = Ledger(*(part.numpy() for part in lesson.ledger))

    def __call__(self, turn: Turn) -> tuple[Tensor, Tensor]:
        network, grid, _, _, tape, gradient, _ = self._lesson
        pool, ledger, grid = self._pool, self._ledger, grid._replace(step=turn.step)
        turn = Turn(*map(int, turn[:2]), *map(float, turn[2:]))  # One compilation serves all.
        rays, pixels, d_pixels = (torch.empty(turn.rays, size) for size in (RAY_COLUMNS, PIXEL_COLUMNS, PIXEL_COLUMNS))
        picks, notes = np.empty(turn.rays, np.int64), np.empty((turn.rays, 3), np.float32)
        last = torch.empty(turn.rays, dtype=torch.int32)
        _draw(pool, ledger.chances, turn.seed, rays.numpy(), picks, notes)
        samples = loops.trace(network, grid, rays, tape, pixels, last)
        # Fetched in loops of their own, the pixels' cache misses overlap.
        batch = (
            picks,
            notes,
            pixels.numpy(),
            last.numpy(),
            np.exp(ledger.log_gains),
            pool.rgba[picks],
            pool.valid[picks],
        )
        error = _judge(pool, ledger, turn, batch, d_pixels.numpy())
        shaping = Shaping(turn.distortion, turn.roulette, turn.fade)
        loops.backward(network, grid, tape, (rays, pixels, last, d_pixels), shaping, gradient)
        return torch.tensor(error, dtype=torch.float32), samples
