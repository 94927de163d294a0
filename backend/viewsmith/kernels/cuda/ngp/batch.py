"""Drawing a batch of rays before they are traced, and judging them afterwards: a thread to each.

A ray's row of `notes` holds its two rarities and its depth per distance. `totals` sums the first two, and the error.
"""

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import count_up_to, load_quad, load_vector, store_quad
from viewsmith.kernels.cuda.ngp import uniforms
from viewsmith.kernels.cuda.ngp.forward import OVERFLOWED, PIXEL_COLUMNS, RAY_COLUMNS
from viewsmith.kernels.formulas import ray_batch

_batch = bind(ray_batch)

GROUP = tl.constexpr(128)
_ENDLESS = tl.constexpr(3e38)


@triton.jit(do_not_specialize=["tiles"])
def draw(
    integers: tl.tensor,
    places: tl.tensor,
    matrices: tl.tensor,
    cdf: tl.tensor,
    tiles: tl.tensor,
    rays: tl.tensor,
    picks: tl.tensor,
    notes: tl.tensor,
    totals: tl.tensor,
) -> None:
    count, seed = tl.load(integers + uniforms.RAYS).to(tl.int32), tl.load(integers + uniforms.SEED).to(tl.int32)
    if tl.program_id(0) * GROUP >= count:
        return
    ray = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    real = ray < count
    offset, within, jitter, credit = _batch.ray_randoms(ray, seed)
    spot = (ray.to(tl.float64) + offset.to(tl.float64)) * (tl.load(cdf + tiles - 1) / count.to(tl.float64))
    tile = count_up_to(cdf, tiles - 1, spot)
    importance_weight, weight = _batch.importance_weight(tl.load(cdf + tile) - tl.load(cdf + tile - 1, tile > 0, 0.0))
    view, top, left = load_vector(places + tile * 3, real)
    matrix = matrices + view * 12
    column, row = (left + within % _batch.TILE_SIDE).to(tl.float32), (top + within // _batch.TILE_SIDE).to(tl.float32)
    unit, depth_per_distance = _batch.direction(
        load_vector(matrix, real), load_vector(matrix + 3, real), load_vector(matrix + 6, real), column, row
    )
    numbers = load_vector(matrix + 9, real) + unit + (jitter, credit, jitter * 0.0, jitter * 0.0 + _ENDLESS)
    for index in tl.static_range(RAY_COLUMNS):
        tl.store(rays + ray * RAY_COLUMNS + index, numbers[index], real)
    tl.store(picks + ray, tile * _batch.TILE_AREA + within, real)
    store_quad(notes + ray * 4, (importance_weight, weight, depth_per_distance, weight), real)
    tl.atomic_add(totals, tl.sum(tl.where(real, importance_weight, 0.0)), sem="relaxed")
    tl.atomic_add(totals + 1, tl.sum(tl.where(real, weight, 0.0)), sem="relaxed")


@triton.jit(do_not_specialize=["depth_count", "tiles"])
def loss_backward(
    integers: tl.tensor,
    reals: tl.tensor,
    cache: tl.tuple,
    depth_count: tl.tensor,
    stats: tl.tuple,
    tiles: tl.tensor,
    batch: tl.tuple,
    d_pixels: tl.tensor,
    totals: tl.tensor,
) -> None:
    count, seed = tl.load(integers + uniforms.RAYS).to(tl.int32), tl.load(integers + uniforms.SEED).to(tl.int32)
    if tl.program_id(0) * GROUP >= count:
        return
    rgba, valid, depths, places, _ = cache
    log_gains, errors, exposure = stats[1:]
    picks, notes, pixels, lasts = batch
    ray = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    real, photographed = ray < count, tl.load(reals + uniforms.PHOTOGRAPHED)
    pick, note = tl.load(picks + ray, real, 0), load_quad(notes + ray * 4, real)
    tile = pick // _batch.TILE_AREA
    counted = (tl.load(valid + pick, real, 0) != 0) & (tl.load(lasts + ray, real, 0) != OVERFLOWED)
    view, target = tl.load(places + tile * 3), _batch.premultiplied(tl.load(rgba + pick))
    pixel = load_vector(pixels + ray * PIXEL_COLUMNS, real) + load_vector(pixels + ray * PIXEL_COLUMNS + 3, real)
    logs = load_vector(log_gains + view * 3, real)
    gains = tl.exp(logs[0]), tl.exp(logs[1]), tl.exp(logs[2])
    d_colour, d_weight, error = _batch.colour_gradient(pixel, target, _batch.background(ray, seed), gains)
    distance = tl.load(depths + pick, pick < depth_count, 0.0) / tl.where(real, note[2], 1.0)
    d_depth = _batch.depth_gradient(pixel, target[3], distance, photographed + distance * 0.0)
    depth_weight = tl.where(depth_count > 0, tl.load(reals + uniforms.DEPTH_WEIGHT), 0.0)
    share = tl.where(counted, note[1] * count / tl.load(totals + 1), 0.0)
    gradient = _batch.pixel_gradient(d_colour, d_weight, d_depth, depth_weight, share)
    for index in tl.static_range(PIXEL_COLUMNS):
        tl.store(d_pixels + ray * PIXEL_COLUMNS + index, gradient[index], real)
    tl.atomic_add(errors + tile, error, counted, sem="relaxed")
    tl.atomic_add(errors + tiles + tile, 1.0, real, sem="relaxed")
    tl.atomic_add(totals + 2, tl.sum(tl.where(counted, error * note[0], 0.0)) / tl.load(totals), sem="relaxed")
    if photographed > 0:
        terms = _batch.exposure_terms(pixel, target, gains)
        for index in tl.static_range(6):
            tl.atomic_add(exposure + view * 6 + index, terms[index], counted, sem="relaxed")
