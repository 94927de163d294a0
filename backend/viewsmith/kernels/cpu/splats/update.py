"""From the pixels' sums to new parameters, in one pass over the blocks of splats that showed."""

from typing import Any

import numba

from viewsmith.kernels.cpu import lanes, ops
from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import get, load_numbers
from viewsmith.kernels.cpu.splats import lanes as splat_lanes
from viewsmith.kernels.cpu.splats.lanes import load_rows, store_rows
from viewsmith.kernels.cpu.splats.projection import (
    BATCH,
    FUNCTION_COUNT,
    Intersections,
    harmonic_offset,
    load_camera,
    load_geometry,
    load_harmonics,
    prefetch_rows,
)
from viewsmith.kernels.formulas.splats import descent
from viewsmith.kernels.formulas.splats.layout import (
    ABSGRAD,
    BIAS_CORRECTION,
    BLOCK,
    DC_MOMENTS,
    EXP_AVG,
    EXP_AVG_SQ,
    FUNCTIONS,
    GEOMETRY_ROWS,
    HARMONICS,
    MOMENTS,
    OPTIMISER_NUMBERS,
    PARAMETER_ROWS,
    STATE_ROWS,
    STATS,
    SUMS,
    SUMS_STRIDE,
    DensifyStats,
    OptimiserParams,
    Sums,
)

_descent = bind(descent)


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
    sums = Sums(*splat_lanes.transposed(load_rows(scratch, 0, SUMS_STRIDE))[:SUMS])
    rates, count = OptimiserParams(*load_numbers(rate_numbers, 0, OPTIMISER_NUMBERS)), int(get(raster, FUNCTION_COUNT))
    camera, geometry, shows = load_camera(raster), load_geometry(parameters, block), sums.contribution > 0.0
    prefetch_rows(state, block, 0, STATE_ROWS)
    coefficients = load_harmonics(parameters, block, count)
    projected, gradients, basis, d_colour = _descent.backward(geometry, coefficients, camera, sums)
    store_rows(scratch, 0, gradients)

    prefetch_rows(parameters, block + 1, 0, HARMONICS + 3 * count)
    own = block * STATE_ROWS * BLOCK
    correction = _descent.bias_correction(lanes.load(state, own + BIAS_CORRECTION * BLOCK), shows, rates)
    lanes.store(state, own + BIAS_CORRECTION * BLOCK, correction)
    stats = DensifyStats(*load_rows(state, own + ABSGRAD * BLOCK, STATS))
    store_rows(state, own + ABSGRAD * BLOCK, _descent.densify_stats(stats, projected, sums, shows))
    for row in range(0, MOMENTS * BLOCK, BLOCK):
        means, squares = own + EXP_AVG * BLOCK + row, own + EXP_AVG_SQ * BLOCK + row
        move, mean, square = _descent.unit_step(
            lanes.load(scratch, row), lanes.load(state, means), lanes.load(state, squares), shows, correction, rates
        )
        lanes.store(scratch, row, move)
        lanes.store(state, means, mean)
        lanes.store(state, squares, square)

    moves = _descent.descent_of(load_rows(scratch, 0, MOMENTS))
    moved = _descent.moved(geometry, projected, moves, rates)
    for row in range(GEOMETRY_ROWS):
        at = (block * PARAMETER_ROWS + row) * BLOCK
        lanes.store(parameters, at, ops.where(shows, moved[row], lanes.load(parameters, at)))
    for channel in range(3):
        at = harmonic_offset(block, 0) + channel * BLOCK
        lanes.store(parameters, at, _descent.moved_dc(lanes.load(parameters, at), moves.sh_dc[channel], rates))
        square = lanes.load(state, own + (EXP_AVG_SQ + DC_MOMENTS + channel) * BLOCK)
        move = _descent.rest_move(d_colour[channel], square, shows, correction, rates)
        for function in range(1, FUNCTIONS):
            if function < count:
                at = harmonic_offset(block, function) + channel * BLOCK
                old = lanes.load(parameters, at)
                new = _descent.moved_rest(old, basis[function], move, rates)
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
