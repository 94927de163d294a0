"""Drawing a batch of rays before they are traced, and finding their loss afterwards: a thread to each.

A ray's notes are padded to four columns. `totals` sums their two weights over the rays, and the error.
"""

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import count_up_to, load_quad, load_vector, store_quad
from viewsmith.kernels.cuda.ngp import uniforms
from viewsmith.kernels.cuda.ngp.backward import load_sums
from viewsmith.kernels.formulas import pixels as pixel_formulas
from viewsmith.kernels.formulas.ngp import batch as ray_batch
from viewsmith.kernels.formulas.ngp import layout
from viewsmith.kernels.formulas.ngp.layout import ErrorStats, Traced
from viewsmith.kernels.formulas.pixels import PixelCache

_batch, _layout, _pixels = map(bind, (ray_batch, layout, pixel_formulas))

GROUP = tl.constexpr(128)
_ENDLESS = tl.constexpr(3e38)
IMPORTANCE_SUM, WEIGHT_SUM, ERROR, TOTALS = map(tl.constexpr, range(4))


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
    importance, weight = _batch.importance_weight(tl.load(cdf + tile) - tl.load(cdf + tile - 1, tile > 0, 0.0))
    view, top, left = load_vector(places + tile * 3, real)
    matrix = matrices + view * 12
    column, row = (left + within % _pixels.TILE_SIDE).to(tl.float32), (top + within // _pixels.TILE_SIDE).to(tl.float32)
    unit, depth_per_distance = _pixels.direction(
        load_vector(matrix, real), load_vector(matrix + 3, real), load_vector(matrix + 6, real), column, row
    )
    numbers = load_vector(matrix + 9, real) + unit + (jitter, credit, jitter * 0.0, jitter * 0.0 + _ENDLESS)
    for index in tl.static_range(_layout.RAY_COLUMNS):
        tl.store(rays + ray * _layout.RAY_COLUMNS + index, numbers[index], real)
    tl.store(picks + ray, tile * _pixels.TILE_AREA + within, real)
    store_quad(notes + ray * 4, (importance, weight, depth_per_distance, weight), real)
    tl.atomic_add(totals + IMPORTANCE_SUM, tl.sum(tl.where(real, importance, 0.0)), sem="relaxed")
    tl.atomic_add(totals + WEIGHT_SUM, tl.sum(tl.where(real, weight, 0.0)), sem="relaxed")


@triton.jit(do_not_specialize=["depth_count", "tiles"])
def loss_backward(
    integers: tl.tensor,
    reals: tl.tensor,
    cache: PixelCache,
    depth_count: tl.tensor,
    stats: ErrorStats,
    tiles: tl.tensor,
    picks: tl.tensor,
    notes: tl.tensor,
    traced: Traced,
    d_pixels: tl.tensor,
    totals: tl.tensor,
) -> None:
    count, seed = tl.load(integers + uniforms.RAYS).to(tl.int32), tl.load(integers + uniforms.SEED).to(tl.int32)
    if tl.program_id(0) * GROUP >= count:
        return
    ray = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    real, photographed = ray < count, tl.load(reals + uniforms.PHOTOGRAPHED)
    pick = tl.load(picks + ray, real, 0)
    importance, weight, depth_per_distance, _ = load_quad(notes + ray * 4, real)
    tile = pick // _pixels.TILE_AREA
    counted = (tl.load(cache.valid + pick, real, 0) != 0) & (tl.load(traced.last + ray, real, 0) != _layout.OVERFLOWED)
    view, target = tl.load(cache.places + tile * 3), _pixels.premultiplied(tl.load(cache.rgba + pick))
    pixel = load_sums(traced.pixels, ray, real)
    logs = load_vector(stats.log_gains + view * 3, real)
    gains = tl.exp(logs[0]), tl.exp(logs[1]), tl.exp(logs[2])
    d_colour, d_weight, error = _batch.colour_gradient(pixel, target, _batch.background(ray, seed), gains)
    distance = tl.load(cache.depth + pick, pick < depth_count, 0.0) / tl.where(real, depth_per_distance, 1.0)
    d_depth = _batch.depth_gradient(pixel, target.alpha, distance, photographed + distance * 0.0)
    depth_weight = tl.where(depth_count > 0, tl.load(reals + uniforms.DEPTH_WEIGHT), 0.0)
    share = tl.where(counted, weight * count / tl.load(totals + WEIGHT_SUM), 0.0)
    gradient = _batch.pixel_gradient(d_colour, d_weight, d_depth, depth_weight, share)
    for index in tl.static_range(_layout.PIXEL_COLUMNS):
        tl.store(d_pixels + ray * _layout.PIXEL_COLUMNS + index, gradient[index], real)
    tl.atomic_add(stats.errors + tile, error, counted, sem="relaxed")
    tl.atomic_add(stats.errors + tiles + tile, 1.0, real, sem="relaxed")
    tl.atomic_add(
        totals + ERROR,
        tl.sum(tl.where(counted, error * importance, 0.0)) / tl.load(totals + IMPORTANCE_SUM),
        sem="relaxed",
    )
    if photographed > 0:
        terms = _batch.exposure_terms(pixel, target, gains)
        for index in tl.static_range(_layout.EXPOSURE_TERMS):
            tl.atomic_add(stats.exposure + view * _layout.EXPOSURE_TERMS + index, terms[index], counted, sem="relaxed")
