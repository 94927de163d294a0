"""The hash grid and its two small networks, on a block of samples."""

import triton
import triton.language as tl

from viewsmith.kernels import ngp_layout as layout
from viewsmith.kernels.formulas import harmonics, hash_grid
from viewsmith.kernels.gpu.compiler import bind

_harmonics, _hash_grid = bind(harmonics), bind(hash_grid)

LEVELS, FEATURES = tl.constexpr(layout.LEVELS), tl.constexpr(layout.FEATURES)
HIDDEN, OUTPUTS = tl.constexpr(layout.HIDDEN), tl.constexpr(layout.OUTPUTS)
W1, W2, W3, W4, W5 = map(tl.constexpr, layout.LAYER_STARTS)
# The third layer is taken in halves, so that its two inputs need not be joined.
W3_DIRECTION = tl.constexpr(layout.LAYER_STARTS[2] + layout.OUTPUTS * layout.HIDDEN)


@triton.jit
def corner_offsets(levels: tl.tensor, u: tl.tensor, v: tl.tensor, w: tl.tensor, which: tl.constexpr) -> tuple:
    """One corner's place in the table [samples, LEVELS, 4], and its weight [samples, LEVELS, 1]."""
    rows = levels + 3 * tl.arange(0, LEVELS)[None, :]
    corner = tl.full((1, 1), which, tl.int32)
    entry, weight = _hash_grid.corner(u[:, None], v[:, None], w[:, None], corner, tl.load(rows), tl.load(rows + 2))
    return ((tl.load(rows + 1) + entry) * 4)[:, :, None] + tl.arange(0, 4)[None, None, :], weight[:, :, None]


@triton.jit
def encode(table: tl.tensor, levels: tl.tensor, u: tl.tensor, v: tl.tensor, w: tl.tensor, live: tl.tensor) -> tl.tensor:
    features = tl.zeros((u.shape[0], LEVELS, 4), tl.float32)
    for which in tl.static_range(8):
        offsets, weight = corner_offsets(levels, u, v, w, which)
        features += weight * tl.load(table + offsets, mask=live[:, None, None], other=0.0)
    return tl.reshape(features, (u.shape[0], FEATURES))


@triton.jit
def matrix_offsets(start: tl.constexpr, inputs: tl.constexpr, outputs: tl.constexpr) -> tl.tensor:
    return start + tl.arange(0, inputs)[:, None] * outputs + tl.arange(0, outputs)[None, :]


@triton.jit
def layer(x: tl.tensor, weights: tl.tensor, start: tl.constexpr, outputs: tl.constexpr) -> tl.tensor:
    return tl.dot(x, tl.load(weights + matrix_offsets(start, x.shape[1], outputs)))


@triton.jit
def column(block: tl.tensor, index: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(tl.arange(0, block.shape[1])[None, :] == index, block, 0.0), axis=1)


@triton.jit
def density_network(weights: tl.tensor, features: tl.tensor) -> tuple:
    """The hidden layer, and the outputs, of which the first is the log density."""
    hidden = tl.maximum(layer(features, weights, W1, HIDDEN), 0.0)
    return hidden, layer(hidden, weights, W2, OUTPUTS)


@triton.jit
def direction_block(dx: tl.tensor, dy: tl.tensor, dz: tl.tensor) -> tl.tensor:
    basis = _harmonics.basis(dx, dy, dz)
    block = tl.zeros((dx.shape[0], OUTPUTS), tl.float32)
    for index in tl.static_range(OUTPUTS):
        block = tl.where(tl.arange(0, OUTPUTS)[None, :] == index, basis[index][:, None], block)
    return block


@triton.jit
def colour_hidden_layers(weights: tl.tensor, geometry: tl.tensor, directions: tl.tensor) -> tuple:
    first = tl.maximum(layer(geometry, weights, W3, HIDDEN) + layer(directions, weights, W3_DIRECTION, HIDDEN), 0.0)
    return first, tl.maximum(layer(first, weights, W4, HIDDEN), 0.0)
