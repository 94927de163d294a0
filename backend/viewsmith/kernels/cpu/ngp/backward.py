"""From the gradients of pixels to those of the networks and the table."""

import numba
import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import lane_numbers, load, load_quads, prefetch, store
from viewsmith.kernels.cpu.ngp import network as net
from viewsmith.kernels.cpu.ngp.forward import ray_of
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas import marching, volume
from viewsmith.kernels.formulas.ngp.layout import (
    CHOSEN_COLUMNS,
    FEATURES,
    LEVELS,
    OUTPUTS,
    BackwardOptions,
    Network,
    Tape,
)

_marching, _volume = bind(marching), bind(volume)

# A thread's `queue` has a row for each waiting sample: the gradients of its four outputs, then its direction and point.
_DIRECTION, _POINT, _SLOT = 4, 8, 12


@subroutine
def _flush(job: tuple, queue: NDArray, first: int, work: NDArray, d_weights: NDArray) -> None:
    """Run the queued samples through the networks and back, into the block of `tape.chosen` from row `first`."""
    network, transposed, tape, contracted = job
    for lane in range(LANES):
        for column in range(0, FEATURES, LANES):
            features = load(tape.features, np.int64(queue[lane, _SLOT]) * FEATURES + column)
            store(work, net.INPUT_AT + lane * FEATURES + column, features)
    rows = lane_numbers() * OUTPUTS
    direction, point = load_quads(queue, _DIRECTION, rows), load_quads(queue, _POINT, rows)
    net.density_network(network.weights, work, net.INPUT_AT, work)
    net.set_directions(direction[0], direction[1], direction[2], work)
    net.colour_hidden_layers(network.weights, work)
    net.networks_backward(transposed, queue, work, d_weights)
    at = first * CHOSEN_COLUMNS
    for column in range(0, FEATURES, 4):
        quad = load_quads(work, net.INPUT_AT + column, lane_numbers() * FEATURES)
        for component in range(4):
            store(tape.chosen, at + (column + component) * LANES, quad[component])
    located = _marching.locate(point[0], point[1], point[2], contracted)
    for axis in range(3):
        store(tape.chosen, at + (FEATURES + axis) * LANES, located[axis])


@inlined
def _enqueue(row: NDArray, ray: NDArray, sample: NDArray, d_pixel: NDArray, boost: float) -> None:
    for axis in range(3):
        row[axis] = boost * _volume.logit_gradient(sample[axis], sample[5], d_pixel[axis])
        row[_DIRECTION + axis], row[_POINT + axis] = ray[3 + axis], ray[axis] + sample[3] * ray[3 + axis]


@subroutine
def _networks_share(
    share: int,
    shares: int,
    job: tuple,
    traced: tuple,
    options: BackwardOptions,
    queue: NDArray,
    work: NDArray,
    d_weights: NDArray,
) -> int:
    tape = job[2]
    rays, pixels, last, d_pixels = traced
    start = share * (len(tape.previous) // shares // LANES * LANES)
    taken, count = 0, 0
    while ray_of(share, shares, taken) < len(rays):
        ray = ray_of(share, shares, taken)
        taken += 1
        slot, credit, d = last[ray], rays[ray, 7], d_pixels[ray]
        behind = weight_behind = moment_behind = np.float32(0)
        while slot >= 0:
            sample = tape.samples[slot]
            distance, optical_depth, weight, left = sample[3], sample[4], sample[5], sample[6]
            place = _volume.normalised_distance(distance)
            d_weight = d[0] * sample[0] + d[1] * sample[1] + d[2] * sample[2] + d[3] + d[4] * distance + d[5] * place
            d_weight += options.distortion * _volume.distortion_gradient(
                weight, place, pixels[ray, 3], pixels[ray, 5], weight_behind, moment_behind
            )
            credit, boost = _volume.roulette(credit, weight, options.roulette)
            if boost > 0:
                prefetch(tape.features, slot * FEATURES)
                prefetch(tape.features, slot * FEATURES + LANES)
                row, boost = queue[count % LANES], boost * _volume.gradient_scale(distance, options.fade)
                _enqueue(row, rays[ray], sample, d, boost)
                row[3], row[_SLOT] = boost * _volume.log_density_gradient(optical_depth, left, d_weight, behind), slot
                count += 1
                if count % LANES == 0:
                    _flush(job, queue, start + count - LANES, work, d_weights)
            behind += weight * d_weight
            weight_behind += weight
            moment_behind += weight * place
            slot = tape.previous[slot]
    if count % LANES:
        for lane in range(count % LANES, LANES):
            store(queue, lane * OUTPUTS, 0)
            queue[lane, _SLOT] = queue[0, _SLOT]
        _flush(job, queue, start + count // LANES * LANES, work, d_weights)
    return count


@subroutine
def _table_level(levels: NDArray, level: int, chosen: NDArray, counts: NDArray, d_table: NDArray) -> None:
    room = len(chosen) // len(counts) // LANES * LANES
    for share in range(len(counts)):
        for first in range(share * room, share * room + counts[share], LANES):
            net.encode_backward(levels, level, chosen, first * CHOSEN_COLUMNS, d_table)


@parallel_kernel
def backward(
    network: Network,
    transposed: NDArray,
    tape: Tape,
    contracted: float,
    traced: tuple,
    options: BackwardOptions,
    queues: NDArray,
    works: NDArray,
    counts: NDArray,
    d_weights: NDArray,
    d_table: NDArray,
) -> None:
    """Threads first own rays and a row of `d_weights`, then whole levels of `d_table`."""
    shares = len(works)
    for share in numba.prange(shares):
        job = network, transposed, tape, contracted
        counts[share] = _networks_share(
            np.int64(share), shares, job, traced, options, queues[share], works[share], d_weights[share]
        )
    for share in numba.prange(shares):
        for level in range(np.int64(share), LEVELS, shares):
            _table_level(network.levels, level, tape.chosen, counts, d_table)
