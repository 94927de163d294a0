"""Marching, lookup, networks and compositing in one kernel.

Each lane of a long-lived program follows a ray and takes the next from a shared counter when that one ends.
"""

import triton
import triton.language as tl

from viewsmith.kernels import ngp_layout as layout
from viewsmith.kernels.formulas import marching, volume
from viewsmith.kernels.gpu import ngp_network as net
from viewsmith.kernels.gpu.compiler import bind

_marching, _volume = bind(marching), bind(volume)

RAY_COLUMNS, PIXEL_COLUMNS = tl.constexpr(layout.RAY_COLUMNS), tl.constexpr(layout.PIXEL_COLUMNS)
SAMPLE_COLUMNS = tl.constexpr(layout.SAMPLE_COLUMNS)
_NO_SAMPLE, _OVERFLOWED = tl.constexpr(layout.NO_SAMPLE), tl.constexpr(layout.OVERFLOWED)
_SKIPS_PER_ROUND = tl.constexpr(8)  # After these, lanes that have a sample stop waiting for those that have none.


@triton.jit
def reserve(counter: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """Consecutive numbers for the lanes that want one, for the price of one atomic addition."""
    ones = wanted.to(tl.int32)
    return tl.atomic_add(counter, tl.sum(ones), sem="relaxed") + tl.cumsum(ones, 0) - 1


@triton.jit
def load_vector(row: tl.tensor, live: tl.tensor) -> tuple:
    return tl.load(row, live, 0.0), tl.load(row + 1, live, 0.0), tl.load(row + 2, live, 0.0)


@triton.jit
def any_lane(mask: tl.tensor) -> tl.tensor:
    return tl.max(mask.to(tl.int32)) > 0


@triton.jit(do_not_specialize=["side", "ray_count", "capacity"])
def trace(
    table: tl.tensor,
    weights: tl.tensor,
    levels: tl.tensor,
    clearances: tl.tensor,
    side: tl.tensor,
    step: tl.tensor,
    shell: tl.tensor,
    cutoff: tl.tensor,
    rays: tl.tensor,
    ray_count: tl.tensor,
    pixels: tl.tensor,
    lasts: tl.tensor,
    counters: tl.tensor,  # Rays taken, slots taken, samples evaluated.
    tape_features: tl.tensor,
    tape_samples: tl.tensor,
    tape_previous: tl.tensor,
    capacity: tl.tensor,
    RECORDING: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    zero = tl.zeros((BLOCK,), tl.float32)
    ray, last, evaluated = tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.int32)
    live, distance, leave, transmittance = zero > 0, zero, zero, zero
    red, green, blue, alpha, depth, moment = zero, zero, zero, zero, zero, zero
    while any_lane(live | (ray < ray_count)):
        fresh = ~live & (ray < ray_count)
        ray = tl.where(fresh, reserve(counters, fresh), ray)
        live = ray < ray_count
        row = rays + ray.to(tl.int64) * RAY_COLUMNS
        ox, oy, oz = load_vector(row, live)
        dx, dy, dz = load_vector(row + 3, live)
        enter, far = _marching.span(ox, oy, oz, dx, dy, dz, shell)
        first = tl.maximum(enter, tl.load(row + 8, live & fresh, 0.0)) + tl.load(row + 6, live & fresh, 0.0) * step
        distance = tl.where(fresh, first, distance)
        leave = tl.where(fresh, tl.minimum(far, tl.load(row + 9, live & fresh, 0.0)), leave)
        transmittance, last = tl.where(fresh, 1.0, transmittance), tl.where(fresh, _NO_SAMPLE, last)

        found = zero > 0
        for _ in range(_SKIPS_PER_ROUND):
            searching = live & ~found & (distance < leave)
            x, y, z, out = _marching.locate(ox + distance * dx, oy + distance * dy, oz + distance * dz, shell)
            clearance = tl.load(clearances + _marching.cell(x, y, z, side), searching, 1).to(tl.float32)
            found = found | (clearance == 0)
            free = _marching.free_distance(x, y, z, dx, dy, dz, clearance, side, shell)
            distance += tl.where(searching & ~found, _marching.skip(free, clearance, out, step, side), 0.0)

        overflowed = zero > 0
        if any_lane(found):
            if RECORDING:
                slot = reserve(counters + 1, found)
                overflowed = found & (slot >= capacity)
                found = found & ~overflowed
            u, v, w, outness = _marching.locate(ox + distance * dx, oy + distance * dy, oz + distance * dz, shell)
            features = net.encode(table, levels, u, v, w, found)
            geometry = net.density_network(weights, features)[1]
            hidden = net.colour_hidden_layers(weights, geometry, net.direction_block(dx, dy, dz))[1]
            colours = _volume.sigmoid(net.layer(hidden, weights, net.W5, net.OUTPUTS))
            r, g, b = net.column(colours, 0), net.column(colours, 1), net.column(colours, 2)
            thickness = tl.where(found, _volume.density(net.column(geometry, 0)) * step, 0.0)
            weight, transmittance = _volume.absorb(transmittance, thickness)
            red, green, blue, alpha = red + weight * r, green + weight * g, blue + weight * b, alpha + weight
            depth += tl.where(found, weight * distance, 0.0)
            moment += tl.where(found, weight * _volume.remoteness(distance), 0.0)
            if RECORDING:
                columns = tl.arange(0, net.FEATURES)[None, :]
                tl.store(tape_features + slot[:, None] * net.FEATURES + columns, features, found[:, None])
                sample = (r, g, b, distance, thickness, weight, transmittance)
                for index in tl.static_range(7):
                    tl.store(tape_samples + slot * SAMPLE_COLUMNS + index, sample[index], found)
                tl.store(tape_previous + slot, last, found)
                last = tl.where(found, slot, last)
            distance += tl.where(found, _marching.stride(step, outness), 0.0)
            evaluated += found.to(tl.int32)

        ended = live & (overflowed | ~((distance < leave) & (transmittance > cutoff)))
        sums = (red, green, blue, alpha, depth, moment)
        for index in tl.static_range(PIXEL_COLUMNS):
            tl.store(pixels + ray.to(tl.int64) * PIXEL_COLUMNS + index, sums[index], ended)
        tl.store(lasts + ray, tl.where(overflowed, _OVERFLOWED, last), ended)
        live = live & ~ended
        red, green, blue = tl.where(live, red, 0.0), tl.where(live, green, 0.0), tl.where(live, blue, 0.0)
        alpha, depth, moment = tl.where(live, alpha, 0.0), tl.where(live, depth, 0.0), tl.where(live, moment, 0.0)
    tl.atomic_add(counters + 2, tl.sum(evaluated), sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def densities(
    table: tl.tensor,
    weights: tl.tensor,
    levels: tl.tensor,
    points: tl.tensor,
    count: tl.tensor,
    out: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    point = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    u, v, w = load_vector(points + 3 * point, point < count)
    geometry = net.density_network(weights, net.encode(table, levels, u, v, w, point < count))[1]
    tl.store(out + point, _volume.density(net.column(geometry, 0)), point < count)
