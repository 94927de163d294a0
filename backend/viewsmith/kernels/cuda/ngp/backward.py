"""From the gradients of pixels to those of the networks and the table.

The networks have a kernel each, since the sums for both would not fit in registers. Their programs take blocks of
samples in turn, and add to the gradient once, at the end. A matrix's gradient is summed with its HIDDEN side first,
since Hopper's fastest products have 64 rows. The matrices are loaded anew for each block, or older GPUs would try to
keep them in registers.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import any_lane, load_numbers, load_quad, load_vector, reserve, store_quad
from viewsmith.kernels.cuda.ngp import network as net
from viewsmith.kernels.cuda.ngp import uniforms
from viewsmith.kernels.cuda.ngp.forward import load_line, locate
from viewsmith.kernels.formulas import volume
from viewsmith.kernels.formulas.ngp import batch, layout
from viewsmith.kernels.formulas.ngp.layout import RaySums, Sample, Tape, Traced

_batch, _layout, _volume = map(bind, (batch, layout, volume))

WARP = tl.constexpr(32)
# Columns of a chosen sample's row: the gradients of its four outputs; its ray and slot, as integer bits; its distance.
_D_LOG_DENSITY, _RAY, _SLOT, _DISTANCE, ROW = map(tl.constexpr, (3, 4, 5, 6, 8))
_HALVES = tl.constexpr(net.FEATURES.value + net.OUTPUTS.value)
# The largest gradient is scaled to this. Half precision then has room for the networks to multiply it by 4,000, and
# keeps all its digits for gradients 250,000 times smaller.
_SCALED = tl.constexpr(16.0)


class Chosen(NamedTuple):
    rows: Any  # [samples, ROW]
    d_inputs: Any  # The gradients of each one's features and geometry, in half precision and in units of `_unit`
    directions: Any  # [rays, OUTPUTS]: their harmonics


@triton.jit
def load_sums(pixels: tl.tensor, ray: tl.tensor, real: tl.tensor) -> RaySums:
    row = pixels + ray * _layout.PIXEL_COLUMNS
    return RaySums(*(load_vector(row, real) + load_vector(row + 3, real)))


@triton.jit
def choose_samples(
    integers: tl.tensor,
    reals: tl.tensor,
    traced: Traced,
    d_pixels: tl.tensor,
    tape: Tape,
    chosen: Chosen,
    counters: tl.tensor,
) -> None:
    """Walk each ray from back to front."""
    distortion, roulette, fade = load_numbers(reals + uniforms.DISTORTION, 3)
    ray = tl.program_id(0) * WARP + tl.arange(0, WARP)
    real = ray < tl.load(integers + uniforms.RAYS)
    if not any_lane(real):
        return
    own = traced.rays + ray * _layout.RAY_COLUMNS
    slot, credit = tl.load(traced.last + ray, real, -1), tl.load(own + _layout.CREDIT, real, 0.0)
    pixel, d_pixel = load_sums(traced.pixels, ray, real), load_sums(d_pixels, ray, real)
    dx, dy, dz = load_vector(own + _layout.DIRECTION, real)
    harmonics = chosen.directions + ray[:, None] * net.OUTPUTS + tl.arange(0, net.OUTPUTS)[None, :]
    tl.store(harmonics, net.direction_block(dx, dy, dz), real[:, None])
    behind = tl.zeros((WARP,), tl.float32)
    weight_behind, moment_behind, largest = behind, behind, behind
    while any_lane(slot >= 0):
        live, stored = slot >= 0, tape.samples + slot * _layout.SAMPLE_COLUMNS
        earlier = tl.load(tape.previous + slot, live, -1)
        sample = Sample(*(load_quad(stored, live) + load_quad(stored + 4, live)))
        weight, distance = sample.weight, sample.distance
        d_weight, place = _batch.weight_gradient(sample, pixel, d_pixel, weight_behind, moment_behind, distortion)
        credit, boost = _volume.roulette(credit, weight, roulette)
        kept = live & (boost > 0)
        boost *= _volume.gradient_scale(distance, fade)
        values = _batch.output_gradients(sample, d_pixel, d_weight, behind, boost)
        for index in tl.static_range(4):
            largest = tl.where(kept & (tl.abs(values[index]) > largest), tl.abs(values[index]), largest)
        if any_lane(kept):
            row = chosen.rows + reserve(counters + uniforms.CHOSEN, kept) * ROW
            store_quad(row, values, kept)
            links = ray.to(tl.float32, bitcast=True), slot.to(tl.float32, bitcast=True), distance, distance
            store_quad(row + _RAY, links, kept)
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
def _load_features(tape: Tape, row: tl.tensor, live: tl.tensor) -> tl.tensor:
    slot = _load_integer(row + _SLOT, live)
    return tl.load(tape.features + slot * net.FEATURES + tl.arange(0, net.FEATURES)[None, :], live, 0.0)


@triton.jit
def colour_mlp_backward(
    weights: tl.tensor, tape: Tape, chosen: Chosen, counters: tl.tensor, d_weights: tl.tensor, BLOCK: tl.constexpr
) -> None:
    count, first, unit = tl.load(counters + uniforms.CHOSEN), tl.program_id(0) * BLOCK, _unit(counters)
    if first >= count:
        return
    d_w3, d_w4 = tl.zeros((net.HIDDEN, net.OUTPUTS), tl.float32), tl.zeros((net.HIDDEN, net.HIDDEN), tl.float32)
    d_w3_direction, d_w5, outputs = d_w3, d_w3, tl.arange(0, net.OUTPUTS)[None, :]
    while first < count:
        matrices, index = net.load_matrices(weights), first + tl.arange(0, BLOCK)[:, None]
        live, row = index < count, chosen.rows + index * ROW
        directions = tl.load(chosen.directions + _load_integer(row + _RAY, live) * net.OUTPUTS + outputs, live, 0.0)
        geometry = net.half(net.density_network(matrices, _load_features(tape, row, live)))
        hidden2, hidden3 = net.colour_hidden_layers(matrices, geometry, directions)
        d_logits = net.half(tl.load(row + outputs, live & (outputs < _D_LOG_DENSITY), 0.0) * (1.0 / unit))
        d_w5 = tl.dot(tl.trans(hidden3), d_logits, d_w5)
        d_hidden3 = _back(d_logits, matrices.colour_out, hidden3)
        d_w4 = tl.dot(tl.trans(hidden2), d_hidden3, d_w4)
        d_hidden2 = _back(d_hidden3, matrices.colour_hidden, hidden2)
        d_w3 = tl.dot(tl.trans(d_hidden2), geometry, d_w3)
        d_w3_direction = tl.dot(tl.trans(d_hidden2), directions, d_w3_direction)
        d_geometry = net.half(tl.dot(d_hidden2, tl.trans(matrices.geometry_in)))
        tl.store(chosen.d_inputs + index * _HALVES + net.FEATURES + outputs, d_geometry, live)
        first += tl.num_programs(0) * BLOCK
    _add_matrix(d_weights, net.W3, tl.trans(d_w3) * unit)
    _add_matrix(d_weights, net.W3_DIRECTION, tl.trans(d_w3_direction) * unit)
    _add_matrix(d_weights, net.W4, d_w4 * unit)
    _add_matrix(d_weights, net.W5, d_w5 * unit)


@triton.jit
def density_mlp_backward(
    weights: tl.tensor, tape: Tape, chosen: Chosen, counters: tl.tensor, d_weights: tl.tensor, BLOCK: tl.constexpr
) -> None:
    count, first, unit = tl.load(counters + uniforms.CHOSEN), tl.program_id(0) * BLOCK, _unit(counters)
    if first >= count:
        return
    d_w1, d_w2 = tl.zeros((net.HIDDEN, net.FEATURES), tl.float32), tl.zeros((net.HIDDEN, net.OUTPUTS), tl.float32)
    while first < count:
        matrices, index = net.load_matrices(weights), first + tl.arange(0, BLOCK)[:, None]
        live, row, own = index < count, chosen.rows + index * ROW, chosen.d_inputs + index * _HALVES
        features, outputs = _load_features(tape, row, live), tl.arange(0, net.OUTPUTS)[None, :]
        d_density = tl.where(outputs == 0, tl.load(row + _D_LOG_DENSITY, live, 0.0) * (1.0 / unit), 0.0)
        d_geometry = net.half(tl.load(own + net.FEATURES + outputs, live, 0.0) + d_density)
        hidden = net.density_hidden_layer(matrices, features)
        d_w2 = tl.dot(tl.trans(hidden), d_geometry, d_w2)
        d_hidden = _back(d_geometry, matrices.density_out, hidden)
        d_w1 = tl.dot(tl.trans(d_hidden), features, d_w1)
        tl.store(
            own + tl.arange(0, net.FEATURES)[None, :], net.half(tl.dot(d_hidden, tl.trans(matrices.density_in))), live
        )
        first += tl.num_programs(0) * BLOCK
    _add_matrix(d_weights, net.W1, tl.trans(d_w1) * unit)
    _add_matrix(d_weights, net.W2, d_w2 * unit)


@triton.jit
def hash_grid_backward(
    levels: tl.tensor,
    contracted: tl.tensor,
    rays: tl.tensor,
    chosen: Chosen,
    counters: tl.tensor,
    d_table: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """A thread to each chosen sample on each level. One level follows another, so its gradient stays in the cache."""
    count, first, unit = tl.load(counters + uniforms.CHOSEN), tl.program_id(0) * BLOCK, _unit(counters)
    shapes = net.load_levels(levels, tl.program_id(1))
    while first < count:
        index = first + tl.arange(0, BLOCK)
        live, row = index < count, chosen.rows + index * ROW
        ray = rays + _load_integer(row + _RAY, live) * _layout.RAY_COLUMNS
        point = locate(load_line(ray, live), tl.load(row + _DISTANCE, live, 0.0), contracted)[0:3]
        own = (chosen.d_inputs + index * _HALVES + tl.program_id(1) * 4)[:, None] + tl.arange(0, 4)[None, :]
        d_features = tl.load(own, live[:, None], 0.0).to(tl.float32) * unit
        for which in tl.static_range(8):
            offsets, weight = net.corner_offsets(shapes, point, which)
            tl.atomic_add(d_table + offsets, weight * d_features, live[:, None], sem="relaxed")
        first += tl.num_programs(0) * BLOCK
