"""From the gradients of pixels to those of the networks and the table.

`chosen` is three arrays. The first has a row of ROW numbers for each chosen sample: the gradients of its four outputs;
its ray and slot, as integer bits; and its distance. The second has the gradients of its features and then of the
colour network's inputs, in half precision and in units of `_unit`. The third has each ray's harmonics.

The networks have a kernel each, since the sums for both would not fit in registers. Their programs take blocks of
samples in turn, and add to the gradient once, at the end. A matrix's gradient is summed with its HIDDEN side first,
since Hopper's fastest products have 64 rows. The matrices are loaded anew for each block, or older GPUs would try to
keep them in registers.
"""

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import any_lane, load_numbers, load_quad, load_vector, reserve, store_quad
from viewsmith.kernels.cuda.ngp import network as net
from viewsmith.kernels.cuda.ngp import uniforms
from viewsmith.kernels.cuda.ngp.forward import PIXEL_COLUMNS, RAY_COLUMNS, SAMPLE_COLUMNS, locate
from viewsmith.kernels.formulas import volume

_volume = bind(volume)

WARP = tl.constexpr(32)
ROW, _HALVES = tl.constexpr(8), tl.constexpr(net.FEATURES.value + net.OUTPUTS.value)
# The largest gradient is scaled to this. Half precision then has room for the networks to multiply it by 4,000, and
# keeps all its digits for gradients 250,000 times smaller.
_SCALED = tl.constexpr(16.0)


@triton.jit
def choose_samples(
    integers: tl.tensor, reals: tl.tensor, traced: tl.tuple, tape: tl.tuple, chosen: tl.tuple, counters: tl.tensor
) -> None:
    """Walk each ray from back to front."""
    rays, pixels, lasts, d_pixels = traced
    samples, previous = tape[1:3]
    distortion, roulette, fade = load_numbers(reals + uniforms.DISTORTION, 3)
    ray = tl.program_id(0) * WARP + tl.arange(0, WARP)
    real = ray < tl.load(integers + uniforms.RAYS)
    if not any_lane(real):
        return
    slot, credit = tl.load(lasts + ray, real, -1), tl.load(rays + ray * RAY_COLUMNS + 7, real, 0.0)
    d_red, d_green, d_blue = load_vector(d_pixels + ray * PIXEL_COLUMNS, real)
    d_alpha, d_depth, d_moment = load_vector(d_pixels + ray * PIXEL_COLUMNS + 3, real)
    weight_sum, _, moment_sum = load_vector(pixels + ray * PIXEL_COLUMNS + 3, real)
    dx, dy, dz = load_vector(rays + ray * RAY_COLUMNS + 3, real)
    harmonics = chosen[2] + ray[:, None] * net.OUTPUTS + tl.arange(0, net.OUTPUTS)[None, :]
    tl.store(harmonics, net.direction_block(dx, dy, dz), real[:, None])
    behind = tl.zeros((WARP,), tl.float32)
    weight_behind, moment_behind, largest = behind, behind, behind
    while any_lane(slot >= 0):
        live, sample = slot >= 0, samples + slot * SAMPLE_COLUMNS
        earlier = tl.load(previous + slot, live, -1)
        red, green, blue, distance = load_quad(sample, live)
        optical_depth, weight, left = load_quad(sample + 4, live)[0:3]
        place = _volume.normalised_distance(distance)
        d_weight = d_red * red + d_green * green + d_blue * blue + d_alpha + d_depth * distance + d_moment * place
        d_weight += distortion * _volume.distortion_gradient(
            weight, place, weight_sum, moment_sum, weight_behind, moment_behind
        )
        credit, boost = _volume.roulette(credit, weight, roulette)
        kept = live & (boost > 0)
        boost *= _volume.gradient_scale(distance, fade)
        values = (
            boost * _volume.logit_gradient(red, weight, d_red),
            boost * _volume.logit_gradient(green, weight, d_green),
            boost * _volume.logit_gradient(blue, weight, d_blue),
            boost * _volume.log_density_gradient(optical_depth, left, d_weight, behind),
        )
        for index in tl.static_range(4):
            largest = tl.where(kept & (tl.abs(values[index]) > largest), tl.abs(values[index]), largest)
        if any_lane(kept):
            row = chosen[0] + reserve(counters + uniforms.CHOSEN, kept) * ROW
            store_quad(row, values, kept)
            links = ray.to(tl.float32, bitcast=True), slot.to(tl.float32, bitcast=True), distance, distance
            store_quad(row + 4, links, kept)
        behind += weight * d_weight
        weight_behind += weight
        moment_behind += weight * place
        slot = earlier
    if tl.max(largest) > 0:
        tl.atomic_max(counters + uniforms.LARGEST, tl.max(largest).to(tl.int32, bitcast=True), sem="relaxed")


@triton.jit
def _load_integer(at: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(at, live, 0.0).to(tl.int32, bitcast=True)


@triton.jit
def _unit(counters: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.load(counters + uniforms.LARGEST).to(tl.float32, bitcast=True), 1e-30) / _SCALED


@triton.jit
def _back(d_outputs: tl.tensor, matrix: tl.tensor, hidden: tl.tensor) -> tl.tensor:
    """The gradient of the `hidden` layer that `matrix` took, before its ReLU."""
    return tl.where(hidden > 0, net.half(tl.dot(d_outputs, tl.trans(matrix))), hidden)


@triton.jit
def _add_matrix(d_weights: tl.tensor, start: tl.constexpr, matrix: tl.tensor) -> None:
    tl.atomic_add(d_weights + net.matrix_offsets(start, matrix.shape[0], matrix.shape[1]), matrix, sem="relaxed")


@triton.jit
def _load_features(tape: tl.tuple, row: tl.tensor, live: tl.tensor) -> tl.tensor:
    slot = _load_integer(row + 5, live)
    return tl.load(tape[0] + slot * net.FEATURES + tl.arange(0, net.FEATURES)[None, :], live, 0.0)


@triton.jit
def colour_mlp_backward(
    weights: tl.tensor, tape: tl.tuple, chosen: tl.tuple, counters: tl.tensor, d_weights: tl.tensor, BLOCK: tl.constexpr
) -> None:
    count, first, unit = tl.load(counters + uniforms.CHOSEN), tl.program_id(0) * BLOCK, _unit(counters)
    if first >= count:
        return
    d_w3, d_w4 = tl.zeros((net.HIDDEN, net.OUTPUTS), tl.float32), tl.zeros((net.HIDDEN, net.HIDDEN), tl.float32)
    d_w3_direction, d_w5, outputs = d_w3, d_w3, tl.arange(0, net.OUTPUTS)[None, :]
    while first < count:
        matrices, index = net.load_matrices(weights), first + tl.arange(0, BLOCK)[:, None]
        live, row = index < count, chosen[0] + index * ROW
        directions = tl.load(chosen[2] + _load_integer(row + 4, live) * net.OUTPUTS + outputs, live, 0.0)
        geometry = net.half(net.density_network(matrices, _load_features(tape, row, live))[1])
        hidden2, hidden3 = net.colour_hidden_layers(matrices, geometry, directions)
        d_logits = net.half(tl.load(row + outputs, live & (outputs < 3), 0.0) * (1.0 / unit))
        d_w5 = tl.dot(tl.trans(hidden3), d_logits, d_w5)
        d_hidden3 = _back(d_logits, matrices[5], hidden3)
        d_w4 = tl.dot(tl.trans(hidden2), d_hidden3, d_w4)
        d_hidden2 = _back(d_hidden3, matrices[4], hidden2)
        d_w3 = tl.dot(tl.trans(d_hidden2), geometry, d_w3)
        d_w3_direction = tl.dot(tl.trans(d_hidden2), directions, d_w3_direction)
        d_geometry = net.half(tl.dot(d_hidden2, tl.trans(matrices[2])))
        tl.store(chosen[1] + index * _HALVES + net.FEATURES + outputs, d_geometry, live)
        first += tl.num_programs(0) * BLOCK
    _add_matrix(d_weights, net.W3, tl.trans(d_w3) * unit)
    _add_matrix(d_weights, net.W3_DIRECTION, tl.trans(d_w3_direction) * unit)
    _add_matrix(d_weights, net.W4, d_w4 * unit)
    _add_matrix(d_weights, net.W5, d_w5 * unit)


@triton.jit
def density_mlp_backward(
    weights: tl.tensor, tape: tl.tuple, chosen: tl.tuple, counters: tl.tensor, d_weights: tl.tensor, BLOCK: tl.constexpr
) -> None:
    count, first, unit = tl.load(counters + uniforms.CHOSEN), tl.program_id(0) * BLOCK, _unit(counters)
    if first >= count:
        return
    d_w1, d_w2 = tl.zeros((net.HIDDEN, net.FEATURES), tl.float32), tl.zeros((net.HIDDEN, net.OUTPUTS), tl.float32)
    while first < count:
        matrices, index = net.load_matrices(weights), first + tl.arange(0, BLOCK)[:, None]
        live, row, own = index < count, chosen[0] + index * ROW, chosen[1] + index * _HALVES
        features, outputs = _load_features(tape, row, live), tl.arange(0, net.OUTPUTS)[None, :]
        d_density = tl.where(outputs == 0, tl.load(row + 3, live, 0.0) * (1.0 / unit), 0.0)
        d_geometry = net.half(tl.load(own + net.FEATURES + outputs, live, 0.0) + d_density)
        hidden = net.density_network(matrices, features)[0]
        d_w2 = tl.dot(tl.trans(hidden), d_geometry, d_w2)
        d_hidden = _back(d_geometry, matrices[1], hidden)
        d_w1 = tl.dot(tl.trans(d_hidden), features, d_w1)
        tl.store(own + tl.arange(0, net.FEATURES)[None, :], net.half(tl.dot(d_hidden, tl.trans(matrices[0]))), live)
        first += tl.num_programs(0) * BLOCK
    _add_matrix(d_weights, net.W1, tl.trans(d_w1) * unit)
    _add_matrix(d_weights, net.W2, d_w2 * unit)


@triton.jit
def hash_grid_backward(
    levels: tl.tensor,
    contracted: tl.tensor,
    rays: tl.tensor,
    chosen: tl.tuple,
    counters: tl.tensor,
    d_table: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """A thread to each chosen sample on each level. One level follows another, so its gradient stays in the cache."""
    count, first, unit = tl.load(counters + uniforms.CHOSEN), tl.program_id(0) * BLOCK, _unit(counters)
    shapes = net.load_levels(levels, tl.program_id(1))
    while first < count:
        index = first + tl.arange(0, BLOCK)
        live, row = index < count, chosen[0] + index * ROW
        ray = rays + _load_integer(row + 4, live) * RAY_COLUMNS
        point = locate(load_vector(ray, live) + load_vector(ray + 3, live), tl.load(row + 6, live, 0.0), contracted)[
            0:3
        ]
        own = (chosen[1] + index * _HALVES + tl.program_id(1) * 4)[:, None] + tl.arange(0, 4)[None, :]
        d_features = tl.load(own, live[:, None], 0.0).to(tl.float32) * unit
        for which in tl.static_range(8):
            offsets, weight = net.corner_offsets(shapes, point, which)
            tl.atomic_add(d_table + offsets, weight * d_features, live[:, None], sem="relaxed")
        first += tl.num_programs(0) * BLOCK
