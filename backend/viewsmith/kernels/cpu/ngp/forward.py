"""Marching, lookup, networks and compositing in one loop.

Each lane follows a ray and takes the next when that one ends, so no sample behind an opaque surface is evaluated.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import (
    bits,
    get,
    lane_numbers,
    load,
    load_numbers,
    load_quads,
    pick,
    store,
    store_quads,
)
from viewsmith.kernels.cpu.ngp import network as net
from viewsmith.kernels.cpu.ops import LANES, maximum, minimum, to_float, where
from viewsmith.kernels.formulas import marching, volume
from viewsmith.kernels.formulas.ngp.layout import (
    DIRECTION,
    FEATURES,
    JITTER,
    NO_SAMPLE,
    ORIGIN,
    OVERFLOWED,
    PIXEL_COLUMNS,
    RAY_COLUMNS,
    SAMPLE_COLUMNS,
    Marching,
    Network,
    Tape,
    Traced,
)

_marching, _volume = bind(marching), bind(volume)

# Rows of a thread's `state`, each with a value for every lane. The first are its `RaySums`.
_RED, _GREEN, _BLUE, _ALPHA, _DISTANCE_SUM, _NORMALISED_SUM = range(PIXEL_COLUMNS)
_TRANSMITTANCE, _DISTANCE, _NEXT, _LEAVE, _U, _V, _W, _DX, _DY, _DZ, _SPANS = range(PIXEL_COLUMNS, PIXEL_COLUMNS + 11)
# Rows of a thread's `links`.
_RAY, _LAST = range(2)
_IDLE = -1
_RUN = 64
STATE_ROWS = _SPANS + 2 * _RUN // LANES


@inlined
def ray_of(share: int, shares: int, taken: int) -> int:
    """Threads take runs of rays in turn, which evens out their work and keeps their cache lines apart."""
    return (taken // _RUN * shares + share) * _RUN + taken % _RUN


@subroutine
def _approach(rays: NDArray, first: int, grid: Marching, spans: NDArray) -> None:
    """Take a run of rays to their first occupied cells, sixteen at a time, since most empty space lies before those.

    `spans` gets the distance that each has come, and then the distance at which each ends.
    """
    side, step, contracted = np.int32(len(grid.clearance)), np.float32(grid.step), np.float32(grid.contracted)
    for start in range(0, _RUN, LANES):
        rows = minimum(lane_numbers() + start, len(rays) - 1 - first) * RAY_COLUMNS
        ox, oy, oz, dx = load_quads(rays, first * RAY_COLUMNS + ORIGIN, rows)
        dy, dz, jitter, _ = load_quads(rays, first * RAY_COLUMNS + DIRECTION + 1, rows)
        _, _, near, far = load_quads(rays, first * RAY_COLUMNS + JITTER, rows)
        enter, leave = _marching.span(ox, oy, oz, dx, dy, dz, contracted)
        distance, leave = maximum(enter, near) + jitter * step, minimum(leave, far)
        going = distance < leave
        while bits(going):
            u, v, w, outness = _marching.locate(ox + distance * dx, oy + distance * dy, oz + distance * dz, contracted)
            clearance = to_float(pick(grid.clearance, 0, where(going, _marching.cell(u, v, w, side), 0)))
            going &= clearance > 0.0
            free = _marching.free_distance(u, v, w, dx, dy, dz, clearance, side, contracted)
            distance = where(going, distance + _marching.skip(free, clearance, outness, step, side), distance)
            going &= distance < leave
        store(spans, start, distance)
        store(spans, _RUN + start, leave)


@inlined
def _start(ray: NDArray, distance: float, leave: float, state: NDArray, lane: int) -> None:
    for row in range(PIXEL_COLUMNS):
        state[row, lane] = 0
    state[_TRANSMITTANCE, lane] = 1
    state[_NEXT, lane], state[_LEAVE, lane] = distance, leave
    state[_DX, lane], state[_DY, lane], state[_DZ, lane] = load_numbers(ray, DIRECTION, 3)


@inlined
def _advance(ray: NDArray, grid: Marching, state: NDArray, lane: int) -> bool:
    """Move a lane to its ray's next sample in an occupied cell, if there is one."""
    side, step = np.int32(len(grid.clearance)), np.float32(grid.step)
    ox, oy, oz, dx, dy, dz = load_numbers(ray, ORIGIN, 6)
    distance = state[_NEXT, lane]
    while distance < state[_LEAVE, lane]:
        u, v, w, outness = _marching.locate(ox + distance * dx, oy + distance * dy, oz + distance * dz, grid.contracted)
        clearance = np.float32(grid.clearance.flat[np.uint32(_marching.cell(u, v, w, side))])
        if clearance == 0:
            state[_U, lane], state[_V, lane], state[_W, lane] = u, v, w
            state[_DISTANCE, lane], state[_NEXT, lane] = distance, distance + _marching.stride(step, outness)
            return True
        free = _marching.free_distance(u, v, w, dx, dy, dz, clearance, side, grid.contracted)
        distance += _marching.skip(free, clearance, outness, step, side)
    return False


@inlined
def _add(state: NDArray, row: int, lanes: object) -> None:
    store(state, row * LANES, load(state, row * LANES) + lanes)


@subroutine
def _evaluate(network: Network, step: float, tape: Tape, slot: int, state: NDArray, work: NDArray) -> None:
    """Add each lane's sample to its pixel, and write it to the tape."""
    u, v, w = load(state, _U * LANES), load(state, _V * LANES), load(state, _W * LANES)
    net.encode(network, u, v, w, tape.features, slot * FEATURES)
    net.density_network(network.weights, tape.features, slot * FEATURES, work)
    net.set_directions(load(state, _DX * LANES), load(state, _DY * LANES), load(state, _DZ * LANES), work)
    net.colour_hidden_layers(network.weights, work)
    logits = net.colour_logits(network.weights, work)
    red, green, blue = _volume.sigmoid(logits[0]), _volume.sigmoid(logits[1]), _volume.sigmoid(logits[2])
    optical_depth = _volume.density(net.log_densities(work)) * step
    distance, transmittance = load(state, _DISTANCE * LANES), load(state, _TRANSMITTANCE * LANES)
    weight, left = _volume.absorb(transmittance, optical_depth)
    store(state, _TRANSMITTANCE * LANES, left)
    _add(state, _RED, weight * red)
    _add(state, _GREEN, weight * green)
    _add(state, _BLUE, weight * blue)
    _add(state, _ALPHA, weight)
    _add(state, _DISTANCE_SUM, weight * distance)
    _add(state, _NORMALISED_SUM, weight * _volume.normalised_distance(distance))
    rows = lane_numbers() * SAMPLE_COLUMNS
    store_quads(tape.samples, slot * SAMPLE_COLUMNS, rows, (red, green, blue, distance))
    store_quads(tape.samples, slot * SAMPLE_COLUMNS + 4, rows, (optical_depth, weight, left, left))


@subroutine
def _trace_share(
    share: int, shares: int, job: tuple, recording: bool, state: NDArray, links: NDArray, work: NDArray
) -> int:
    network, grid, tape, rays, pixels, last = job
    room = len(tape.previous) // shares // LANES * LANES
    slot, taken, samples = share * room, 0, 0
    store(links, _RAY * LANES, _IDLE)
    while True:
        busy, full = 0, slot == (share + 1) * room
        for lane in range(LANES):
            while True:
                ray = np.int64(links[_RAY, lane])
                if ray == _IDLE:
                    ray = ray_of(share, shares, taken)
                    if ray >= len(rays):
                        break
                    if taken % _RUN == 0:
                        _approach(rays, ray, grid, state[_SPANS:])
                    links[_RAY, lane], links[_LAST, lane] = ray, NO_SAMPLE
                    span = _SPANS * LANES + taken % _RUN
                    _start(rays[ray], get(state, span), get(state, span + _RUN), state, lane)
                    taken += 1
                going = state[_TRANSMITTANCE, lane] > grid.cutoff and _advance(rays[ray], grid, state, lane)
                if going and not full:
                    tape.previous[slot + lane], links[_LAST, lane] = links[_LAST, lane], slot + lane
                    busy += 1
                    break
                for column in range(PIXEL_COLUMNS):
                    pixels[ray, column] = state[column, lane]
                last[ray] = OVERFLOWED if going else links[_LAST, lane]
                links[_RAY, lane] = _IDLE
        if busy == 0:
            return samples
        _evaluate(network, grid.step, tape, slot, state, work)
        samples += busy
        slot += LANES * recording


@parallel_kernel
def trace(
    network: Network,
    grid: Marching,
    tape: Tape,
    recording: bool,
    traced: Traced,
    states: NDArray,
    links: NDArray,
    works: NDArray,
    counts: NDArray,
) -> None:
    for share in numba.prange(len(works)):
        job = network, grid, tape, traced.rays, traced.pixels, traced.last
        counts[share] = _trace_share(
            np.int64(share), len(works), job, recording, states[share], links[share], works[share]
        )


@subroutine
def _densities_share(share: int, shares: int, network: Network, points: NDArray, work: NDArray, out: NDArray) -> None:
    blocks = len(out) // LANES
    for block in range(blocks * share // shares, blocks * (share + 1) // shares):
        point = load_quads(points, 0, minimum(lane_numbers() + block * LANES, len(points) - 1) * 4)
        net.encode(network, point[0], point[1], point[2], work, net.INPUT_AT)
        net.density_network(network.weights, work, net.INPUT_AT, work)
        store(out, block * LANES, _volume.density(net.log_densities(work)))


@parallel_kernel
def densities(network: Network, points: NDArray, works: NDArray, out: NDArray) -> None:
    """`points` has four columns, and `out` is padded to whole lanes."""
    for share in numba.prange(len(works)):
        _densities_share(np.int64(share), len(works), network, points, works[share], out)
