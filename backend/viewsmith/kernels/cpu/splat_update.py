"""From the pixels' sums to new parameters, in one pass over the blocks of splats that showed."""

from typing import Any

import numba

from viewsmith.kernels.cpu import lanes, ops, splat_lanes
from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import get
from viewsmith.kernels.cpu.splat_lanes import load_numbers, load_rows, store_rows
from viewsmith.kernels.cpu.splat_projection import (
    BATCH,
    Pairs,
    harmonic_offset,
    load_geometry,
    load_sight,
    prefetch_rows,
    sum_harmonics,
)
from viewsmith.kernels.formulas import harmonics, splat_colour, splat_descent, splat_projection, vectors
from viewsmith.kernels.formulas.splat_layout import (
    BLOCK,
    HARMONICS,
    MEANS,
    PARAMETER_ROWS,
    SQUARES,
    STATE_ROWS,
    STRAIN,
    SUMS_STRIDE,
    WARMTH,
)

_harmonics, _colour, _descent = map(bind, (harmonics, splat_colour, splat_descent))
_projection, _vectors = map(bind, (splat_projection, vectors))


@inlined
def _collect(block: int, pairs: Pairs, pair_sums: Any, scratch: Any) -> bool:
    """Add up each splat's pairs, a row of `scratch` to a splat. Returns whether any showed."""
    end, found = get(pairs.block_starts, block + 1), 0
    for first in range(get(pairs.block_starts, block), end, BLOCK):
        showed = lanes.bits((lanes.load(pairs.tiles, first) < 0) & (lanes.lane_numbers() < end - first))
        if showed and not found:
            for lane in range(BLOCK):
                lanes.store(scratch, lane * SUMS_STRIDE, 0.0)
        found |= showed
        while showed:
            pair = first + splat_lanes.lowest_bit(showed)
            showed &= showed - 1
            row = (get(pairs.splats, pair) & BLOCK - 1) * SUMS_STRIDE
            lanes.store(scratch, row, lanes.load(scratch, row) + lanes.load(pair_sums, pair * SUMS_STRIDE))
    return found != 0


@subroutine
def _update_block(block: int, parameters: Any, state: Any, sight: Any, rate_numbers: Any, scratch: Any) -> None:
    sums = splat_lanes.transposed(load_rows(scratch, 0, 16))
    camera, count, _, _ = load_sight(sight)
    geometry, rates = load_geometry(parameters, block), load_numbers(rate_numbers, 0, 12)
    prefetch_rows(state, block, 0, STATE_ROWS)
    shows, seen = sums[11] > 0.0, _projection.observe(geometry, camera)

    unit, nearness = _colour.direction(geometry[0], camera)
    basis, slopes = _harmonics.basis(*unit), _colour.basis_slopes(*unit)
    by_colour = _colour.unclamped(sum_harmonics(parameters, block, basis, count), sums[6:9])
    by_direction = slopes[0]
    for function in range(1, 16):
        if function < count:
            pull = _vectors.dot(load_rows(parameters, harmonic_offset(block, function), 3), by_colour)
            by_direction = _vectors.plus_scaled(by_direction, slopes[function], pull)
    through_colour = _colour.position_gradient(unit, nearness, by_direction)
    by_geometry = _projection.gradients(seen, camera, sums)
    store_rows(scratch, 0, _descent.flattened(seen, by_geometry, through_colour, by_colour))

    prefetch_rows(parameters, block + 1, 0, HARMONICS + 3 * count)
    own = block * STATE_ROWS * BLOCK
    warmth = _descent.warmed(lanes.load(state, own + WARMTH * BLOCK), shows, rates)
    lanes.store(state, own + WARMTH * BLOCK, warmth)
    tallies = load_rows(state, own + STRAIN * BLOCK, 3)
    store_rows(state, own + STRAIN * BLOCK, _descent.tallied(tallies, seen, sums, shows))
    for row in range(0, 13 * BLOCK, BLOCK):
        means, squares = own + MEANS * BLOCK + row, own + SQUARES * BLOCK + row
        move, mean, square = _descent.unit_step(
            lanes.load(scratch, row), lanes.load(state, means), lanes.load(state, squares), shows, warmth, rates
        )
        lanes.store(scratch, row, move)
        lanes.store(state, means, mean)
        lanes.store(state, squares, square)

    moves = load_rows(scratch, 0, 13)
    moved = _descent.moved(geometry, seen, moves, rates)
    for row in range(11):
        at = (block * PARAMETER_ROWS + row) * BLOCK
        lanes.store(parameters, at, ops.where(shows, moved[row], lanes.load(parameters, at)))
    for channel in range(3):
        at = harmonic_offset(block, 0) + channel * BLOCK
        lanes.store(parameters, at, lanes.load(parameters, at) + moves[10 + channel] * rates[5])
        square = lanes.load(state, own + (SQUARES + 10 + channel) * BLOCK)
        move = _descent.harmonic_move(by_colour[channel], square, shows, warmth, rates)
        for function in range(1, 16):
            if function < count:
                at = harmonic_offset(block, function) + channel * BLOCK
                old = lanes.load(parameters, at)
                new = _descent.moved_harmonic(old, basis[function], move, rates)
                lanes.store(parameters, at, ops.where(shows, new, old))


@subroutine
def _update_blocks(
    parameters: Any, state: Any, sight: Any, rates: Any, pairs: Pairs, sums: Any, scratch: Any, queue: Any
) -> None:
    while True:
        first = splat_lanes.claim(queue, 0) * BATCH
        if first >= len(parameters):
            return
        for block in range(first, min(first + BATCH, len(parameters))):
            if _collect(block, pairs, sums, scratch):
                _update_block(block, parameters, state, sight, rates, scratch)


@parallel_kernel
def update(
    parameters: Any, state: Any, sight: Any, rates: Any, pairs: Pairs, sums: Any, scratch: Any, queue: Any
) -> None:
    for thread in numba.prange(len(scratch)):
        _update_blocks(parameters, state, sight, rates, pairs, sums, scratch[thread], queue)


@parallel_kernel
def take(blocks: Any, indices: Any, taken: Any) -> None:
    rows = blocks.shape[1]
    for block in numba.prange(len(taken)):
        chosen = lanes.load(indices, block * BLOCK)
        offsets = (chosen >> 4) * (rows * BLOCK) + (chosen & BLOCK - 1)
        for row in range(rows):
            lanes.store(taken, (block * rows + row) * BLOCK, lanes.pick(blocks, row * BLOCK, offsets))
