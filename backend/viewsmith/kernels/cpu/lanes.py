"""Moving `Lanes` to and from memory, and reading across them.

Arrays are C-contiguous float32 or int32 of any shape. Offsets count elements from the start and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from viewsmith.kernels.cpu.ops import FLOAT, FLOATS, INT, INTS, LANES, MASK, Lanes, call_llvm, convert, shuffle

_OFFSET = ir.IntType(64)
_QUAD = ir.VectorType(FLOAT, 4)


def address(context: Any, builder: Any, signature: Any, values: Any, position: int = 0) -> Any:
    """The pointer that the arguments `array, offset`, at `position`, describe."""
    array = context.make_array(signature.args[position])(context, builder, values[position])
    offset = context.cast(builder, values[position + 1], signature.args[position + 1], types.int64)
    return builder.gep(array.data, [offset])


def read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4, typ=kind)


def write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature, values)
        return read(builder, pointer, context.get_value_type(signature.return_type))

    return Lanes(array.dtype)(array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """A scalar `value` fills all the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = convert(context, builder, values[2], value, Lanes(array.dtype))
        write(builder, address(context, builder, signature, values), lanes)

    return types.none(array, offset, value), generate


@intrinsic
def get(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative index."""
    return array.dtype(array, offset), lambda *call: call[1].load(address(*call))


@intrinsic
def put(_: Any, array: Any, offset: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            context.cast(builder, values[2], number, array.dtype), address(context, builder, signature, values)
        )

    return types.none(array, offset, number), generate


@intrinsic
def pick(_: Any, array: Any, offset: Any, lane_offsets: Any) -> Any:
    """One element for each lane. Bytes widen to int32."""
    result = FLOATS if array.dtype == types.float32 else INTS

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picked = ir.Constant(context.get_value_type(result), None)
        for lane, pointer in enumerate(_lane_addresses(context, builder, signature, values)):
            element = context.cast(builder, builder.load(pointer), array.dtype, result.element)
            picked = builder.insert_element(picked, element, INT(lane))
        return picked

    return result(array, offset, INTS), generate


@intrinsic
def place(_: Any, array: Any, offset: Any, lane_offsets: Any, numbers: Any) -> Any:
    """The reverse of `pick`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, pointer in enumerate(_lane_addresses(context, builder, signature, values)):
            builder.store(builder.extract_element(values[3], INT(lane)), pointer)

    return types.none(array, offset, INTS, FLOATS), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, values), FLOAT.as_pointer())
        for_reading, keep_in_all_caches, as_data = INT(0), INT(3), INT(1)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, for_reading, keep_in_all_caches, as_data)

    return types.none(array, offset), generate


@intrinsic
def full(_: Any, number: Any) -> Any:
    """`number`, as float32, in every lane."""
    return FLOATS(number), lambda context, builder, _, values: convert(context, builder, values[0], number, FLOATS)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return INTS(), lambda *_: ir.Constant(ir.VectorType(INT, LANES), list(range(LANES)))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), _OFFSET)

    return types.int64(MASK), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of all the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while (count := sums.type.count) > 1:
            low, high = range(count // 2), range(count // 2, count)
            sums = builder.fadd(shuffle(builder, sums, sums, low), shuffle(builder, sums, sums, high))
        return builder.extract_element(sums, INT(0))

    return types.float32(FLOATS), generate


def _lane_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    start = address(context, builder, signature, values)
    offsets = [builder.zext(builder.extract_element(values[2], INT(lane)), _OFFSET) for lane in range(LANES)]
    return [builder.gep(start, [offset]) for offset in offsets]


def _transpose(builder: Any, rows: list[Any], rounds: int) -> list[Any]:
    """Four vectors of 16 quads become four of one component each in two `rounds`, and go back in four."""
    for _ in range(rounds):
        pairs = [(rows[0], rows[1]), (rows[2], rows[3])]
        rows = [shuffle(builder, *pair, range(parity, 2 * LANES, 2)) for parity in (0, 1) for pair in pairs]
    return rows


@intrinsic
def load_quads(_: Any, array: Any, offset: Any, lane_offsets: Any) -> Any:
    """Four consecutive floats for each lane, as four `Lanes`. Much faster than four hardware gathers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [read(builder, pointer, _QUAD) for pointer in _lane_addresses(context, builder, signature, values)]
        for width in (8, 16):
            rows = [shuffle(builder, a, b, range(width)) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return context.make_tuple(builder, signature.return_type, _transpose(builder, rows, 2))

    return types.UniTuple(FLOATS, 4)(array, offset, INTS), generate


def _quad_writer(adding: bool) -> Any:
    def define(_: Any, array: Any, offset: Any, lane_offsets: Any, components: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            rows = _transpose(builder, [builder.extract_value(values[3], index) for index in range(4)], 4)
            for lane, pointer in enumerate(_lane_addresses(context, builder, signature, values)):
                first = lane % 4 * 4
                quad = shuffle(builder, rows[lane // 4], rows[lane // 4], range(first, first + 4))
                write(builder, pointer, builder.fadd(read(builder, pointer, _QUAD), quad) if adding else quad)

        return types.none(array, offset, INTS, types.UniTuple(FLOATS, 4)), generate

    return intrinsic(define)


store_quads = _quad_writer(adding=False)
add_quads = _quad_writer(adding=True)  # Lane by lane, so lanes may share an offset.


@intrinsic(prefer_literal=True)
def load_numbers(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """A constant `count` of consecutive scalars, as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = address(context, builder, signature, values)
        numbers = [builder.load(builder.gep(start, [ir.IntType(64)(index)])) for index in range(count.literal_value)]
        return context.make_tuple(builder, signature.return_type, numbers)

    return types.UniTuple(array.dtype, count.literal_value)(array, offset, count), generate
