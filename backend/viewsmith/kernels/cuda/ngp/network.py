"""The hash grid and its two small networks, on a block of samples.

The table, the weights and each layer's inputs are in half precision. Interpolation and every sum are in single.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import split_quad
from viewsmith.kernels.formulas import harmonics
from viewsmith.kernels.formulas.ngp import hash_grid, layout

_harmonics, _hash_grid = bind(harmonics), bind(hash_grid)

LEVELS, FEATURES = tl.constexpr(layout.LEVELS), tl.constexpr(layout.FEATURES)
HIDDEN, OUTPUTS = tl.constexpr(layout.HIDDEN), tl.constexpr(layout.OUTPUTS)
W1, W2, W3, W4, W5 = map(tl.constexpr, layout.LAYER_STARTS)
# The third layer is taken in halves, so that its two inputs need not be joined.
W3_DIRECTION = tl.constexpr(layout.LAYER_STARTS[2] + layout.OUTPUTS * layout.HIDDEN)
_LARGEST_HALF = tl.constexpr(65504.0)


class Matrices(NamedTuple):
    density_in: Any
    density_out: Any
    geometry_in: Any
    direction_in: Any
    colour_hidden: Any
    colour_out: Any


@triton.jit
def _clamped(x: tl.tensor, least: tl.constexpr) -> tl.tensor:
    """Clamping after rounding takes one instruction for two numbers."""
    low, high = tl.full(x.shape, least, tl.float16), tl.full(x.shape, _LARGEST_HALF, tl.float16)
    return tl.minimum(tl.maximum(x.to(tl.float16), low), high)


@triton.jit
def half(x: tl.tensor) -> tl.tensor:
    """Never infinite."""
    return _clamped(x, -_LARGEST_HALF)


@triton.jit
def relu(x: tl.tensor) -> tl.tensor:
    return _clamped(x, 0.0)


@triton.jit
def load_levels(levels: tl.tensor, level: tl.tensor) -> tl.tuple:
    return tl.load(levels + 3 * level), tl.load(levels + 3 * level + 1), tl.load(levels + 3 * level + 2)


@triton.jit
def corner_offsets(shapes: tl.tuple, point: tl.tuple, which: tl.constexpr) -> tuple:
    """One corner's place in the table [lanes, 4], and its weight [lanes, 1]."""
    resolution, first, entries = shapes
    entry, weight = _hash_grid.corner(point[0], point[1], point[2], tl.full((1,), which, tl.int32), resolution, entries)
    return ((first + entry) * 4)[:, None] + tl.arange(0, 4)[None, :], weight[:, None]


@triton.jit
def _for_each_level(values: tl.tensor) -> tl.tensor:
    return tl.reshape(tl.broadcast_to(values[None, :], (LEVELS, values.shape[0])), (LEVELS * values.shape[0],))


@triton.jit
def encode(table: tl.tensor, levels: tl.tensor, u: tl.tensor, v: tl.tensor, w: tl.tensor) -> tl.tensor:
    """Every point must lie in the grid. An idle lane's is best at 0, where the lookups all hit the cache.

    Levels lie end to end in one flat block, which every version of Triton deals out as a sample to each thread.
    """
    point = _for_each_level(u), _for_each_level(v), _for_each_level(w)
    shapes = load_levels(levels, tl.arange(0, LEVELS * u.shape[0]) // u.shape[0])
    features = tl.zeros((LEVELS * u.shape[0], 4), tl.float32)
    for which in tl.static_range(8):
        offsets, weight = corner_offsets(shapes, point, which)
        features += weight * tl.load(table + offsets).to(tl.float32)
    by_level = tl.reshape(features.to(tl.float16), (LEVELS, u.shape[0], 4))
    return tl.reshape(tl.permute(by_level, (1, 0, 2)), (u.shape[0], FEATURES))


@triton.jit
def matrix_offsets(start: tl.constexpr, inputs: tl.constexpr, outputs: tl.constexpr) -> tl.tensor:
    return start + tl.arange(0, inputs)[:, None] * outputs + tl.arange(0, outputs)[None, :]


@triton.jit
def load_matrices(weights: tl.tensor) -> Matrices:
    return Matrices(
        tl.load(weights + matrix_offsets(W1, FEATURES, HIDDEN)),
        tl.load(weights + matrix_offsets(W2, HIDDEN, OUTPUTS)),
        tl.load(weights + matrix_offsets(W3, OUTPUTS, HIDDEN)),
        tl.load(weights + matrix_offsets(W3_DIRECTION, OUTPUTS, HIDDEN)),
        tl.load(weights + matrix_offsets(W4, HIDDEN, HIDDEN)),
        tl.load(weights + matrix_offsets(W5, HIDDEN, OUTPUTS)),
    )


@triton.jit
def first_columns(block: tl.tensor) -> tl.tuple:
    """Four of the OUTPUTS."""
    quads = tl.reshape(block, (block.shape[0], OUTPUTS // 4, 4))
    return split_quad(tl.sum(tl.where(tl.arange(0, OUTPUTS // 4)[None, :, None] == 0, quads, 0.0), 1))


@triton.jit
def density_hidden_layer(matrices: Matrices, features: tl.tensor) -> tl.tensor:
    return relu(tl.dot(features, matrices.density_in))


@triton.jit
def density_network(matrices: Matrices, features: tl.tensor) -> tl.tensor:
    """The first of its outputs is the log density."""
    return tl.dot(density_hidden_layer(matrices, features), matrices.density_out)


@triton.jit
def _paired(values: tl.tuple) -> tl.tuple:
    pairs = ()
    for index in tl.static_range(len(values) // 2):
        pairs += (tl.join(values[index], values[index + len(values) // 2]),)  # type: ignore[assignment]
    return pairs


@triton.jit
def direction_block(dx: tl.tensor, dy: tl.tensor, dz: tl.tensor) -> tl.tensor:
    block = _paired(_paired(_paired(_paired(_harmonics.basis(dx, dy, dz)))))[0]
    return tl.reshape(block.to(tl.float16), (dx.shape[0], OUTPUTS))


@triton.jit
def colour_hidden_layers(matrices: Matrices, geometry: tl.tensor, directions: tl.tensor) -> tuple:
    first = relu(tl.dot(geometry, matrices.geometry_in, tl.dot(directions, matrices.direction_in)))
    return first, relu(tl.dot(first, matrices.colour_hidden))
