"""Gets one tile's splats ready to blend: which of its 8x8 patches each one touches, and their order in depth."""

from typing import Any

from viewsmith.kernels.cpu import lanes, ops
from viewsmith.kernels.cpu.compiler import inlined, subroutine
from viewsmith.kernels.cpu.lanes import get, put
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.cpu.splats import lanes as splat_lanes
from viewsmith.kernels.formulas.splats.blend import LOG2_FAINTEST
from viewsmith.kernels.formulas.splats.layout import PROJECTED

# Rows of a thread's `entries`, which has a column for each of the tile's pairs.
OFFSETS, UPPER_PATCHES, LOWER_PATCHES, DEPTHS, ORDER, SPARE = range(6)
ENTRY_ROWS = 6
BUCKETS = 2048


@inlined
def _patches_in_four_rows(x: Any, y: Any, p: Any, q: Any, r: Any, reach_squared: Any) -> Any:
    """A bit for each patch that the ellipse (p dx + q dy)² + (r dy)² < `reach_squared` crosses.

    `x` and `y` count from the centre of the first patch's first pixel.
    """
    rightmost_dy = -q * ops.sqrt(reach_squared / (q * q + r * r)) / r
    width = 1.0 / p
    patches = lanes.lane_numbers() * 0
    for row in range(4):
        top = 4 * row - y
        right_dy = ops.minimum(ops.maximum(rightmost_dy, top), top + 3.0)
        left_dy = ops.minimum(ops.maximum(-rightmost_dy, top), top + 3.0)
        right_room = reach_squared - r * r * right_dy * right_dy
        left_room = reach_squared - r * r * left_dy * left_dy
        right = ops.floor(x + (ops.sqrt(ops.maximum(right_room, 0.0)) - q * right_dy) * width)
        left = -ops.floor((ops.sqrt(ops.maximum(left_room, 0.0)) + q * left_dy) * width - x)
        left, right = ops.maximum(left, 0.0), ops.minimum(right, 31.0)
        first, last = ops.to_int(ops.minimum(left, 31.0)) >> 2, ops.to_int(ops.maximum(right, 0.0)) >> 2
        patches |= ops.where((right_room > 0.0) & (left <= right), (2 << last) - (1 << first), 0) << 8 * row
    return patches


@subroutine
def describe(
    projected: Any, splats: Any, by_tile: Any, start: int, count: int, left: int, top: int, entries: Any
) -> None:
    """Fill `entries` for the `count` pairs at `by_tile[start]`, in the tile with this top-left pixel."""
    stride = entries.shape[1]
    for entry in range(count):
        offset = get(splats, get(by_tile, start + entry)) * PROJECTED
        put(entries, OFFSETS * stride + entry, offset)
        lanes.prefetch(projected, offset)
    lanes.store(entries, OFFSETS * stride + count, get(entries, OFFSETS * stride))
    for entry in range(0, count, LANES):
        offsets = lanes.load(entries, OFFSETS * stride + entry)
        x, y, p, q = lanes.load_quads(projected, 0, offsets)
        r, log2_opacity, depth, _ = lanes.load_quads(projected, 4, offsets)
        x, y, reach_squared = x - (left + 0.5), y - (top + 0.5), log2_opacity - (LOG2_FAINTEST - 1e-3)
        for half in range(2):
            patches = _patches_in_four_rows(x, y - 16 * half, p, q, r, reach_squared)
            lanes.store(entries, (UPPER_PATCHES + half) * stride + entry, patches)
        lanes.store(entries, DEPTHS * stride + entry, splat_lanes.float_bits(depth))


@subroutine
def sort_by_depth(entries: Any, count: int, buckets: Any) -> None:
    """A stable radix sort into the `ORDER` row, in three passes over just the bits that differ in this tile."""
    stride = entries.shape[1]
    depths = DEPTHS * stride
    nearest = farthest = get(entries, depths)
    for entry in range(count):
        nearest, farthest = min(nearest, get(entries, depths + entry)), max(farthest, get(entries, depths + entry))
    width = 4
    while (farthest - nearest) >> 3 * width:
        width += 1
    digits = (1 << width) - 1
    for bucket in range(0, digits + 1, LANES):
        for digit in range(3):
            lanes.store(buckets, digit * BUCKETS + bucket, 0)
    for entry in range(count):
        key = get(entries, depths + entry) - nearest
        put(entries, depths + entry, key)
        for digit in range(3):
            bucket = digit * BUCKETS + (key >> digit * width & digits)
            put(buckets, bucket, get(buckets, bucket) + 1)
    places = 0, 0, 0
    for bucket in range(digits + 1):
        counts = get(buckets, bucket), get(buckets, BUCKETS + bucket), get(buckets, 2 * BUCKETS + bucket)
        for digit in range(3):
            put(buckets, digit * BUCKETS + bucket, places[digit])
        places = places[0] + counts[0], places[1] + counts[1], places[2] + counts[2]
    for digit in range(3):
        source, destination = (ORDER * stride, SPARE * stride) if digit == 1 else (SPARE * stride, ORDER * stride)
        for position in range(count):
            entry = get(entries, source + position) if digit else position
            bucket = digit * BUCKETS + (get(entries, depths + entry) >> digit * width & digits)
            place = get(buckets, bucket)
            put(entries, destination + place, entry)
            put(buckets, bucket, place + 1)
