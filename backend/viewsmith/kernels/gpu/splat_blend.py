"""One warp blends one tile and, when learning, goes on to its loss and gradients.

Each thread keeps a pixel of the tile's upper half and one of its lower half in registers. They are separate blocks,
because Triton spreads a block of two rows across the threads in ways that take four times the shuffles. The warp
fetches 32 splats at once, one to a thread, and passes them round, so it waits for memory once in 32 splats.

A tile's queue is its listed splats and then all those that the list had no room for, which lie further away. So a
list that is too short costs time, and changes no result.
"""

import triton
import triton.language as tl

from viewsmith.kernels.formulas import splat_blend, splat_layout
from viewsmith.kernels.gpu import splat_dials as dials
from viewsmith.kernels.gpu.compiler import bind
from viewsmith.kernels.gpu.lanes import any_lane, load_numbers, load_quad, store_quad
from viewsmith.kernels.gpu.splat_parameters import TILE

_blend, _layout = map(bind, (splat_blend, splat_layout))

_WARP = tl.constexpr(32)
_UNROLLED = tl.constexpr(4)  # Splats whose arithmetic can overlap
_ABSENT = tl.constexpr(-100.0)  # As the log of an opacity


@triton.jit
def _pixels(integers: tl.tensor, half: tl.constexpr) -> tl.tuple:
    """Columns, rows, and which lie in the image."""
    width, height = dials.integer(integers, dials.WIDTH), dials.integer(integers, dials.HEIGHT)
    across, pixel = tl.cdiv(width, TILE), half * _WARP + tl.arange(0, _WARP)
    x, y = tl.program_id(0) % across * TILE + pixel % TILE, tl.program_id(0) // across * TILE + pixel // TILE
    return x, y, (x < width) & (y < height)


@triton.jit
def _queue(integers: tl.tensor, bins: tl.tuple, room: tl.tensor) -> tl.tuple:
    """Where the tile's list starts, its length, the queue's, the first unlisted rank, `room`, and the tiles across."""
    start, end = load_numbers(bins[3] + tl.program_id(0), 2)
    first_unlisted, unlisted = load_numbers(bins[6], 2)
    across = tl.cdiv(dials.integer(integers, dials.WIDTH), TILE)
    return start, end - start, end - start + unlisted, first_unlisted, room, across


@triton.jit
def _fetch(bins: tl.tuple, queue: tl.tuple, first: tl.tensor) -> tl.tuple:
    """The splats from place `first` on: their indices, their numbers, and the count up to the last that may show."""
    projected, pair_splats, by_tile, _, by_depth, spans, _ = bins
    start, listed, length, first_unlisted, room, across = queue
    place = first + tl.arange(0, _WARP)
    real = place < listed
    index = tl.load(pair_splats + tl.load(by_tile + start + place, real, 0), real, 0)
    if tl.minimum(first + _WARP, length) > listed:
        rank, unlisted = place - listed + first_unlisted, ~real & (place < length)
        past, columns = tl.program_id(0) - tl.load(spans + rank, unlisted, 0), tl.load(spans + room + rank, unlisted, 0)
        tiles = tl.load(spans + 2 * room + rank, unlisted, 0)
        touches = (past >= 0) & (past % across < columns) & (past // across * columns < tiles)
        index, real = index + tl.load(by_depth + rank, touches, 0).to(tl.int32), real | touches
    row = projected + index * _layout.PROJECTED
    r, log2_opacity, depth, _ = load_quad(row + 4, real)
    numbers = load_quad(row, real) + (r, tl.where(real, log2_opacity, _ABSENT)) + load_quad(row + 8, real)[0:3]  # noqa: RUF005
    return index, numbers + (depth,), tl.max(tl.where(real, tl.arange(1, _WARP + 1), 0))  # noqa: RUF005


@triton.jit
def _from_lane(values: tl.tensor, lane: tl.tensor) -> tl.tensor:
    return tl.gather(values, tl.zeros((_WARP,), tl.int32) + lane, 0)


@triton.jit
def _splat(fetched: tl.tuple, lane: tl.tensor) -> tl.tuple:
    """One lane's splat, in all lanes: six numbers of shape, then its light."""
    splat = (_from_lane(fetched[0], lane),)
    for number in tl.static_range(1, len(fetched)):
        splat += (_from_lane(fetched[number], lane),)  # type: ignore[assignment]
    return splat


@triton.jit
def _stroke(splat: tl.tuple, pixels: tl.tuple, is_open: tl.tensor) -> tl.tuple:
    """The whitened offsets, where the splat shows, and its alpha."""
    u, v = _blend.whitened(pixels[0] + 0.5, pixels[1] + 0.5, splat[0], splat[1], splat[2], splat[3], splat[4])
    power = _blend.exponent(u, v, splat[5])
    shows, alpha = _blend.alpha(power, tl.exp2(power), is_open)
    return u, v, shows, alpha


@triton.jit
def _blank(pixels: tl.tuple) -> tl.tuple:
    """A canvas: light, transmittance, and the place in the queue after the last splat that showed."""
    nil = tl.zeros((_WARP,), tl.float32)
    return (nil, nil, nil, nil), nil + 1.0, pixels[0] * 0


@triton.jit
def _is_open(canvas: tl.tuple, pixels: tl.tuple, cutoff: tl.tensor) -> tl.tensor:
    return pixels[2] & (canvas[1] > cutoff)


@triton.jit
def _add(canvas: tl.tuple, pixels: tl.tuple, splat: tl.tuple, place: tl.tensor, cutoff: tl.tensor) -> tl.tuple:
    _, _, shows, alpha = _stroke(splat, pixels, _is_open(canvas, pixels, cutoff))
    light, transmittance = _blend.add(canvas[0], canvas[1], alpha, splat[6:10])
    return light, transmittance, tl.where(shows, place + 1, canvas[2])


@triton.jit
def _paint(bins: tl.tuple, queue: tl.tuple, upper: tl.tuple, lower: tl.tuple, cutoff: tl.tensor) -> tl.tuple:
    """The canvases of both halves."""
    above, below, first, going = _blank(upper), _blank(lower), tl.cast(0, tl.int32), any_lane(upper[2])
    while going & (first < queue[2]):
        fetched, count = _fetch(bins, queue, first)[1:]
        lane = tl.cast(0, tl.int32)
        while going & (lane < count):
            for _ in tl.static_range(_UNROLLED):
                splat = _splat(fetched, lane)
                above = _add(above, upper, splat, first + lane, cutoff)
                below = _add(below, lower, splat, first + lane, cutoff)
                lane += 1
            going = any_lane(_is_open(above, upper, cutoff) | _is_open(below, lower, cutoff))
        first += _WARP
    return above, below


@triton.jit
def _develop(canvas: tl.tuple, pixels: tl.tuple, width: tl.tensor, rgba: tl.tensor, depth: tl.tensor) -> None:
    x, y, inside = pixels
    colour, mean_depth = _blend.pixel(canvas[0], canvas[1])
    store_quad(rgba + (y * width + x) * 4, colour, inside)
    tl.store(depth + y * width + x, mean_depth, inside)


@triton.jit(do_not_specialize=["room"])
def render(
    integers: tl.tensor, reals: tl.tensor, bins: tl.tuple, room: tl.tensor, rgba: tl.tensor, depth: tl.tensor
) -> None:
    upper, lower, width = _pixels(integers, 0), _pixels(integers, 1), tl.load(integers + dials.WIDTH)
    above, below = _paint(bins, _queue(integers, bins, room), upper, lower, tl.load(reals + dials.CUTOFF))
    _develop(above, upper, width, rgba, depth)
    _develop(below, lower, width, rgba, depth)


@triton.jit
def _target(integers: tl.tensor, pixels: tl.tuple) -> tl.tuple:
    """Premultiplied RGBA, depth and validity, each over a pixel's `shrink`² samples."""
    rgba, masks = dials.array(integers, dials.RGBA, tl.int32), dials.array(integers, dials.VALID, tl.uint8)
    depths, mask_address = dials.array(integers, dials.DEPTH, tl.float32), tl.load(integers + dials.VALID)
    stride, shrink = dials.integer(integers, dials.STRIDE), dials.integer(integers, dials.SHRINK)
    x, y, valid = pixels
    nil, share, sample = tl.zeros((_WARP,), tl.float32), 1.0 / (shrink * shrink), shrink * 0
    target, depth, known = (nil, nil, nil, nil), nil, tl.where(valid, tl.load(integers + dials.DEPTH), 0) != 0
    while sample < shrink * shrink:
        offset = (y * shrink + sample // shrink) * stride + x * shrink + sample % shrink
        target = _blend.add_sample(target, tl.load(rgba + offset, valid, 0), share)
        sampled = tl.load(depths + offset, known, 0.0)
        depth, known = depth + sampled * share, sampled > 0.0
        valid &= tl.load(masks + offset, tl.where(valid, mask_address, 0) != 0, 1) > 0
        sample += 1
    return target, tl.where(known, depth, 0.0), valid


@triton.jit
def _judge(integers: tl.tensor, reals: tl.tensor, canvas: tl.tuple, pixels: tl.tuple) -> tl.tuple:
    """The gradient of the light; that of the transmittance, with the transmittance; and the parts of the totals."""
    target, depth, valid = _target(integers, pixels)
    settings = load_numbers(reals + dials.LOSS, dials.LOSS_COUNT)
    by_light, behind, parts = _blend.loss(canvas[0], canvas[1], target, depth, valid, settings)
    return by_light, (behind, canvas[1]), parts


@triton.jit
def _remove(
    left: tl.tuple, by_light: tl.tuple, pixels: tl.tuple, splat: tl.tuple, is_open: tl.tensor, sums: tl.tuple
) -> tl.tuple:
    u, v, _, alpha = _stroke(splat, pixels, is_open)
    behind, transmittance, weight, pull = _blend.remove(by_light, left[0], left[1], alpha, splat[6:10])
    return (behind, transmittance), _blend.gather(sums, u, v, weight, pull, by_light)


@triton.jit
def _fold(values: tl.tuple, width: tl.constexpr) -> tl.tuple:
    """Half as many values: of each two, lanes that are `width` apart sum one each."""
    lane, folded = tl.arange(0, _WARP), ()
    upper = (lane & width) != 0
    for index in tl.static_range(0, len(values), 2):
        low, high = values[index], values[index + (index + 1 < len(values))]
        theirs = tl.gather(tl.where(upper, low, high), lane ^ width, 0)
        folded += (tl.where(upper, high, low) + theirs,)  # type: ignore[assignment]
    return folded


@triton.jit
def _sum_each(terms: tl.tuple) -> tl.tensor:
    """Lane i gets the sum over all lanes of term i. Twelve terms take 13 shuffles, and not 60."""
    return _fold(_fold(_fold(_fold(_fold(terms, 1), 2), 4), 8), 16)[0]


@triton.jit(do_not_specialize=["room"])
def learn(
    integers: tl.tensor, reals: tl.tensor, bins: tl.tuple, room: tl.tensor, splat_sums: tl.tensor, totals: tl.tensor
) -> None:
    upper, lower = _pixels(integers, 0), _pixels(integers, 1)
    queue, slots = _queue(integers, bins, room), tl.arange(0, _WARP)
    above, below = _paint(bins, queue, upper, lower, tl.load(reals + dials.CUTOFF))
    by_above, left_above, parts_above = _judge(integers, reals, above, upper)
    by_below, left_below, parts_below = _judge(integers, reals, below, lower)
    tl.store(totals + tl.program_id(0) * 4 + slots, _sum_each(parts_above) + _sum_each(parts_below), slots < 4)

    end, nil = tl.max(tl.maximum(above[2], below[2])), tl.zeros((_WARP,), tl.float32)
    first = tl.cdiv(end, _WARP) * _WARP
    while first > 0:
        first -= _WARP
        indices, fetched, count = _fetch(bins, queue, first)
        lane = tl.cdiv(tl.minimum(count, end - first), _UNROLLED) * _UNROLLED
        while lane > 0:
            added = ()
            for _ in tl.static_range(_UNROLLED):
                lane -= 1
                splat, sums = _splat(fetched, lane), (nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil)
                left_above, sums = _remove(left_above, by_above, upper, splat, first + lane < above[2], sums)
                left_below, sums = _remove(left_below, by_below, lower, splat, first + lane < below[2], sums)
                added += ((_from_lane(indices, lane), _sum_each(sums)),)  # type: ignore[assignment]
            # Each atomic addition is a branch, across which nothing overlaps, so they come last.
            for turn in tl.static_range(_UNROLLED):
                index, total = added[turn]  # type: ignore[var-annotated]
                wanted = (slots < _layout.SUMS) & (total != 0.0)
                tl.atomic_add(splat_sums + index * _layout.SUMS_STRIDE + slots, total, wanted, sem="relaxed")
