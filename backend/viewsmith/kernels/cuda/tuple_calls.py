"""Mends old versions of Triton, which compile a function once for all calls whose tuples flatten alike.

There, `f((a, b, c), (d, e, f, g))` and `f((a, b, c, d), (e, f, g))` share a body, and the second is silently wrong.
"""

from typing import Any

import triton
import triton.language as tl
from triton.compiler.code_generator import CodeGenerator


class _Grouping:
    """What Triton calls a caller's context, which it adds to the name of the compiled function."""

    def __init__(self, arguments: Any) -> None:
        self._arguments = arguments

    def mangle(self) -> str:
        return _shape(self._arguments)

    def initialize_callee(self, function: Any, builder: Any) -> None:
        pass


def _shape(value: Any) -> str:
    return f"T{''.join(map(_shape, value))}E" if isinstance(value, tuple | list | tl.tuple) else "v"


def tell_groupings_apart() -> None:
    if not triton.__version__.startswith(("3.6.", "3.7.0")):
        return
    call = CodeGenerator.call_JitFunction

    def call_by_grouping(self: Any, fn: Any, args: Any, kwargs: Any, caller_context: Any = None) -> Any:
        in_order = [*args, *(kwargs[name] for name in fn.arg_names if name in kwargs)]
        return call(self, fn, args, kwargs, caller_context or _Grouping(in_order))

    CodeGenerator.call_JitFunction = call_by_grouping
