"""One warp blends one tile, front to back, and then writes its pixels or finds their loss."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import any_lane, load_quad, store_quad, sum_each
from viewsmith.kernels.cuda.splats import uniforms
from viewsmith.kernels.cuda.splats.tiles import (
    WARP,
    Bins,
    Fetched,
    Pixels,
    Queue,
    Ranking,
    fetch,
    fragment,
    light_in,
    pixels_of,
    queue_of,
    shape_in,
)
from viewsmith.kernels.formulas import pixels as pixel_formulas
from viewsmith.kernels.formulas.pixels import Rgba
from viewsmith.kernels.formulas.splats import blend
from viewsmith.kernels.formulas.splats.layout import Light

_blend, _pixels = map(bind, (blend, pixel_formulas))

SEGMENT = tl.constexpr(64)  # Places in a queue between checkpoints
_UNROLLED = tl.constexpr(4)  # Splats whose arithmetic can overlap


class Canvas(NamedTuple):
    accumulated: Light
    transmittance: Any
    end: Any  # The place in the queue after the last splat that showed


class Checkpoints(NamedTuple):
    """What lets a warp go back through one segment of a queue without the others, so that no tile holds a step up."""

    segments: Any  # [slots, 2], zeroed: the tile, and the place where the segment ends
    lights: Any  # [slots, 64, 4], as they were at that place
    transmittances: Any  # [slots, 64]
    d_accumulated: Any  # [tiles, 64, 4]
    linearised_losses: Any  # [tiles, 64]
    ends: Any  # [tiles, 64]


@triton.jit
def first_slot(queue: Queue) -> tl.tensor:
    """A tile has a slot for each segment of its list, and at least one. The last also serves the unlisted splats."""
    return queue.start // SEGMENT + queue.tile


@triton.jit
def pixel_index(row: tl.tensor, half: tl.constexpr) -> tl.tensor:
    return (2 * row.to(tl.int64) + half) * WARP + tl.arange(0, WARP)


@triton.jit
def _is_open(canvas: Canvas, pixels: Pixels, cutoff: tl.tensor) -> tl.tensor:
    return pixels.inside & (canvas.transmittance > cutoff)


@triton.jit
def _add(canvas: Canvas, pixels: Pixels, splat: tl.tuple, place: tl.tensor, cutoff: tl.tensor) -> Canvas:
    shape, light = splat
    shown = fragment(shape, pixels, _is_open(canvas, pixels, cutoff))
    accumulated, transmittance = _blend.add(canvas.accumulated, canvas.transmittance, shown.alpha, light)
    return Canvas(accumulated, transmittance, tl.where(shown.shows, place + 1, canvas.end))


@triton.jit
def _add_fetched(canvases: tl.tuple, halves: tl.tuple, fetched: Fetched, first: tl.tensor, cutoff: tl.tensor) -> tuple:
    """Both halves' canvases after up to 32 more splats, and whether any pixel is still open."""
    above, below = canvases
    upper, lower = halves
    lane = tl.cast(0, tl.int32)
    going = lane == 0
    while going & (lane < fetched.lanes):
        for _ in tl.static_range(_UNROLLED):
            splat = shape_in(fetched, lane), light_in(fetched, lane)
            above = _add(above, upper, splat, first + lane, cutoff)
            below = _add(below, lower, splat, first + lane, cutoff)
            lane += 1
        going = any_lane(_is_open(above, upper, cutoff) | _is_open(below, lower, cutoff))
    return above, below, going


@triton.jit
def _resumed(pixels: Pixels, at: tl.tensor, rgba: tl.tensor, depth: tl.tensor, resumes: tl.tensor) -> Canvas:
    stored = tl.where(pixels.inside, resumes, 0) != 0
    red, green, blue, transmittance = load_quad(rgba + at * 4, stored)
    accumulated = Light(red, green, blue, tl.load(depth + at, stored, 0.0))
    return Canvas(accumulated, tl.where(stored, transmittance, 1.0), pixels.x * 0)


@triton.jit
def _write(canvas: Canvas, pixels: Pixels, at: tl.tensor, rgba: tl.tensor, depth: tl.tensor, ends: tl.tensor) -> None:
    red, green, blue, mean_depth = canvas.accumulated
    colour = Rgba(red, green, blue, canvas.transmittance)
    if ends != 0:
        colour, mean_depth = _blend.pixel(canvas.accumulated, canvas.transmittance)
    store_quad(rgba + at * 4, colour, pixels.inside)
    tl.store(depth + at, mean_depth, pixels.inside)


@triton.jit(do_not_specialize=["room", "resumes", "ends"])
def render(
    integers: tl.tensor,
    reals: tl.tensor,
    ranking: Ranking,
    room: tl.tensor,
    bins: Bins,
    rgba: tl.tensor,
    depth: tl.tensor,
    resumes: tl.tensor,
    ends: tl.tensor,
) -> None:
    """One slice of a frame's pairs. Between slices, `rgba` and `depth` hold the canvas."""
    tile, cutoff, width = tl.program_id(0), tl.load(reals + uniforms.CUTOFF), tl.load(integers + uniforms.WIDTH)
    upper, lower = pixels_of(integers, tile, 0), pixels_of(integers, tile, 1)
    upper_at, lower_at = upper.y * width + upper.x, lower.y * width + lower.x
    above, below = _resumed(upper, upper_at, rgba, depth, resumes), _resumed(lower, lower_at, rgba, depth, resumes)
    queue, first = queue_of(integers, tile, bins, room), tl.cast(0, tl.int32)
    going = any_lane(_is_open(above, upper, cutoff) | _is_open(below, lower, cutoff))
    while going & (first < queue.length):
        fetched = fetch(ranking, bins, queue, first)
        above, below, going = _add_fetched((above, below), (upper, lower), fetched, first, cutoff)
        first += WARP
    _write(above, upper, upper_at, rgba, depth, ends)
    _write(below, lower, lower_at, rgba, depth, ends)


@triton.jit
def _target(integers: tl.tensor, pixels: Pixels) -> tl.tuple:
    """Premultiplied RGBA, depth and validity, each over a pixel's `downscale`² samples."""
    rgba, masks = uniforms.array(integers, uniforms.RGBA, tl.int32), uniforms.array(integers, uniforms.VALID, tl.uint8)
    depths, mask_address = uniforms.array(integers, uniforms.DEPTH, tl.float32), tl.load(integers + uniforms.VALID)
    stride, downscale = uniforms.integer(integers, uniforms.STRIDE), uniforms.integer(integers, uniforms.DOWNSCALE)
    x, y, valid = pixels
    nil, share, sample = tl.zeros((WARP,), tl.float32), 1.0 / (downscale * downscale), downscale * 0
    target, depth, known = Rgba(nil, nil, nil, nil), nil, tl.where(valid, tl.load(integers + uniforms.DEPTH), 0) != 0
    while sample < downscale * downscale:
        offset = (y * downscale + sample // downscale) * stride + x * downscale + sample % downscale
        target = _pixels.add_sample(target, tl.load(rgba + offset, pixels.inside, 0), share)
        sampled = tl.load(depths + offset, known, 0.0)
        depth, known = depth + sampled * share, sampled > 0.0
        valid &= tl.load(masks + offset, tl.where(valid, mask_address, 0) != 0, 1) > 0
        sample += 1
    return target, tl.where(known, depth, 0.0), valid


@triton.jit
def _store_loss(
    integers: tl.tensor, reals: tl.tensor, checkpoints: Checkpoints, canvas: Canvas, pixels: Pixels, at: tl.tensor
) -> tl.tensor:
    """Returns the sums of the totals' parts, one to a lane."""
    target, depth, valid = _target(integers, pixels)
    weights = uniforms.loss_weights(reals)
    d_accumulated, behind, parts = _blend.loss_backward(
        canvas.accumulated, canvas.transmittance, target, depth, valid, weights
    )
    linearised = _blend.linearised_loss(d_accumulated, behind, canvas.accumulated, canvas.transmittance)
    store_quad(checkpoints.d_accumulated + at * 4, d_accumulated, canvas.end > 0)
    tl.store(checkpoints.linearised_losses + at, linearised, canvas.end > 0)
    tl.store(checkpoints.ends + at, canvas.end)
    return sum_each(parts)


@triton.jit
def _store_checkpoint(checkpoints: Checkpoints, slot: tl.tensor, end: tl.tensor, canvases: tl.tuple) -> None:
    tl.store(checkpoints.segments + 2 * slot, tl.program_id(0))
    tl.store(checkpoints.segments + 2 * slot + 1, end)
    for half in tl.static_range(2):
        at, canvas = pixel_index(slot, half), canvases[half]
        store_quad(checkpoints.lights + at * 4, canvas.accumulated, at >= 0)
        tl.store(checkpoints.transmittances + at, canvas.transmittance)


@triton.jit(do_not_specialize=["room", "most_unlisted"])
def forward(
    integers: tl.tensor,
    reals: tl.tensor,
    ranking: Ranking,
    room: tl.tensor,
    bins: Bins,
    most_unlisted: tl.tensor,
    checkpoints: Checkpoints,
    totals: tl.tensor,
) -> None:
    """With more splats unlisted than `most_unlisted`, the step is left out: nothing moves, and its totals are 0."""
    tile, cutoff, nil = tl.program_id(0), tl.load(reals + uniforms.CUTOFF), tl.zeros((WARP,), tl.float32)
    upper, lower = pixels_of(integers, tile, 0), pixels_of(integers, tile, 1)
    above = Canvas(Light(nil, nil, nil, nil), nil + 1.0, upper.x * 0)
    below, queue = above, queue_of(integers, tile, bins, room)
    if queue.length - queue.listed > most_unlisted:
        tl.store(totals + tile * 4 + tl.arange(0, WARP), nil, tl.arange(0, WARP) < 4)
        return
    first, slot, going = tl.cast(0, tl.int32), first_slot(queue), any_lane(upper.inside)
    while going & (first < queue.length):
        fetched = fetch(ranking, bins, queue, first)
        above, below, going = _add_fetched((above, below), (upper, lower), fetched, first, cutoff)
        first += WARP
        if going & (first % SEGMENT == 0) & (first < queue.listed):
            _store_checkpoint(checkpoints, slot, first, (above, below))
            slot += 1
    if first > 0:
        _store_checkpoint(checkpoints, slot, first, (above, below))
    sums = _store_loss(integers, reals, checkpoints, above, upper, pixel_index(tile, 0))
    sums += _store_loss(integers, reals, checkpoints, below, lower, pixel_index(tile, 1))
    tl.store(totals + tile * 4 + tl.arange(0, WARP), sums, tl.arange(0, WARP) < 4)
