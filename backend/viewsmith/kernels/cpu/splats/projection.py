"""Projects splats, and lists those that touch each tile.

A pair is one splat in one tile. Pairs are numbered splat by splat, and each has its own row of gradient sums, so no two
threads add to one place, and the result is the same for any number of threads.
"""

from typing import Any, NamedTuple

import numba

from viewsmith.kernels.cpu import lanes, ops
from viewsmith.kernels.cpu.compiler import bind, inlined, kernel, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import get, load_numbers, put
from viewsmith.kernels.cpu.splats import lanes as splat_lanes
from viewsmith.kernels.cpu.splats.lanes import load_rows
from viewsmith.kernels.formulas.splats import colour as splat_colour
from viewsmith.kernels.formulas.splats import projection
from viewsmith.kernels.formulas.splats.layout import (
    BLOCK,
    CAMERA_NUMBERS,
    GEOMETRY_ROWS,
    HARMONICS,
    PARAMETER_ROWS,
    PROJECTED,
)

TILE_BITS = 5
TILE = 1 << TILE_BITS
BATCH = 64  # Blocks that a thread claims at a time
# Places in a `raster` array, after the camera's numbers
FUNCTION_COUNT, _KEEP_PROBABILITY, _DROPOUT_SEED = range(CAMERA_NUMBERS, CAMERA_NUMBERS + 3)

_colour, _projection = map(bind, (splat_colour, projection))


class Intersections(NamedTuple):
    block_starts: Any  # [blocks + 1], the first pair of each block of splats
    splats: Any  # [pairs]
    tiles: Any  # [pairs]; blending turns those that showed to -1
    by_tile: Any  # [pairs], the pairs of each tile in turn
    tile_starts: Any  # [tiles + 1], into `by_tile`


@inlined
def load_camera(raster: Any) -> Any:
    return _projection.pinhole_of(load_numbers(raster, 0, CAMERA_NUMBERS))


@inlined
def load_geometry(parameters: Any, block: int) -> Any:
    return _projection.geometry_of(load_rows(parameters, block * PARAMETER_ROWS * BLOCK, GEOMETRY_ROWS))


@inlined
def prefetch_rows(blocks: Any, block: int, first: int, last: int) -> None:
    """The arithmetic for one block is too long a chain for the processor to reach the next block's loads by itself."""
    for row in range(first, last):
        lanes.prefetch(blocks, (block * blocks.shape[1] + row) * BLOCK)


@inlined
def harmonic_offset(block: int, function: int) -> int:
    return (block * PARAMETER_ROWS + HARMONICS + 3 * function) * BLOCK


@inlined
def load_harmonics(parameters: Any, block: int, count: int) -> Any:
    """Those of degrees past `count` functions are zero, and are not read."""
    three = lanes.full(0), lanes.full(0), lanes.full(0)
    nine = three + three + three
    first = load_rows(parameters, harmonic_offset(block, 1), 9) if count > 1 else nine
    second = load_rows(parameters, harmonic_offset(block, 4), 15) if count > 4 else nine + three + three
    third = load_rows(parameters, harmonic_offset(block, 9), 21) if count > 9 else nine + nine + three
    return load_rows(parameters, harmonic_offset(block, 0), 3) + first + second + third


@subroutine
def _project_block(block: int, parameters: Any, raster: Any, projected: Any, spans: Any) -> int:
    camera, geometry, count = load_camera(raster), load_geometry(parameters, block), int(get(raster, FUNCTION_COUNT))
    prefetch_rows(parameters, block + 1, 0, HARMONICS + 3 * count)
    visible, shape, depth, box = _projection.footprint(geometry, camera)
    seed = int(get(raster, _DROPOUT_SEED))
    visible &= _projection.is_kept(lanes.lane_numbers() + block * BLOCK, seed, get(raster, _KEEP_PROBABILITY))
    if not lanes.bits(visible):
        return 0
    usable, colour = _colour.seen_from(camera, geometry.position, load_harmonics(parameters, block, count))
    start, offsets, unused = block * BLOCK * PROJECTED, lanes.lane_numbers() * PROJECTED, lanes.full(0)
    lanes.store_quads(projected, start, offsets, (shape.x, shape.y, shape.p, shape.q))
    lanes.store_quads(projected, start + 4, offsets, (shape.r, shape.log2_opacity, depth, unused))
    lanes.store_quads(projected, start + 8, offsets, (colour[0], colour[1], colour[2], unused))
    first_x, last_x, first_y, last_y = box
    left, top = ops.to_int(first_x) >> TILE_BITS, ops.to_int(first_y) >> TILE_BITS
    columns = ops.where(visible & usable, (ops.to_int(last_x) >> TILE_BITS) - left + 1, 0)
    rows = ops.where(visible & usable, (ops.to_int(last_y) >> TILE_BITS) - top + 1, 0)
    lanes.store(spans, block * 3 * BLOCK, top * ((int(camera.width) + TILE - 1) >> TILE_BITS) + left)
    lanes.store(spans, (block * 3 + 1) * BLOCK, columns)
    lanes.store(spans, (block * 3 + 2) * BLOCK, columns * rows)
    pairs = 0
    for lane in range(BLOCK):
        pairs += get(spans, (block * 3 + 2) * BLOCK + lane)
    return pairs


@subroutine
def _project_blocks(parameters: Any, raster: Any, projected: Any, spans: Any, block_pairs: Any, queue: Any) -> None:
    while True:
        first = splat_lanes.claim(queue, 0) * BATCH
        if first >= len(parameters):
            return
        for block in range(first, min(first + BATCH, len(parameters))):
            put(block_pairs, block, _project_block(block, parameters, raster, projected, spans))


@parallel_kernel
def project(
    parameters: Any, raster: Any, projected: Any, spans: Any, block_pairs: Any, queue: Any, threads: int
) -> None:
    """`spans` gets each splat's first tile, tile columns and tile count, and `block_pairs` each block's total."""
    for _ in numba.prange(threads):
        _project_blocks(parameters, raster, projected, spans, block_pairs, queue)


@subroutine
def _intersect_tiles(first: int, last: int, spans: Any, tiles_across: int, pairs: Intersections, counts: Any) -> None:
    splats, tiles = pairs.splats, pairs.tiles
    pair = get(pairs.block_starts, first)
    for block in range(first, last):
        if get(pairs.block_starts, block + 1) == pair:
            continue
        waiting = lanes.bits(lanes.load(spans, (block * 3 + 2) * BLOCK) > 0)
        while waiting:
            lane = splat_lanes.lowest_bit(waiting)
            waiting &= waiting - 1
            span = block * 3 * BLOCK + lane
            tile, columns, column = get(spans, span) + 0, get(spans, span + BLOCK), 0
            end = pair + get(spans, span + 2 * BLOCK)
            while pair < end:
                put(splats, pair, block * BLOCK + lane)
                put(tiles, pair, tile + column)
                put(counts, tile + column, get(counts, tile + column) + 1)
                pair += 1
                wraps = column + 1 == columns
                tile, column = tile + wraps * tiles_across, (column + 1) * (1 - wraps)


@subroutine
def _file_pairs(first: int, last: int, pairs: Intersections, places: Any) -> None:
    tiles, by_tile = pairs.tiles, pairs.by_tile
    for pair in range(get(pairs.block_starts, first), get(pairs.block_starts, last)):
        tile = get(tiles, pair)
        put(by_tile, get(places, tile), pair)
        put(places, tile, get(places, tile) + 1)


@parallel_kernel
def intersect_tiles(
    spans: Any, tiles_across: int, pairs: Intersections, shares: Any, counts: Any, filing: bool
) -> None:
    """Each thread takes the blocks between two `shares`: first to count its pairs by tile, then for `filing` them."""
    for thread in numba.prange(len(counts)):
        if filing:
            _file_pairs(shares[thread], shares[thread + 1], pairs, counts[thread])
        else:
            _intersect_tiles(shares[thread], shares[thread + 1], spans, tiles_across, pairs, counts[thread])


@kernel
def counts_to_places(counts: Any, tile_starts: Any) -> int:
    """Returns the most pairs in any tile."""
    place = most = 0
    for tile in range(counts.shape[1]):
        tile_starts[tile] = place
        for thread in range(len(counts)):
            counts[thread, tile], place = place, place + counts[thread, tile]
        most = max(most, place - tile_starts[tile])
    tile_starts[counts.shape[1]] = place
    return most
