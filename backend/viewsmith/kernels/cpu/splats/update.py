"""From the pixels' sums to new parameters, in one pass over the blocks of splats that showed."""

from typing import Any

import numba

from viewsmith.kernels.cpu import lanes, ops
from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import get
from viewsmith.kernels.cpu.splats import lanes as splat_lanes
from viewsmith.kernels.cpu.splats.lanes import load_numbers, load_rows, store_rows
from viewsmith.kernels.cpu.splats.projection import (
    BATCH,
    Intersections,
    harmonic_offset,
    load_geometry,
    load_raster,
    prefetch_rows,
    sum_harmonics,
)
from viewsmith.kernels.formulas import harmonics, vectors
from viewsmith.kernels.formulas.splats import colour, descent, projection
from viewsmith.kernels.formulas.splats.layout import (
    ABSGRAD,
    BIAS_CORRECTION,
    BLOCK,
    EXP_AVG,
    EXP_AVG_SQ,
    HARMONICS,
    PARAMETER_ROWS,
    STATE_ROWS,
    SUMS_STRIDE,
)

_harmonics, _colour, _descent = map(bind, (harmonics, colour, descent))
_projection, _vectors = map(bind, (projection, vectors))


@inlined
def _collect(block: int, pairs: Intersections, pair_sums: Any, scratch: Any) -> bool:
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
def _update_block(block: int, parameters: Any, state: Any, raster: Any, rate_numbers: Any, scratch: Any) -> None:
    sums = splat_lanes.transposed(load_rows(scratch, 0, 16))
    camera, count, _, _ = load_raster(raster)
    geometry, rates = load_geometry(parameters, block), load_numbers(rate_numbers, 0, 12)
    prefetch_rows(state, block, 0, STATE_ROWS)
    shows, seen = sums[11] > 0.0, _projection.project(geometry, camera)

    unit, nearness = _colour.direction(geometry[0], camera)
    basis, slopes = _harmonics.basis(*unit), _colour.basis_slopes(*unit)
    d_colour = _colour.unclamped(sum_harmonics(parameters, block, basis, count), sums[6:9])
    d_direction = slopes[0]
    for function in range(1, 16):
        if function < count:
            d_log_alpha = _vectors.dot(load_rows(parameters, harmonic_offset(block, function), 3), d_colour)
            d_direction = _vectors.plus_scaled(d_direction, slopes[function], d_log_alpha)
    through_colour = _colour.position_gradient(unit, nearness, d_direction)
    d_geometry = _projection.gradients(seen, camera, sums)
    store_rows(scratch, 0, _descent.flattened(seen, d_geometry, through_colour, d_colour))

    prefetch_rows(parameters, block + 1, 0, HARMONICS + 3 * count)
    own = block * STATE_ROWS * BLOCK
    bias_correction = _descent.bias_corrected(lanes.load(state, own + BIAS_CORRECTION * BLOCK), shows, rates)
    lanes.store(state, own + BIAS_CORRECTION * BLOCK, bias_correction)
    tallies = load_rows(state, own + ABSGRAD * BLOCK, 3)
    store_rows(state, own + ABSGRAD * BLOCK, _descent.densify_stats(tallies, seen, sums, shows))
    for row in range(0, 13 * BLOCK, BLOCK):
        means, squares = own + EXP_AVG * BLOCK + row, own + EXP_AVG_SQ * BLOCK + row
        move, mean, square = _descent.unit_step(
            lanes.load(scratch, row),
            lanes.load(state, means),
            lanes.load(state, squares),
            shows,
            bias_correction,
            rates,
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
        square = lanes.load(state, own + (EXP_AVG_SQ + 10 + channel) * BLOCK)
        move = _descent.harmonic_move(d_colour[channel], square, shows, bias_correction, rates)
        for function in range(1, 16):
            if function < count:
                at = harmonic_offset(block, function) + channel * BLOCK
                old = lanes.load(parameters, at)
                new = _descent.moved_harmonic(old, basis[function], move, rates)
                lanes.store(parameters, at, ops.where(shows, new, old))


@subroutine
def _update_blocks(
    parameters: Any, state: Any, raster: Any, rates: Any, pairs: Intersections, sums: Any, scratch: Any, queue: Any
) -> None:
    while True:
        first = splat_lanes.claim(queue, 0) * BATCH
        if first >= len(parameters):
            return
        for block in range(first, min(first + BATCH, len(parameters))):
            if _collect(block, pairs, sums, scratch):
                _update_block(block, parameters, state, raster, rates, scratch)


@parallel_kernel
def update(
    parameters: Any, state: Any, raster: Any, rates: Any, pairs: Intersections, sums: Any, scratch: Any, queue: Any
) -> None:
    for thread in numba.prange(len(scratch)):
        _update_blocks(parameters, state, raster, rates, pairs, sums, scratch[thread], queue)


@parallel_kernel
def gather(blocks: Any, indices: Any, taken: Any) -> None:
    rows = blocks.shape[1]
    for block in numba.prange(len(taken)):
        chosen = lanes.load(indices, block * BLOCK)
        offsets = (chosen >> 4) * (rows * BLOCK) + (chosen & BLOCK - 1)
        for row in range(rows):
            lanes.store(taken, (block * rows + row) * BLOCK, lanes.pick(blocks, row * BLOCK, offsets))
