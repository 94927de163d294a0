"""From the gradients of pixels to those of the networks and the table.

A row of the tape's `chosen` holds the gradients of a sample's four outputs, then its ray and slot as integer bits.
"""

import triton
import triton.language as tl

from viewsmith.kernels.formulas import marching, volume
from viewsmith.kernels.gpu import ngp_network as net
from viewsmith.kernels.gpu.compiler import bind
from viewsmith.kernels.gpu.ngp_forward import (
    PIXEL_COLUMNS,
    RAY_COLUMNS,
    SAMPLE_COLUMNS,
    any_lane,
    load_vector,
    reserve,
)

_marching, _volume = bind(marching), bind(volume)

_ROW = tl.constexpr(8)


@triton.jit(do_not_specialize=["ray_count"])
def choose_samples(
    rays: tl.tensor,
    pixels: tl.tensor,
    lasts: tl.tensor,
    d_pixels: tl.tensor,
    ray_count: tl.tensor,
    tape_samples: tl.tensor,
    tape_previous: tl.tensor,
    chosen: tl.tensor,
    counter: tl.tensor,
    distortion: tl.tensor,
    roulette: tl.tensor,
    fade: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Walk each ray from back to front."""
    ray = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = ray < ray_count
    slot, credit = tl.load(lasts + ray, real, -1), tl.load(rays + ray * RAY_COLUMNS + 7, real, 0.0)
    d_red, d_green, d_blue = load_vector(d_pixels + ray * PIXEL_COLUMNS, real)
    d_alpha, d_depth, d_moment = load_vector(d_pixels + ray * PIXEL_COLUMNS + 3, real)
    weight_sum, _, moment_sum = load_vector(pixels + ray * PIXEL_COLUMNS + 3, real)
    behind = tl.zeros((BLOCK,), tl.float32)
    weight_behind, moment_behind = behind, behind
    while any_lane(slot >= 0):
        live, sample = slot >= 0, tape_samples + slot * SAMPLE_COLUMNS
        red, green, blue = load_vector(sample, live)
        distance, thickness, weight = load_vector(sample + 3, live)
        place = _volume.remoteness(distance)
        d_weight = d_red * red + d_green * green + d_blue * blue + d_alpha + d_depth * distance + d_moment * place
        d_weight += distortion * _volume.distortion_gradient(
            weight, place, weight_sum, moment_sum, weight_behind, moment_behind
        )
        credit, boost = _volume.roulette(credit, weight, roulette)
        kept = live & (boost > 0)
        boost *= _volume.near_fade(distance, fade)
        values = (
            boost * _volume.logit_gradient(red, weight, d_red),
            boost * _volume.logit_gradient(green, weight, d_green),
            boost * _volume.logit_gradient(blue, weight, d_blue),
            boost * _volume.log_density_gradient(thickness, tl.load(sample + 6, live, 0.0), d_weight, behind),
            ray.to(tl.float32, bitcast=True),
            slot.to(tl.float32, bitcast=True),
        )
        row = chosen + reserve(counter, kept) * _ROW
        for index in tl.static_range(6):
            tl.store(row + index, values[index], kept)
        behind += weight * d_weight
        weight_behind += weight
        moment_behind += weight * place
        slot = tl.load(tape_previous + slot, live, -1)


@triton.jit
def _back(d_outputs: tl.tensor, weights: tl.tensor, start: tl.constexpr, inputs: tl.constexpr) -> tl.tensor:
    return tl.dot(d_outputs, tl.trans(tl.load(weights + net.matrix_offsets(start, inputs, d_outputs.shape[1]))))


@triton.jit
def _add_matrix(d_weights: tl.tensor, start: tl.constexpr, matrix: tl.tensor) -> None:
    tl.atomic_add(d_weights + net.matrix_offsets(start, matrix.shape[0], matrix.shape[1]), matrix, sem="relaxed")


@triton.jit
def networks_and_table(
    weights: tl.tensor,
    levels: tl.tensor,
    shell: tl.tensor,
    rays: tl.tensor,
    tape_features: tl.tensor,
    tape_samples: tl.tensor,
    chosen: tl.tensor,
    counter: tl.tensor,
    d_weights: tl.tensor,
    d_table: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Programs take blocks of chosen samples in turn, and add to the networks' gradients once, at the end."""
    count, outputs = tl.load(counter), tl.arange(0, net.OUTPUTS)[None, :]
    d_w1, d_w2 = tl.zeros((net.FEATURES, net.HIDDEN), tl.float32), tl.zeros((net.HIDDEN, net.OUTPUTS), tl.float32)
    d_w3, d_w4 = tl.zeros((net.OUTPUTS, net.HIDDEN), tl.float32), tl.zeros((net.HIDDEN, net.HIDDEN), tl.float32)
    d_w3_direction, d_w5 = d_w3, d_w2
    first = tl.program_id(0) * BLOCK
    while first < count:
        index = first + tl.arange(0, BLOCK)
        live, row = index < count, chosen + index * _ROW
        ray = rays + tl.load(row + 4, live, 0.0).to(tl.int32, bitcast=True) * RAY_COLUMNS
        slot = tl.load(row + 5, live, 0.0).to(tl.int32, bitcast=True)
        columns = tl.arange(0, net.FEATURES)[None, :]
        features = tl.load(tape_features + slot[:, None] * net.FEATURES + columns, live[:, None], 0.0)
        dx, dy, dz = load_vector(ray + 3, live)
        directions = net.direction_block(dx, dy, dz)
        hidden1, geometry = net.density_network(weights, features)
        hidden2, hidden3 = net.colour_hidden_layers(weights, geometry, directions)

        d_logits = tl.load(row[:, None] + outputs, live[:, None] & (outputs < 3), 0.0)
        d_w5 += tl.dot(tl.trans(hidden3), d_logits)
        d_hidden3 = tl.where(hidden3 > 0, _back(d_logits, weights, net.W5, net.HIDDEN), 0.0)
        d_w4 += tl.dot(tl.trans(hidden2), d_hidden3)
        d_hidden2 = tl.where(hidden2 > 0, _back(d_hidden3, weights, net.W4, net.HIDDEN), 0.0)
        d_w3 += tl.dot(tl.trans(geometry), d_hidden2)
        d_w3_direction += tl.dot(tl.trans(directions), d_hidden2)
        d_geometry = _back(d_hidden2, weights, net.W3, net.OUTPUTS)
        d_geometry += tl.where(outputs == 0, tl.load(row + 3, live, 0.0)[:, None], 0.0)
        d_w2 += tl.dot(tl.trans(hidden1), d_geometry)
        d_hidden1 = tl.where(hidden1 > 0, _back(d_geometry, weights, net.W2, net.HIDDEN), 0.0)
        d_w1 += tl.dot(tl.trans(features), d_hidden1)
        d_features = tl.reshape(_back(d_hidden1, weights, net.W1, net.FEATURES), (BLOCK, net.LEVELS, 4))

        ox, oy, oz = load_vector(ray, live)
        distance = tl.load(tape_samples + slot * SAMPLE_COLUMNS + 3, live, 0.0)
        u, v, w, _ = _marching.locate(ox + distance * dx, oy + distance * dy, oz + distance * dz, shell)
        for which in tl.static_range(8):
            offsets, weight = net.corner_offsets(levels, u, v, w, which)
            tl.atomic_add(d_table + offsets, weight * d_features, live[:, None, None], sem="relaxed")
        first += tl.num_programs(0) * BLOCK
    _add_matrix(d_weights, net.W1, d_w1)
    _add_matrix(d_weights, net.W2, d_w2)
    _add_matrix(d_weights, net.W3, d_w3)
    _add_matrix(d_weights, net.W3_DIRECTION, d_w3_direction)
    _add_matrix(d_weights, net.W4, d_w4)
    _add_matrix(d_weights, net.W5, d_w5)
