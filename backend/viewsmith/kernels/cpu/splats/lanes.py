"""The vector operations that only splats need. Offsets count elements, as in `lanes`, and are not checked."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from viewsmith.kernels.cpu.lanes import address, read, write
from viewsmith.kernels.cpu.ops import FAST_MATH, FLOAT, FLOATS, INT, INTS, LANES, shuffle

_FLOATS, _INTS, _LONG = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES), ir.IntType(64)
_EVEN, _ODD = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)


def _constant(number: float, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [number] * LANES)


def _row_address(context: Any, builder: Any, signature: Any, values: Any, row: int) -> Any:
    return builder.gep(address(context, builder, signature, values), [_LONG(row * LANES)])


def _members(builder: Any, values: Any, count: int) -> list[Any]:
    return [builder.extract_value(values, index) for index in range(count)]


@intrinsic(prefer_literal=True)
def load_rows(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """A constant `count` of consecutive `Lanes`, as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [_row_address(context, builder, signature, values, row) for row in range(count.literal_value)]
        return context.make_tuple(builder, signature.return_type, [read(builder, at, _FLOATS) for at in pointers])

    return types.UniTuple(FLOATS, count.literal_value)(array, offset, count), generate


@intrinsic
def store_rows(_: Any, array: Any, offset: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for row, value in enumerate(_members(builder, values[2], len(rows))):
            write(builder, _row_address(context, builder, signature, values, row), value)

    return types.none(array, offset, rows), generate


@intrinsic
def totals(_: Any, rows: Any) -> Any:
    """Lane i of the result is the sum of `rows[i]`; lanes beyond the rows hold zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = _members(builder, values[0], len(rows))
        for _ in range(4):
            pairs = zip(sums[::2], [*sums[1::2], _constant(0.0)], strict=False)
            sums = [builder.fadd(shuffle(builder, *pair, _EVEN), shuffle(builder, *pair, _ODD)) for pair in pairs]
        return sums[0]

    return FLOATS(rows), generate


@intrinsic
def transposed(_: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _members(builder, values[0], LANES)
        for _ in range(4):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [shuffle(builder, *pair, picks) for picks in (_EVEN, _ODD) for pair in pairs]
        return context.make_tuple(builder, rows, vectors)

    return rows(types.UniTuple(FLOATS, LANES)), generate


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """Within 4e-6 of 2 ** `power` between -120 and 120, and meaningless beyond: it saves `ops.exp`'s clamps."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rounder = _constant(1.5 * 2**23)  # Adding it leaves the nearest whole number in the lowest bits.
        shifted = builder.fadd(values[0], rounder)
        fraction = builder.fsub(values[0], builder.fsub(shifted, rounder))
        series = _constant(0.00957010)
        for coefficient in (0.05591786, 0.24024745, 0.69312181, 0.99999926):
            series = builder.fadd(
                builder.fmul(series, fraction, flags=FAST_MATH), _constant(coefficient), flags=FAST_MATH
            )
        exponent = builder.shl(builder.bitcast(shifted, _INTS), _constant(23, _INTS))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)

    return FLOATS(FLOATS), generate


@intrinsic
def float_bits(_: Any, numbers: Any) -> Any:
    """Positive floats sort as these integers do."""
    return INTS(FLOATS), lambda context, builder, _, values: builder.bitcast(values[0], _INTS)


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest bit set, or 64."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], ir.IntType(1)(0))


@intrinsic
def bit_count(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def claim(_: Any, counter: Any, offset: Any) -> Any:
    """The next number from a counter that threads share."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", address(context, builder, signature, values), _LONG(1), "monotonic")

    return types.int64(counter, offset), generate
