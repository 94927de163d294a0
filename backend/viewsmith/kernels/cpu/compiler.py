"""How the CPU's loops and formulas are compiled and cached."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from viewsmith.kernels.binding import binder
from viewsmith.kernels.cpu import ops
from viewsmith.kernels.sources import digest, with_imports

# Left to choose, Numba prefers TBB, whose threads fight torch's OpenMP threads for the cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

_OPTIONS = {"error_model": "numpy", "fastmath": set(ops.FAST_MATH), "no_cfunc_wrapper": True}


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
    sources = with_imports(Path(function.__code__.co_filename), function.__globals__["__package__"])
    function.__qualname__ += f"_{digest(sources)}"
    return function
