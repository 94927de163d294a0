"""The hash grid and its two small networks, on sixteen samples at a time.

Activations lie in a thread's `work` array, one row for each sample. The backward pass overwrites them with gradients.
"""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu.compiler import bind, inlined, subroutine
from viewsmith.kernels.cpu.lanes import add_quads, full, lane_numbers, load, load_numbers, load_quads, store_quads
from viewsmith.kernels.cpu.ngp.matmul import product
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas import harmonics
from viewsmith.kernels.formulas.ngp import hash_grid
from viewsmith.kernels.formulas.ngp.layout import (
    FEATURES,
    HIDDEN,
    LAYER_STARTS,
    LAYERS,
    LEVELS,
    OUTPUTS,
    WEIGHTS,
    Network,
)

_harmonics, _hash_grid = bind(harmonics), bind(hash_grid)

JOINED = 2 * OUTPUTS  # A row of the colour network's input; its first value is the log density.
INPUT_AT, _HIDDEN1_AT, JOINED_AT, _HIDDEN2_AT, _HIDDEN3_AT, COLOUR_AT, WORK_SIZE = accumulate(
    (LANES * width for width in (FEATURES, HIDDEN, JOINED, HIDDEN, HIDDEN, OUTPUTS)), initial=0
)
_W1, _W2, _W3, _W4, _W5 = LAYER_STARTS

# `weights[TRANSPOSING]` has every layer as [outputs, inputs].
TRANSPOSING = np.concatenate(
    [
        part.reshape(shape).T.ravel()
        for part, shape in zip(np.split(np.arange(WEIGHTS), LAYER_STARTS[1:]), LAYERS, strict=True)
    ]
)

_widen = product((LANES, FEATURES, HIDDEN), "relu")
_deepen = product((LANES, HIDDEN, HIDDEN), "relu")
_narrow = product((LANES, HIDDEN, OUTPUTS), "store")
_narrow_to_joined = product((LANES, HIDDEN, OUTPUTS), "store", out_stride=JOINED)

_widen_weights = product((FEATURES, LANES, HIDDEN), "add", a_strides=(1, FEATURES))
_deepen_weights = product((HIDDEN, LANES, HIDDEN), "add", a_strides=(1, HIDDEN))
_narrow_weights = product((HIDDEN, LANES, OUTPUTS), "add", a_strides=(1, HIDDEN))

_back_from_colour = product((LANES, 3, HIDDEN), "gate", a_strides=(OUTPUTS, 1))
_back_from_deep = product((LANES, HIDDEN, HIDDEN), "gate")
_back_to_joined = product((LANES, HIDDEN, OUTPUTS), "store", b_stride=JOINED)
_back_from_narrow = product((LANES, OUTPUTS, HIDDEN), "gate")
_back_to_features = product((LANES, HIDDEN, FEATURES), "store")


@inlined
def encode(network: Network, x: Any, y: Any, z: Any, features: NDArray, at: int) -> None:
    """Write the features of sixteen points as rows of `features`, from element `at` on."""
    for level in range(LEVELS):
        resolution, first, entries = load_numbers(network.levels, 3 * level, 3)
        a = b = c = d = full(0)
        for which in range(8):
            entry, weight = _hash_grid.corner(x, y, z, which, resolution, entries)
            quad = load_quads(network.table, first * 4, entry * 4)
            a, b, c, d = a + weight * quad[0], b + weight * quad[1], c + weight * quad[2], d + weight * quad[3]
        store_quads(features, at + level * 4, lane_numbers() * FEATURES, (a, b, c, d))


@inlined
def encode_backward(levels: NDArray, level: int, block: NDArray, at: int, d_table: NDArray) -> None:
    """Add one level's gradient from a block of rows of lanes: FEATURES gradients, then x, y and z."""
    point = at + FEATURES * LANES
    x, y, z = load(block, point), load(block, point + LANES), load(block, point + 2 * LANES)
    at += level * 4 * LANES
    a, b, c, d = load(block, at), load(block, at + LANES), load(block, at + 2 * LANES), load(block, at + 3 * LANES)
    resolution, first, entries = load_numbers(levels, 3 * level, 3)
    for which in range(8):
        entry, weight = _hash_grid.corner(x, y, z, which, resolution, entries)
        add_quads(d_table, first * 4, entry * 4, (weight * a, weight * b, weight * c, weight * d))


@subroutine
def density_network(weights: NDArray, features: NDArray, at: int, work: NDArray) -> None:
    _widen(features, at, weights, _W1, work, _HIDDEN1_AT)
    _narrow_to_joined(work, _HIDDEN1_AT, weights, _W2, work, JOINED_AT)


@inlined
def log_densities(work: NDArray) -> Any:
    return load_quads(work, JOINED_AT, lane_numbers() * JOINED)[0]


@inlined
def set_directions(dx: Any, dy: Any, dz: Any, work: NDArray) -> None:
    basis, rows = _harmonics.basis(dx, dy, dz), lane_numbers() * JOINED
    store_quads(work, JOINED_AT + OUTPUTS, rows, basis[0:4])
    store_quads(work, JOINED_AT + OUTPUTS + 4, rows, basis[4:8])
    store_quads(work, JOINED_AT + OUTPUTS + 8, rows, basis[8:12])
    store_quads(work, JOINED_AT + OUTPUTS + 12, rows, basis[12:16])


@subroutine
def colour_hidden_layers(weights: NDArray, work: NDArray) -> None:
    _widen(work, JOINED_AT, weights, _W3, work, _HIDDEN2_AT)
    _deepen(work, _HIDDEN2_AT, weights, _W4, work, _HIDDEN3_AT)


@inlined
def colour_logits(weights: NDArray, work: NDArray) -> Any:
    _narrow(work, _HIDDEN3_AT, weights, _W5, work, COLOUR_AT)
    return load_quads(work, COLOUR_AT, lane_numbers() * OUTPUTS)


@subroutine
def networks_backward(transposed: NDArray, d_outputs: NDArray, work: NDArray, d_weights: NDArray) -> None:
    """Leaves the features' gradients at INPUT_AT.

    A row of `d_outputs` [LANES, OUTPUTS] has those of the three colour logits, then of the log density, then zeros.
    """
    for lane in range(LANES):
        for column in range(OUTPUTS):
            work[COLOUR_AT + lane * OUTPUTS + column] = d_outputs[lane, column] if column < 3 else np.float32(0)
    _narrow_weights(work, _HIDDEN3_AT, work, COLOUR_AT, d_weights, _W5)
    _back_from_colour(work, COLOUR_AT, transposed, _W5, work, _HIDDEN3_AT)
    _deepen_weights(work, _HIDDEN2_AT, work, _HIDDEN3_AT, d_weights, _W4)
    _back_from_deep(work, _HIDDEN3_AT, transposed, _W4, work, _HIDDEN2_AT)
    _widen_weights(work, JOINED_AT, work, _HIDDEN2_AT, d_weights, _W3)
    _back_to_joined(work, _HIDDEN2_AT, transposed, _W3, work, COLOUR_AT)
    for lane in range(LANES):
        work[COLOUR_AT + lane * OUTPUTS] += d_outputs[lane, 3]
    _narrow_weights(work, _HIDDEN1_AT, work, COLOUR_AT, d_weights, _W2)
    _back_from_narrow(work, COLOUR_AT, transposed, _W2, work, _HIDDEN1_AT)
    _widen_weights(work, INPUT_AT, work, _HIDDEN1_AT, d_weights, _W1)
    _back_to_features(work, _HIDDEN1_AT, transposed, _W1, work, INPUT_AT)
