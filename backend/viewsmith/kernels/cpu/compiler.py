"""How the CPU's loops and formulas are compiled and cached."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from viewsmith.kernels.binding import binder
from viewsmith.kernels.cpu import ops

# Left to choose, Numba prefers TBB, whose threads fight torch's OpenMP threads for the cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

_OPTIONS = {"error_model": "numpy", "fastmath": set(ops.FAST_MATH), "no_cfunc_wrapper": True}
_SOURCE_ROOT = Path(__file__).parents[3]


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a loop, which vanishes into its caller."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """A function that only kernels call, such as one thread's share of the work. It may not allocate."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls, cached on disk."""
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(_named_by_sources(function))


def parallel_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose `numba.prange` loops are shared among threads."""
    return numba.njit(cache=True, nogil=True, parallel=True, **_OPTIONS)(_named_by_sources(function))


def thread_count() -> int:
    return int(numba.get_num_threads())


def _single(value: Any) -> Any:
    return np.float32(value) if isinstance(value, float) else value


def _formula(function: Callable[..., Any]) -> Any:
    """Literals become float32, or each would promote scalar arithmetic to float64."""
    function.__code__ = function.__code__.replace(co_consts=tuple(map(_single, function.__code__.co_consts)))
    return inlined(function)


bind = binder({"ops": ops}, _formula, _single)


def _named_by_sources(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's cache misses changes in imported code, but it names its files by `__qualname__`."""
    sources: set[Path] = set()
    pending = [Path(function.__code__.co_filename)]
    while pending:
        if (source := pending.pop()) not in sources:
            sources.add(source)
            pending += _imported_kernel_files(source)
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sorted(sources)))
    function.__qualname__ += "_" + digest.hexdigest()[:12]
    return function


@cache
def _imported_kernel_files(source: Path) -> list[Path]:
    modules = [
        module
        for node in ast.parse(source.read_bytes()).body
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("viewsmith.kernels")
        for module in (str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names))
    ]
    files = (_SOURCE_ROOT / f"{module.replace('.', '/')}.py" for module in modules)
    return [file for file in files if file.is_file()]
