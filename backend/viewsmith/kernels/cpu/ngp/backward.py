"""From the gradients of pixels to those of the networks and the table."""

import numba
import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import bind, inlined, parallel_kernel, subroutine
from viewsmith.kernels.cpu.lanes import lane_numbers, load, load_numbers, load_quads, prefetch, store
from viewsmith.kernels.cpu.ngp import network as net
from viewsmith.kernels.cpu.ngp.forward import ray_of
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas import marching, volume
from viewsmith.kernels.formulas.ngp import batch
from viewsmith.kernels.formulas.ngp.layout import (
    CHOSEN_COLUMNS,
    CREDIT,
    DIRECTION,
    FEATURES,
    LEVELS,
    ORIGIN,
    OUTPUTS,
    PIXEL_COLUMNS,
    SAMPLE_COLUMNS,
    BackwardOptions,
    Network,
    RaySums,
    Sample,
    Tape,
    Traced,
)

_batch, _marching, _volume = map(bind, (batch, marching, volume))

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
def load_sums(pixels: NDArray, ray: int) -> RaySums:
    return RaySums(*load_numbers(pixels, ray * PIXEL_COLUMNS, PIXEL_COLUMNS))


@inlined
def _enqueue(row: NDArray, ray: NDArray, distance: float, slot: int, d_outputs: tuple) -> None:
    for output in range(len(d_outputs)):
        row[output] = d_outputs[output]
    for axis in range(3):
        row[_DIRECTION + axis] = ray[DIRECTION + axis]
        row[_POINT + axis] = ray[ORIGIN + axis] + distance * ray[DIRECTION + axis]
    row[_SLOT] = slot


@subroutine
def _networks_share(
    share: int,
    shares: int,
    job: tuple,
    traced: Traced,
    d_pixels: NDArray,
    options: BackwardOptions,
    queue: NDArray,
    work: NDArray,
    d_weights: NDArray,
) -> int:
    _, _, tape, _ = job
    rays, pixels, last = traced
    start = share * (len(tape.previous) // shares // LANES * LANES)
    taken, count = 0, 0
    while ray_of(share, shares, taken) < len(rays):
        ray = ray_of(share, shares, taken)
        taken += 1
        slot, credit = last[ray], rays[ray, CREDIT]
        pixel, d_pixel = load_sums(pixels, ray), load_sums(d_pixels, ray)
        behind = weight_behind = moment_behind = np.float32(0)
        while slot >= 0:
            sample = Sample(*load_numbers(tape.samples, slot * SAMPLE_COLUMNS, SAMPLE_COLUMNS))
            weight = sample.weight
            d_weight, place = _batch.weight_gradient(
                sample, pixel, d_pixel, weight_behind, moment_behind, options.distortion
            )
            credit, boost = _volume.roulette(credit, weight, options.roulette)
            if boost > 0:
                prefetch(tape.features, slot * FEATURES)
                prefetch(tape.features, slot * FEATURES + LANES)
                boost *= _volume.gradient_scale(sample.distance, options.fade)
                d_outputs = _batch.output_gradients(sample, d_pixel, d_weight, behind, boost)
                _enqueue(queue[count % LANES], rays[ray], sample.distance, slot, d_outputs)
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
    traced: Traced,
    d_pixels: NDArray,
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
            np.int64(share), shares, job, traced, d_pixels, options, queues[share], works[share], d_weights[share]
        )
    for share in numba.prange(shares):
        for level in range(np.int64(share), LEVELS, shares):
            _table_level(network.levels, level, tape.chosen, counts, d_table)
