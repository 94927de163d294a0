"""Which splats each tile takes, and how one warp reads them.

A tile's queue is its listed splats and then all those that the list had no room for, which lie further away. So a
list that is too short costs time, and changes no result.

Each thread keeps a pixel of the tile's upper half and one of its lower half in registers. They are separate blocks,
because Triton spreads a block of two rows across the threads in ways that take four times the shuffles. The warp
fetches 32 splats at once, one to a thread, and passes them round, so it waits for memory once in 32 splats.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from viewsmith.kernels.cuda import ops
from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import count_up_to, load_numbers, load_quad
from viewsmith.kernels.cuda.splats import uniforms
from viewsmith.kernels.formulas.splats import blend, layout
from viewsmith.kernels.formulas.splats.layout import Light, Projected, Shape

_blend, _layout = map(bind, (blend, layout))

TILE, WARP = tl.constexpr(8), tl.constexpr(32)
GROUP = tl.constexpr(128)  # Splats, or pairs, to a program
_ABSENT = tl.constexpr(-100.0)  # As the log of an opacity


class Ranking(NamedTuple):
    projected: Any  # [room, PROJECTED]
    by_depth: Any  # [room]: the splats, nearest first
    spans: Any  # [3, room], in that order: the first tile, the columns and the tiles
    ends: Any  # [room]: the running count of their pairs


class Bins(NamedTuple):
    splats: Any  # [pairs]
    by_tile: Any  # [pairs]: the pairs of each tile in turn
    starts: Any  # [tiles + 1], into `by_tile`
    unlisted: Any  # [2]: the rank of the first splat that found no room, and their number


class Queue(NamedTuple):
    tile: Any
    start: Any
    listed: Any
    length: Any
    first_unlisted: Any
    room: Any
    tiles_across: Any


class Fetched(NamedTuple):
    """A splat to each lane."""

    indices: Any
    shapes: Shape
    lights: Light
    lanes: Any  # Up to the last that may show


class Fragment(NamedTuple):
    """A splat on a pixel."""

    u: Any
    v: Any
    shows: Any
    alpha: Any


class Pixels(NamedTuple):
    x: Any
    y: Any
    inside: Any


@triton.jit
def _tiles_across(integers: tl.tensor) -> tl.tensor:
    return tl.cdiv(uniforms.integer(integers, uniforms.WIDTH), TILE)


@triton.jit
def _load_projected(ranking: Ranking, splat: tl.tensor, live: tl.tensor) -> Projected:
    row = ranking.projected + splat * _layout.PROJECTED
    return Projected(*(load_quad(row, live) + load_quad(row + 4, live) + load_quad(row + 8, live)))


@triton.jit(do_not_specialize=["room", "tiles", "first", "limit"])
def intersect_tiles(
    integers: tl.tensor,
    ranking: Ranking,
    room: tl.tensor,
    tiles: tl.tensor,
    first: tl.int64,
    limit: tl.int64,
    pair_tiles: tl.tensor,
    pair_splats: tl.tensor,
    unlisted: tl.tensor,
) -> None:
    """A thread to each pair of a splat and a tile, from the `first` on, so a huge splat holds nothing up.

    Only splats whose pairs end by `limit` are listed. Spare threads, and corners of a splat's box that it does not
    reach, give the tile number `tiles`, which sorts after all real ones.
    """
    place = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    pair, total, spans = first + place, tl.load(ranking.ends + room - 1), ranking.spans
    if tl.program_id(0) == 0:
        fitting = count_up_to(ranking.ends, room, pair * 0 + limit)
        shown = count_up_to(ranking.ends, room, pair * 0 + total - 1) + 1
        tl.store(unlisted + place, tl.where(place == 0, fitting, tl.maximum(shown - fitting, 0)), place < 2)
    tile = place * 0 + tiles
    if first + tl.program_id(0) * GROUP < total:
        rank = count_up_to(ranking.ends, room, pair)
        end = tl.load(ranking.ends + rank, rank < room, 0)
        listed, across = (rank < room) & (end <= limit), _tiles_across(integers)
        splat = tl.load(ranking.by_depth + rank, listed, 0).to(tl.int32)
        columns = tl.load(spans + room + rank, listed, 1)
        nth = ops.to_int(pair - end) + tl.load(spans + 2 * room + rank, listed, 0)
        touched = tl.load(spans + rank, listed, 0) + nth // columns * across + nth % columns
        left, top = touched % across * TILE + 0.5, touched // across * TILE + 0.5
        shape = _blend.shape_of(_load_projected(ranking, splat, listed))
        tile = tl.where(listed & _blend.reaches(left, left + (TILE - 1), top, top + (TILE - 1), shape), touched, tile)
        tl.store(pair_splats + place, splat)
    tl.store(pair_tiles + place, tile)


@triton.jit
def pixels_of(integers: tl.tensor, tile: tl.tensor, half: tl.constexpr) -> Pixels:
    across, pixel = _tiles_across(integers), half * WARP + tl.arange(0, WARP)
    x, y = tile % across * TILE + pixel % TILE, tile // across * TILE + pixel // TILE
    return Pixels(
        x, y, (x < uniforms.integer(integers, uniforms.WIDTH)) & (y < uniforms.integer(integers, uniforms.HEIGHT))
    )


@triton.jit
def queue_of(integers: tl.tensor, tile: tl.tensor, bins: Bins, room: tl.tensor) -> Queue:
    start, end = load_numbers(bins.starts + tile, 2)
    first_unlisted, unlisted = load_numbers(bins.unlisted, 2)
    return Queue(tile, start, end - start, end - start + unlisted, first_unlisted, room, _tiles_across(integers))


@triton.jit
def fetch(ranking: Ranking, bins: Bins, queue: Queue, first: tl.tensor) -> Fetched:
    """The splats from place `first` on."""
    place, across, spans = first + tl.arange(0, WARP), queue.tiles_across, ranking.spans
    real = place < queue.listed
    index = tl.load(bins.splats + tl.load(bins.by_tile + queue.start + place, real, 0), real, 0)
    if tl.minimum(first + WARP, queue.length) > queue.listed:
        rank, unlisted = place - queue.listed + queue.first_unlisted, ~real & (place < queue.length)
        past, columns = queue.tile - tl.load(spans + rank, unlisted, 0), tl.load(spans + queue.room + rank, unlisted, 0)
        tiles = tl.load(spans + 2 * queue.room + rank, unlisted, 0)
        touches = (past >= 0) & (past % across < columns) & (past // across * columns < tiles)
        index, real = index + tl.load(ranking.by_depth + rank, touches, 0).to(tl.int32), real | touches
    splats = _load_projected(ranking, index, real)
    shapes = Shape(splats.x, splats.y, splats.p, splats.q, splats.r, tl.where(real, splats.log2_opacity, _ABSENT))
    return Fetched(index, shapes, _blend.light_of(splats), tl.max(tl.where(real, tl.arange(1, WARP + 1), 0)))


@triton.jit
def from_lane(values: tl.tensor, lane: tl.tensor) -> tl.tensor:
    return tl.gather(values, tl.zeros((WARP,), tl.int32) + lane, 0)


@triton.jit
def _each_from_lane(fetched: tl.tuple, lane: tl.tensor) -> tl.tuple:
    numbers = (from_lane(fetched[0], lane),)
    for number in tl.static_range(1, len(fetched)):
        numbers += (from_lane(fetched[number], lane),)  # type: ignore[assignment]
    return numbers


@triton.jit
def shape_in(fetched: Fetched, lane: tl.tensor) -> Shape:
    return Shape(*_each_from_lane(fetched.shapes, lane))


@triton.jit
def light_in(fetched: Fetched, lane: tl.tensor) -> Light:
    return Light(*_each_from_lane(fetched.lights, lane))


@triton.jit
def fragment(shape: Shape, pixels: Pixels, is_open: tl.tensor) -> Fragment:
    u, v = _blend.whitened(pixels.x + 0.5, pixels.y + 0.5, shape)
    power = _blend.exponent(u, v, shape)
    shows, alpha = _blend.alpha(power, tl.exp2(power), is_open)
    return Fragment(u, v, shows, alpha)
