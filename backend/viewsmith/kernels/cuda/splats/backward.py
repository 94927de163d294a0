"""One warp goes back through one segment of a tile's queue, and adds to the sums of each splat that showed."""

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import any_lane, load_numbers, load_quad, sum_each
from viewsmith.kernels.cuda.splats.blend import SEGMENT, Checkpoints, first_slot, pixel_index
from viewsmith.kernels.cuda.splats.tiles import (
    WARP,
    Bins,
    Fragment,
    Ranking,
    fetch,
    fragment,
    from_lane,
    light_in,
    pixels_of,
    queue_of,
    shape_in,
)
from viewsmith.kernels.formulas.splats import blend, layout
from viewsmith.kernels.formulas.splats.layout import Light, Sums

_blend, _layout = map(bind, (blend, layout))


@triton.jit
def _resume(checkpoints: Checkpoints, tile: tl.tensor, half: tl.constexpr, first: tl.tensor) -> tl.tuple:
    """Where each pixel's splats end; the gradient of its light; that of its transmittance, with the transmittance."""
    pixel, saved = pixel_index(tile, half), pixel_index(tl.program_id(0), half)
    end = tl.load(checkpoints.ends + pixel)
    live = end > first
    d_accumulated = Light(*load_quad(checkpoints.d_accumulated + pixel * 4, live))
    accumulated = Light(*load_quad(checkpoints.lights + saved * 4, live))
    transmittance = tl.load(checkpoints.transmittances + saved, live, 1.0)
    behind = _blend.behind_at(
        d_accumulated, tl.load(checkpoints.linearised_losses + pixel, live, 0.0), accumulated, transmittance
    )
    return end, d_accumulated, (behind, transmittance)


@triton.jit
def _remove(left: tl.tuple, d_accumulated: Light, shown: Fragment, light: Light, sums: Sums) -> tl.tuple:
    behind, transmittance = left
    behind, transmittance, weight, d_log_alpha = _blend.remove(d_accumulated, behind, transmittance, shown.alpha, light)
    return (behind, transmittance), _blend.add_to_sums(sums, shown.u, shown.v, weight, d_log_alpha, d_accumulated)


@triton.jit(do_not_specialize=["room"])
def backward(
    integers: tl.tensor, ranking: Ranking, room: tl.tensor, bins: Bins, checkpoints: Checkpoints, splat_sums: tl.tensor
) -> None:
    tile, end = load_numbers(checkpoints.segments + 2 * tl.program_id(0), 2)
    if end == 0:
        return
    queue, slots, nil = queue_of(integers, tile, bins, room), tl.arange(0, WARP), tl.zeros((WARP,), tl.float32)
    upper, lower = pixels_of(integers, tile, 0), pixels_of(integers, tile, 1)
    start = (tl.program_id(0) - first_slot(queue)) * SEGMENT
    end_above, d_above, left_above = _resume(checkpoints, tile, 0, start)
    end_below, d_below, left_below = _resume(checkpoints, tile, 1, start)
    end = tl.minimum(end, tl.max(tl.maximum(end_above, end_below)))
    first = tl.cdiv(end, WARP) * WARP
    while first > start:
        first -= WARP
        fetched = fetch(ranking, bins, queue, first)
        lane = tl.minimum(fetched.lanes, end - first)
        while lane > 0:
            lane -= 1
            shape = shape_in(fetched, lane)
            above = fragment(shape, upper, first + lane < end_above)
            below = fragment(shape, lower, first + lane < end_below)
            if any_lane(above.shows | below.shows):
                light, sums = light_in(fetched, lane), _blend.no_sums(nil)
                left_above, sums = _remove(left_above, d_above, above, light, sums)
                left_below, sums = _remove(left_below, d_below, below, light, sums)
                row = splat_sums + from_lane(fetched.indices, lane) * _layout.SUMS_STRIDE
                tl.atomic_add(row + slots, sum_each(sums), slots < _layout.SUMS, sem="relaxed")
