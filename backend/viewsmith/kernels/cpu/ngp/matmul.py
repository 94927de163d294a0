"""Small matrix products of fixed shape, generated so that a tile of the result stays in registers."""

import itertools
from typing import Any, Literal

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from viewsmith.kernels.cpu.lanes import address, read, write
from viewsmith.kernels.cpu.ops import FAST_MATH, FLOAT, LANES, repeat

_VECTOR = ir.VectorType(FLOAT, LANES)
_ZERO = ir.Constant(_VECTOR, None)
_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Rows and vectors of a tile. With narrower registers, a vector takes two or four of them.
_TILE_VECTORS, _TILE_COLUMNS = (16, 4) if "+avx512f" in _FEATURES else (4, 1)


def product(
    shape: tuple[int, int, int],
    finish: Literal["store", "relu", "add", "gate"],
    *,
    a_strides: tuple[int, int] | None = None,
    b_stride: int | None = None,
    out_stride: int | None = None,
) -> Any:
    """An intrinsic `(a, offset, b, offset, out, offset)` for `a @ b`, with `shape` (rows, inner, columns).

    Rows and columns are multiples of 16. "add" adds to `out`; "gate" keeps the product where `out` was positive.
    """
    rows, inner, columns = shape
    row_stride, inner_stride = a_strides or (inner, 1)
    b_stride, out_stride = b_stride or columns, out_stride or columns
    tile_columns = min(columns // LANES, _TILE_COLUMNS)
    tile_rows = min(_TILE_VECTORS // tile_columns, 8)
    cells = list(itertools.product(range(tile_rows), range(tile_columns)))

    def tile(builder: Any, a: Any, b: Any, out: Any) -> None:
        targets = {(row, column): _at(builder, out, row * out_stride + column * LANES) for row, column in cells}
        sums = {cell: cgutils.alloca_once_value(builder, _ZERO) for cell in cells}
        with cgutils.for_range(builder, cgutils.intp_t(inner)) as loop:
            a_column, b_row = _at(builder, a, inner_stride, loop.index), _at(builder, b, b_stride, loop.index)
            vectors = [read(builder, _at(builder, b_row, column * LANES), _VECTOR) for column in range(tile_columns)]
            for row in range(tile_rows):
                factor = repeat(builder, read(builder, _at(builder, a_column, row * row_stride), FLOAT))
                for column, vector in enumerate(vectors):
                    term = builder.fmul(factor, vector, flags=FAST_MATH)
                    slot = sums[row, column]
                    builder.store(builder.fadd(builder.load(slot), term, flags=FAST_MATH), slot)
        for cell, target in targets.items():
            value = builder.load(sums[cell])
            if finish == "add":
                value = builder.fadd(value, read(builder, target, _VECTOR))
            elif finish != "store":
                sign = value if finish == "relu" else read(builder, target, _VECTOR)
                value = builder.select(builder.fcmp_ordered(">", sign, _ZERO), value, _ZERO)
            write(builder, target, value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b, out = (address(context, builder, signature, values, position) for position in (0, 2, 4))
        with (
            cgutils.for_range(builder, cgutils.intp_t(columns // LANES // tile_columns)) as across,
            cgutils.for_range(builder, cgutils.intp_t(rows // tile_rows)) as down,
        ):
            out_row = _at(builder, out, tile_rows * out_stride, down.index)
            tile(
                builder,
                _at(builder, a, tile_rows * row_stride, down.index),
                _at(builder, b, tile_columns * LANES, across.index),
                _at(builder, out_row, tile_columns * LANES, across.index),
            )

    return intrinsic(lambda _, a, at, b, bt, out, ot: (types.none(a, at, b, bt, out, ot), generate))


def _at(builder: Any, pointer: Any, elements: int, times: Any = None) -> Any:
    offset = cgutils.intp_t(elements)
    return builder.gep(pointer, [offset if times is None else builder.mul(offset, times)])
