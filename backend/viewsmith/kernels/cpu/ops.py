"""`Lanes`, sixteen numbers as one Numba value, with its operators and `formulas.ops`.

It is a plain LLVM vector, so it runs on any processor and nothing depends on the auto-vectoriser.
A scalar that meets `Lanes` is repeated in every lane as float32 or int32: literals never promote to float64.
The functions also take scalars alone, and then give float32 or int32. Integers wrap, and `>>` keeps the sign.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
# NaN and infinity keep their meaning, so that loops can test for them.
FAST_MATH = ("contract", "nsz", "arcp", "afn")

FLOAT, INT, BOOL = ir.FloatType(), ir.IntType(32), ir.IntType(1)
_ELEMENTS = {types.float32: FLOAT, types.int32: INT, types.boolean: BOOL}


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_ELEMENTS[lanes.element], LANES))


FLOATS, INTS, MASK = Lanes(types.float32), Lanes(types.int32), Lanes(types.boolean)


def shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(picks)), picks))


def repeat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, INT(0))
    return shuffle(builder, first, first, [0] * LANES)


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """`value` as `target`, where either may be `Lanes`."""
    if not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    if not isinstance(source, Lanes):
        return repeat(builder, context.cast(builder, value, source, target.element))
    if source == target:
        return value
    cast = builder.uitofp if source == MASK else builder.sitofp
    cast = cast if target == FLOATS else builder.zext if source == MASK else builder.fptosi
    return cast(value, context.get_value_type(target))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _element(kind: Any) -> Any:
    if isinstance(kind, Lanes):
        return kind.element
    if isinstance(kind, types.Boolean):
        return types.boolean
    return types.int32 if isinstance(kind, types.Integer) else types.float32


def _shaped(element: Any, *kinds: Any) -> Any:
    return Lanes(element) if any(isinstance(kind, Lanes) for kind in kinds) else element


def _common(*kinds: Any) -> Any:
    elements = set(map(_element, kinds))
    return _shaped(next(element for element in _ELEMENTS if element in elements), *kinds)


def _operands(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> list[Any]:
    return [convert(context, builder, *typed, kind) for typed in zip(values, signature.args, strict=True)]


def _is_float(value: Any) -> bool:
    return bool(getattr(value.type, "element", value.type) == FLOAT)


def _like(value: Any, number: float) -> Any:
    return ir.Constant(value.type, [number] * LANES if isinstance(value.type, ir.VectorType) else number)


def _define_operator(function: Any, result: Callable[..., Any], emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def typer(_: Any) -> Any:
        return lambda a, b: result(a, b) if isinstance(a, Lanes) or isinstance(b, Lanes) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(signature.return_type, *signature.args)
        return emit(builder, *_operands(context, builder, signature, values, kind))

    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, Lanes, scalar)(lower)
        lower_builtin(function, scalar, Lanes)(lower)
    lower_builtin(function, Lanes, Lanes)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _is_float(a):
            return getattr(builder, f"f{instruction}")(a, b, flags=FAST_MATH)
        return getattr(builder, instruction)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if not _is_float(a):
            return builder.icmp_signed(symbol, a, b)
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)

    return emit


_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
_INSTRUCTIONS |= {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}
for _name, _instruction in _INSTRUCTIONS.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _result = (lambda a, b: FLOATS) if _name == "truediv" else _common
        _define_operator(getattr(operator, _form), _result, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), lambda a, b: MASK, _comparison(_symbol))
for _function in (operator.neg, operator.invert):
    type_callable(_function)(lambda _: lambda a: a if isinstance(a, Lanes) else None)


@lower_builtin(operator.neg, Lanes)
def _negate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _arithmetic("sub")(builder, ir.Constant(values[0].type, None), values[0])


@lower_builtin(operator.invert, Lanes)
def _invert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.not_(values[0])


def _elementwise(emit: Callable[..., Any], kind: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature, values, kind))

    return kind(*kinds), generate


def _unary(emit: Callable[..., Any], element: Any = types.float32) -> Any:
    return intrinsic(lambda _, a: _elementwise(emit, _shaped(element, a), a))


def _library(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        shape = f"v{LANES}" if isinstance(a.type, ir.VectorType) else ""
        return call_llvm(builder, f"{name}.{shape}f32", a.type, a)

    return emit


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_comparison("<")(builder, a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_comparison(">")(builder, a, b), a, b)


def _polynomial(builder: Any, x: Any, highest_first: list[float]) -> Any:
    total = _like(x, highest_first[0])
    for coefficient in highest_first[1:]:
        total = builder.fadd(builder.fmul(total, x, flags=FAST_MATH), _like(x, coefficient), flags=FAST_MATH)
    return total


def _bits(builder: Any, a: Any) -> Any:
    return builder.bitcast(a, ir.VectorType(INT, LANES) if isinstance(a.type, ir.VectorType) else INT)


def _exp(builder: Any, a: Any) -> Any:
    """Within 4e-6 of the truth, for arguments that it first clamps to [-60, 80] to stay clear of denormals."""
    a = _smaller(builder, _larger(builder, a, _like(a, -60.0)), _like(a, 80.0))
    power = builder.fmul(a, _like(a, math.log2(math.e)), flags=FAST_MATH)
    whole = _library("rint")(builder, power)
    series = [math.log(2) ** order / math.factorial(order) for order in range(5, -1, -1)]
    mantissa = _bits(builder, _polynomial(builder, builder.fsub(power, whole), series))
    exponent = builder.shl(builder.fptosi(whole, mantissa.type), _like(mantissa, 23))
    return builder.bitcast(builder.add(mantissa, exponent), a.type)


def _log(builder: Any, a: Any) -> Any:
    """For positive normal numbers: the exponent's part, plus a series in (m - 1) / (m + 1) for a mantissa near 1."""
    bits = _bits(builder, a)
    root_half = 0x3F3504F3
    exponent = builder.ashr(builder.sub(bits, _like(bits, root_half)), _like(bits, 23))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _like(bits, 23))), a.type)
    ratio = builder.fdiv(builder.fsub(mantissa, _like(a, 1.0)), builder.fadd(mantissa, _like(a, 1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / 7, 2 / 5, 2 / 3, 2.0])
    whole = builder.fmul(builder.sitofp(exponent, a.type), _like(a, math.log(2)))
    return builder.fadd(whole, builder.fmul(ratio, series))


exp = _unary(_exp)
log = _unary(_log)
sqrt = _unary(_library("sqrt"))
abs = _unary(_library("fabs"))
floor = _unary(_library("floor"))
to_float = _unary(lambda builder, a: a)
to_int = _unary(lambda builder, a: a, types.int32)
# Where `a` is NaN, both give `b`.
minimum = intrinsic(lambda _, a, b: _elementwise(_smaller, _common(a, b), a, b))
maximum = intrinsic(lambda _, a, b: _elementwise(_larger, _common(a, b), a, b))


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    kind = _shaped(_element(_common(a, b)), condition, a, b)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = convert(context, builder, values[1], a, kind), convert(context, builder, values[2], b, kind)
        return builder.select(values[0], first, second)

    return kind(condition, a, b), generate
