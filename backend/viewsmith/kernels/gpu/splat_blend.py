"""One warp blends one tile and, when learning, goes on to its loss and gradients. Its pixels stay in registers."""

import triton
import triton.language as tl

from viewsmith.kernels.formulas import splat_blend, splat_layout
from viewsmith.kernels.gpu.compiler import bind
from viewsmith.kernels.gpu.splat_parameters import TILE

_blend, _layout = map(bind, (splat_blend, splat_layout))


@triton.jit
def _pixels(width: tl.tensor, height: tl.tensor) -> tl.tuple:
    across, pixel = tl.cdiv(width, TILE), tl.arange(0, TILE * TILE)
    x, y = tl.program_id(0) % across * TILE + pixel % TILE, tl.program_id(0) // across * TILE + pixel // TILE
    return x, y, (x < width) & (y < height)


@triton.jit
def _stroke(own: tl.tensor, x: tl.tensor, y: tl.tensor, is_open: tl.tensor) -> tl.tuple:
    """For the projected splat at `own`: the whitened offsets, where it shows, its alpha, and its light."""
    p, q, r = tl.load(own + 2), tl.load(own + 3), tl.load(own + 4)
    u, v = _blend.whitened(x + 0.5, y + 0.5, tl.load(own), tl.load(own + 1), p, q, r)
    power = _blend.exponent(u, v, tl.load(own + 5))
    shows, alpha = _blend.alpha(power, tl.exp2(power), is_open)
    return u, v, shows, alpha, (tl.load(own + 8), tl.load(own + 9), tl.load(own + 10), tl.load(own + 6))


@triton.jit
def _paint(projected: tl.tensor, order: tl.tensor, starts: tl.tensor, pixels: tl.tuple, cutoff: tl.tensor) -> tl.tuple:
    """Light, transmittance, and for each pixel the position in `order` after the last splat that showed."""
    x, y, inside = pixels
    position, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    nil = tl.zeros((TILE * TILE,), tl.float32)
    light, transmittance, ends = (nil, nil, nil, nil), nil + 1.0, x * 0 + position
    while position < end:
        own = projected + tl.load(order + position) * _layout.PROJECTED
        _, _, shows, alpha, splat = _stroke(own, x, y, inside & (transmittance > cutoff))
        light, transmittance = _blend.add(light, transmittance, alpha, splat)
        position += 1
        ends = tl.where(shows, position, ends)
        if position % 8 == 0:
            end = tl.where(tl.max(tl.where(inside, transmittance, 0.0)) > cutoff, end, position)
    return light, transmittance, ends


@triton.jit(do_not_specialize=["width", "height"])
def render(
    projected: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    width: tl.tensor,
    height: tl.tensor,
    cutoff: tl.tensor,
    rgba: tl.tensor,
    depth: tl.tensor,
) -> None:
    x, y, inside = _pixels(width, height)
    light, transmittance, _ = _paint(projected, order, starts, (x, y, inside), cutoff)
    colour, mean_depth = _blend.pixel(light, transmittance)
    for channel in tl.static_range(4):
        tl.store(rgba + (y * width + x) * 4 + channel, colour[channel], inside)
    tl.store(depth + y * width + x, mean_depth, inside)


@triton.jit
def _target(photo: tl.tuple, stride: tl.tensor, shrink: tl.tensor, pixels: tl.tuple) -> tl.tuple:
    """Premultiplied RGBA, depth and validity, each over a pixel's `shrink`² samples."""
    rgba, masks, has_masks, depths, has_depths = photo
    x, y, valid = pixels
    nil, share, sample = tl.zeros((TILE * TILE,), tl.float32), 1.0 / (shrink * shrink), shrink * 0
    target, depth, known = (nil, nil, nil, nil), nil, valid
    while sample < shrink * shrink:
        offset = (y * shrink + sample // shrink) * stride + x * shrink + sample % shrink
        target = _blend.add_sample(target, tl.load(rgba + offset, valid, 0), share)
        sampled = tl.load(depths + offset, tl.where(valid, has_depths, 0.0) > 0.0, 0.0)
        depth, known = depth + sampled * share, known & (sampled > 0.0)
        valid = valid & (tl.load(masks + offset, tl.where(valid, has_masks, 0.0) > 0.0, 1) > 0)
        sample += 1
    return target, tl.where(known, depth, 0.0), valid


@triton.jit(do_not_specialize=["width", "height", "stride", "shrink"])
def learn(
    projected: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    width: tl.tensor,
    height: tl.tensor,
    cutoff: tl.tensor,
    photo: tl.tuple,
    stride: tl.tensor,
    shrink: tl.tensor,
    settings: tl.tuple,
    splat_sums: tl.tensor,
    totals: tl.tensor,
) -> None:
    x, y, inside = _pixels(width, height)
    light, transmittance, ends = _paint(projected, order, starts, (x, y, inside), cutoff)
    target, depth, valid = _target(photo, stride, shrink, (x, y, inside))
    by_light, behind, parts = _blend.loss(light, transmittance, target, depth, valid, settings)
    for part in tl.static_range(4):
        tl.store(totals + tl.program_id(0) * 4 + part, tl.sum(parts[part]))

    nil, slots = tl.zeros((TILE * TILE,), tl.float32), tl.arange(0, _layout.SUMS_STRIDE)
    position, start = tl.max(ends), tl.load(starts + tl.program_id(0))
    while position > start:
        position -= 1
        index = tl.load(order + position)
        u, v, _, alpha, splat = _stroke(projected + index * _layout.PROJECTED, x, y, position < ends)
        if tl.max(alpha) > 0.0:
            behind, transmittance, weight, pull = _blend.remove(by_light, behind, transmittance, alpha, splat)
            terms = _blend.gather(
                (nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil), u, v, weight, pull, by_light
            )
            sums = tl.zeros((_layout.SUMS_STRIDE,), tl.float32)
            for slot in tl.static_range(_layout.SUMS):
                sums = tl.where(slots == slot, tl.sum(terms[slot]), sums)
            tl.atomic_add(splat_sums + index * _layout.SUMS_STRIDE + slots, sums, slots < _layout.SUMS, sem="relaxed")
