"""Marching, lookup, networks and compositing in one kernel.

A run of four lanes follows a ray, four samples a round, and takes the next from a shared counter when that one ends.
A step lasts as long as its longest ray, which one sample a round would draw out while most of the GPU stood idle.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import any_lane, load_vector, reserve, store_quad
from viewsmith.kernels.cuda.ngp import network as net
from viewsmith.kernels.cuda.ngp import uniforms
from viewsmith.kernels.formulas import marching, volume
from viewsmith.kernels.formulas.ngp import layout
from viewsmith.kernels.formulas.ngp.layout import Network, Tape, Traced

_layout, _marching, _volume = map(bind, (layout, marching, volume))

RUN = tl.constexpr(4)
_SKIPS_PER_ROUND = tl.constexpr(12)  # After these, rays that have a sample stop waiting for those that have none.
_OPAQUE = tl.constexpr(30.0)  # A greater optical depth would swamp the others in a sum.


class Line(NamedTuple):
    """A ray's origin and direction."""

    ox: Any
    oy: Any
    oz: Any
    dx: Any
    dy: Any
    dz: Any


@triton.jit
def _runs(lanes: tl.tensor) -> tl.tensor:
    return tl.reshape(lanes, (lanes.shape[0] // RUN, RUN))


@triton.jit
def _spread(each: tl.tensor) -> tl.tensor:
    """From a number for each run to one for each lane."""
    return tl.reshape(tl.broadcast_to(each[:, None], (each.shape[0], RUN)), (each.shape[0] * RUN,))


@triton.jit
def _largest(lanes: tl.tensor) -> tl.tensor:
    return _spread(tl.max(_runs(lanes), 1))


@triton.jit
def _sum_before(lanes: tl.tensor) -> tl.tensor:
    """Over the earlier lanes of each one's run."""
    return tl.reshape(tl.cumsum(_runs(lanes), 1), lanes.shape) - lanes


@triton.jit
def load_line(row: tl.tensor, live: tl.tensor) -> Line:
    return Line(*(load_vector(row + _layout.ORIGIN, live) + load_vector(row + _layout.DIRECTION, live)))


@triton.jit
def locate(line: Line, distance: tl.tensor, contracted: tl.tensor) -> tl.tuple:
    ox, oy, oz, dx, dy, dz = line
    return _marching.locate(ox + distance * dx, oy + distance * dy, oz + distance * dz, contracted)


@triton.jit
def _skip_empty_space(grid: tl.tuple, line: Line, distance: tl.tensor, leave: tl.tensor) -> tl.tensor:
    clearances, side, step, contracted = grid
    searching, skips = distance < leave, tl.cast(0, tl.int32)
    while any_lane(searching) & (skips < _SKIPS_PER_ROUND):
        for _ in tl.static_range(2):
            u, v, w, outness = locate(line, distance, contracted)
            clearance = tl.load(clearances + _marching.cell(u, v, w, side), searching, 0).to(tl.float32)
            free = _marching.free_distance(u, v, w, line.dx, line.dy, line.dz, clearance, side, contracted)
            distance += tl.where(clearance > 0, _marching.skip(free, clearance, outness, step, side), 0.0)
            searching = (clearance > 0) & (distance < leave)
            skips += 1
    return distance


@triton.jit
def _evaluate(matrices: net.Matrices, features: tl.tensor, line: Line) -> tl.tuple:
    """Colour and density."""
    geometry = net.density_network(matrices, features)
    _, hidden = net.colour_hidden_layers(matrices, net.half(geometry), net.direction_block(line.dx, line.dy, line.dz))
    red, green, blue, _ = net.first_columns(tl.dot(hidden, matrices.colour_out))
    density = _volume.density(net.first_columns(geometry)[0])
    return _volume.sigmoid(red), _volume.sigmoid(green), _volume.sigmoid(blue), density


@triton.jit(do_not_specialize=["side", "capacity"])
def trace(
    integers: tl.tensor,
    reals: tl.tensor,
    network: Network,
    clearances: tl.tensor,
    side: tl.tensor,
    contracted: tl.tensor,
    cutoff: tl.tensor,
    traced: Traced,
    counters: tl.tensor,
    tape: Tape,
    capacity: tl.tensor,
    RECORDING: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    table, weights, levels = network
    rays, pixels, lasts = traced
    count, step = tl.load(integers + uniforms.RAYS).to(tl.int32), tl.load(reals + uniforms.STEP)
    matrices, place, zero = net.load_matrices(weights), tl.arange(0, BLOCK) % RUN, tl.zeros((BLOCK,), tl.float32)
    ray, last, evaluated = place * 0, place * 0, place * 0
    live, distance, leave, transmittance = zero > 0, zero, zero, zero
    red, green, blue, alpha, depth, moment = zero, zero, zero, zero, zero, zero
    while any_lane(ray < count):
        fresh = ~live & (ray < count)
        ray = tl.where(fresh, reserve(counters + uniforms.RAYS_TAKEN, fresh & (place == 0)), ray)
        live, row = ray < count, rays + ray.to(tl.int64) * _layout.RAY_COLUMNS
        line = load_line(row, live)
        enter, far = _marching.span(line.ox, line.oy, line.oz, line.dx, line.dy, line.dz, contracted)
        first = (
            tl.maximum(enter, tl.load(row + _layout.NEAR, live, 0.0)) + tl.load(row + _layout.JITTER, live, 0.0) * step
        )
        distance, leave = tl.where(fresh, first, distance), tl.minimum(far, tl.load(row + _layout.FAR, live, 0.0))
        transmittance, last = tl.where(fresh, 1.0, transmittance), tl.where(fresh, _layout.NO_SAMPLE, last)

        distance = _skip_empty_space((clearances, side, step, contracted), line, distance, leave)
        for later in tl.static_range(1, RUN):
            u, v, w, outness = locate(line, distance, contracted)
            distance += tl.where(place >= later, _marching.stride(step, outness), 0.0)
        u, v, w, outness = locate(line, distance, contracted)
        found = tl.load(clearances + _marching.cell(u, v, w, side), live & (distance < leave), 1) == 0
        if any_lane(found):
            features = net.encode(table, levels, tl.where(found, u, 0), tl.where(found, v, 0), tl.where(found, w, 0))
            r, g, b, density = _evaluate(matrices, features, line)
            optical_depth = tl.where(found, density * step, 0.0)
            _, before = _volume.absorb(transmittance, _sum_before(tl.minimum(optical_depth, _OPAQUE)))
            found &= before > cutoff
            weight, left = _volume.absorb(before, tl.where(found, optical_depth, 0.0))
            transmittance = -_largest(-left)
            red, green, blue, alpha = red + weight * r, green + weight * g, blue + weight * b, alpha + weight
            depth += tl.where(found, weight * distance, 0.0)
            moment += tl.where(found, weight * _volume.normalised_distance(distance), 0.0)
            evaluated += found.to(tl.int32)
            if RECORDING:
                slot = reserve(counters + uniforms.SLOTS_TAKEN, found)
                kept, columns = found & (slot < capacity), tl.arange(0, net.FEATURES)[None, :]
                tl.store(tape.features + slot[:, None] * net.FEATURES + columns, features, kept[:, None])
                store_quad(tape.samples + slot * _layout.SAMPLE_COLUMNS, (r, g, b, distance), kept)
                store_quad(tape.samples + slot * _layout.SAMPLE_COLUMNS + 4, (optical_depth, weight, left, left), kept)
                tl.store(tape.previous + slot, tl.where(_sum_before(found.to(tl.int32)) > 0, slot - 1, last), kept)
                last = _largest(tl.where(found, slot, last))
        distance = _largest(distance + _marching.stride(step, outness))

        ended = live & ~((distance < leave) & (transmittance > cutoff) & (last < capacity))
        sums = (red, green, blue, alpha, depth, moment)
        for index in tl.static_range(_layout.PIXEL_COLUMNS):
            total = _spread(tl.sum(_runs(sums[index]), 1))
            tl.store(pixels + ray.to(tl.int64) * _layout.PIXEL_COLUMNS + index, total, ended & (place == 0))
        tl.store(lasts + ray, tl.where(last < capacity, last, _layout.OVERFLOWED), ended & (place == 0))
        live &= ~ended
        red, green, blue = tl.where(live, red, 0.0), tl.where(live, green, 0.0), tl.where(live, blue, 0.0)
        alpha, depth, moment = tl.where(live, alpha, 0.0), tl.where(live, depth, 0.0), tl.where(live, moment, 0.0)
    tl.atomic_add(counters + uniforms.EVALUATED, tl.sum(evaluated), sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def densities(network: Network, points: tl.tensor, count: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    table, weights, levels = network
    matrices, first = net.load_matrices(weights), tl.program_id(0) * BLOCK
    point = first + tl.arange(0, BLOCK)
    u, v, w = load_vector(points + 3 * point, point < count)
    while first < count:
        geometry = net.density_network(matrices, net.encode(table, levels, u, v, w))
        tl.store(out + point, _volume.density(net.first_columns(geometry)[0]), point < count)
        first += tl.num_programs(0) * BLOCK
        point = first + tl.arange(0, BLOCK)
        u, v, w = load_vector(points + 3 * point, point < count)
