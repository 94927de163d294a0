"""Blends one tile at a time and, when learning, goes on to its loss and gradients while it is still in the cache.

A tile is 8x8 patches, and a patch is 4x4 pixels: one `Lanes`. A fragment is one splat on one patch. They are listed a
few dozen splats at a time and then blended in one flat loop, which leaves the processor no branch to mispredict.
"""

from typing import Any, NamedTuple

import numba

from viewsmith.kernels.cpu import lanes, ops
from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import get, load_numbers, pick, put
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.cpu.splats import lanes as splat_lanes
from viewsmith.kernels.cpu.splats import order
from viewsmith.kernels.cpu.splats.lanes import load_rows, store_rows
from viewsmith.kernels.cpu.splats.order import LOWER_PATCHES, OFFSETS, ORDER, UPPER_PATCHES
from viewsmith.kernels.cpu.splats.projection import TILE, Intersections
from viewsmith.kernels.formulas import pixels
from viewsmith.kernels.formulas.pixels import Rgba
from viewsmith.kernels.formulas.splats import blend as splat_blend
from viewsmith.kernels.formulas.splats.layout import LOSS_NUMBERS, PROJECTED, SUMS_STRIDE, Light, LossWeights, Projected

PATCHES = 64
# A thread's canvas holds each patch's light and transmittance, then what lies behind each, then pixel coordinates.
_PATCH = 5 * LANES
_BEHIND = PATCHES * _PATCH
_COLUMNS = _BEHIND + PATCHES * LANES
_ROWS = _COLUMNS + 8 * LANES
CANVAS = _ROWS + 8 * LANES
_LISTED = 192  # Fragments are blended once this many are listed.
FRAGMENT_MARGIN = _LISTED + 2 * PATCHES
FRAGMENT_COUNT = 4  # Among a tile's totals, after the loss's four. It measures the work done.
OUT_OF_ROOM = 1  # In the `queue`, after the next tile's number

_blend, _pixel_formulas = map(bind, (splat_blend, pixels))


class Size(NamedTuple):
    width: int
    height: int


class Scratch(NamedTuple):
    """Each array has a first axis of threads."""

    canvas: Any
    entries: Any
    buckets: Any
    listed: Any  # Fragments about to be blended, as entry * PATCHES + patch
    fragments: Any  # Those that showed, for the way back
    alphas: Any  # [fragments, LANES]


class TrainBuffers(NamedTuple):
    rgba: Any  # [height, width], a pixel to an int32
    valid: Any  # The same shape, or empty
    depth: Any  # The same shape, or empty
    loss: Any  # `LossWeights`, and then the downscale
    pair_sums: Any  # [pairs, SUMS_STRIDE]
    tile_totals: Any  # [tiles, LANES]


@inlined
def _pixels(patch: int, left: int, top: int) -> Any:
    lane = lanes.lane_numbers()
    return (lane & 3) + (left + (patch & 7) * 4), (lane >> 2) + (top + (patch >> 3) * 4)


@subroutine
def _clear(canvas: Any, left: int, top: int, width: int, height: int) -> int:
    """Returns a bit for each patch that lies in the image."""
    nil, inside = lanes.full(0), 0
    for patch in range(PATCHES):
        store_rows(canvas, patch * _PATCH, (nil, nil, nil, nil, lanes.full(1)))
        inside |= ((left + (patch & 7) * 4 < width) & (top + (patch >> 3) * 4 < height)) << patch
    for diagonal in range(8):
        x, y = _pixels(diagonal * 9, left, top)
        lanes.store(canvas, _COLUMNS + diagonal * LANES, x + 0.5)
        lanes.store(canvas, _ROWS + diagonal * LANES, y + 0.5)
    return inside


@inlined
def _load_splat(projected: Any, offset: int) -> Any:
    splat = Projected(*load_numbers(projected, offset, PROJECTED))
    return _blend.shape_of(splat), _blend.light_of(splat)


@inlined
def _load_patch(canvas: Any, patch: int) -> Any:
    """Its light, or after the loss the gradient of that; and its transmittance."""
    red, green, blue, depth, transmittance = load_rows(canvas, patch * _PATCH, 5)
    return Light(red, green, blue, depth), transmittance


@inlined
def _whitened(canvas: Any, patch: int, shape: Any) -> Any:
    x, y = lanes.load(canvas, _COLUMNS + (patch & 7) * LANES), lanes.load(canvas, _ROWS + (patch >> 3) * LANES)
    return _blend.whitened(x, y, shape)


@subroutine
def _forward(projected: Any, count: int, open_patches: int, cutoff: Any, scratch: Scratch, recording: bool) -> int:
    """Front to back. Returns how many fragments it recorded, or -1 if there is no room for them."""
    canvas, entries, _, listed, fragments, alphas = scratch
    stride, position, recorded = entries.shape[1], 0, 0
    while position < count and open_patches:
        waiting = 0
        while position < count and waiting < _LISTED:
            entry = get(entries, ORDER * stride + position)
            position += 1
            upper, lower = get(entries, UPPER_PATCHES * stride + entry), get(entries, LOWER_PATCHES * stride + entry)
            patches = (upper & 0xFFFFFFFF | lower << 32) & open_patches
            end = waiting + splat_lanes.bit_count(patches)
            while True:  # Writing past the end is cheaper than a branch for each fragment.
                for spare in range(8):
                    put(listed, waiting + spare, entry * PATCHES + splat_lanes.lowest_bit(patches))
                    patches &= patches - 1
                waiting += 8
                if not patches:
                    break
            waiting = end
        if recorded + waiting >= len(fragments):
            return -1
        for index in range(waiting):
            fragment = get(listed, index)
            patch = fragment & PATCHES - 1
            shape, light = _load_splat(projected, get(entries, OFFSETS * stride + (fragment >> 6)))
            u, v = _whitened(canvas, patch, shape)
            power, (accumulated, transmittance) = _blend.exponent(u, v, shape), _load_patch(canvas, patch)
            shows, alpha = _blend.alpha(power, splat_lanes.exp2(power), transmittance > cutoff)
            (red, green, blue, depth), transmittance = _blend.add(accumulated, transmittance, alpha, light)
            store_rows(canvas, patch * _PATCH, (red, green, blue, depth, transmittance))
            open_patches &= ~((lanes.bits(transmittance > cutoff) == 0) << patch)
            if recording:
                lanes.store(alphas, recorded * LANES, alpha)
                put(fragments, recorded, fragment)
                recorded += lanes.bits(shows) != 0
    return recorded


@subroutine
def _write_pixels(canvas: Any, left: int, top: int, width: int, height: int, rgba: Any, depth: Any) -> None:
    """The images have one pixel to spare, which takes whatever lies outside them."""
    for patch in range(PATCHES):
        x, y = _pixels(patch, left, top)
        offsets = ops.where((x < width) & (y < height), y * width + x, width * height)
        colour, mean_depth = _blend.pixel(*_load_patch(canvas, patch))
        lanes.store_quads(rgba, 0, offsets * 4, (colour.red, colour.green, colour.blue, colour.alpha))
        lanes.place(depth, 0, offsets, mean_depth)


@subroutine
def _loss_backward(canvas: Any, tile: int, left: int, top: int, width: int, height: int, buffers: TrainBuffers) -> None:
    """Replace the canvas's light by the loss's gradient."""
    rgba, masks, depths, loss, _, tile_totals = buffers
    stride, downscale = rgba.shape[1], int(loss[LOSS_NUMBERS])
    nil, share = lanes.full(0), ops.to_float(1 / downscale**2)
    totals, weights = (nil, nil, nil, nil), LossWeights(*load_numbers(loss, 0, LOSS_NUMBERS))
    for patch in range(PATCHES):
        x, y = _pixels(patch, left, top)
        valid = (x < width) & (y < height)
        offsets = ops.where(valid, (y * stride + x) * downscale, 0)
        target, depth, known = Rgba(nil, nil, nil, nil), nil, valid
        for row in range(0, downscale * stride, stride):
            for sample in range(row, row + downscale):
                target = _pixel_formulas.add_sample(target, pick(rgba, sample, offsets), share)
                if masks.size:
                    valid &= pick(masks, sample, offsets) > 0
                if depths.size:
                    sampled = pick(depths, sample, offsets)
                    depth, known = depth + sampled * share, known & (sampled > 0.0)
        accumulated, transmittance = _load_patch(canvas, patch)
        depth = ops.where(known, depth, 0.0)
        d_accumulated, behind, parts = _blend.loss_backward(accumulated, transmittance, target, depth, valid, weights)
        store_rows(canvas, patch * _PATCH, d_accumulated)
        lanes.store(canvas, _BEHIND + patch * LANES, behind)
        totals = totals[0] + parts[0], totals[1] + parts[1], totals[2] + parts[2], totals[3] + parts[3]
    lanes.store(tile_totals, tile * LANES, splat_lanes.totals(totals))


@subroutine
def _backward(
    projected: Any, pairs: Intersections, start: int, recorded: int, scratch: Scratch, pair_sums: Any
) -> None:
    """Back to front, summing each splat's gradients over the tile."""
    canvas, entries, _, _, fragments, alphas = scratch
    by_tile, tiles, nil = pairs.by_tile, pairs.tiles, lanes.full(0)
    index = recorded - 1
    while index >= 0:
        fragment = get(fragments, index)
        entry = fragment >> 6
        shape, light = _load_splat(projected, get(entries, OFFSETS * entries.shape[1] + entry))
        sums = _blend.no_sums(nil)
        lanes.prefetch(pair_sums, get(by_tile, start + (get(fragments, max(index - 32, 0)) >> 6)) * SUMS_STRIDE)
        while True:
            patch = fragment & PATCHES - 1
            (d_accumulated, transmittance), behind = (
                _load_patch(canvas, patch),
                lanes.load(canvas, _BEHIND + patch * LANES),
            )
            behind, transmittance, weight, d_log_alpha = _blend.remove(
                d_accumulated, behind, transmittance, lanes.load(alphas, index * LANES), light
            )
            lanes.store(canvas, patch * _PATCH + 4 * LANES, transmittance)
            lanes.store(canvas, _BEHIND + patch * LANES, behind)
            u, v = _whitened(canvas, patch, shape)
            sums = _blend.add_to_sums(sums, u, v, weight, d_log_alpha, d_accumulated)
            index -= 1
            if index < 0:
                break
            fragment = get(fragments, index)
            if fragment >> 6 != entry:
                break
        pair = get(by_tile, start + entry)
        lanes.store(pair_sums, pair * SUMS_STRIDE, splat_lanes.totals(sums))
        put(tiles, pair, -1)


@subroutine
def _blend_tiles(
    thread: int,
    projected: Any,
    pairs: Intersections,
    size: Any,
    cutoff: Any,
    all_scratch: Scratch,
    buffers: TrainBuffers,
    rgba: Any,
    depth: Any,
    queue: Any,
) -> None:
    canvas, entries, buckets, listed, fragments, alphas = all_scratch
    scratch = Scratch(
        canvas[thread], entries[thread], buckets[thread], listed[thread], fragments[thread], alphas[thread]
    )
    width, height, learning = size.width, size.height, rgba.size == 0
    across = (width + TILE - 1) // TILE
    while True:
        tile = splat_lanes.claim(queue, 0)
        if tile >= len(pairs.tile_starts) - 1:
            return
        left, top = tile % across * TILE, tile // across * TILE
        start = pairs.tile_starts[tile]
        count, recorded = pairs.tile_starts[tile + 1] - start, 0
        inside = _clear(scratch.canvas, left, top, width, height)
        if count:
            order.describe(projected, pairs.splats, pairs.by_tile, start, count, left, top, scratch.entries)
            order.sort_by_depth(scratch.entries, count, scratch.buckets)
            recorded = _forward(projected, count, inside, cutoff, scratch, learning)
        if recorded < 0:
            queue[OUT_OF_ROOM] = 1
        elif learning:
            _loss_backward(scratch.canvas, tile, left, top, width, height, buffers)
            put(buffers.tile_totals, tile * LANES + FRAGMENT_COUNT, recorded)
            _backward(projected, pairs, start, recorded, scratch, buffers.pair_sums)
        else:
            _write_pixels(scratch.canvas, left, top, width, height, rgba, depth)


@parallel_kernel
def blend(
    projected: Any,
    pairs: Intersections,
    size: Any,
    cutoff: Any,
    scratch: Scratch,
    buffers: TrainBuffers,
    rgba: Any,
    depth: Any,
    queue: Any,
) -> None:
    """Render into `rgba` and `depth` or, if they are empty, train with the `buffers`.

    If `queue[OUT_OF_ROOM]` comes back set, the scratch needs room for more fragments; calling again is harmless.
    """
    for thread in numba.prange(len(scratch.canvas)):
        _blend_tiles(thread, projected, pairs, size, cutoff, scratch, buffers, rgba, depth, queue)
