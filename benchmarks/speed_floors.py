"""The CPU kernels' times, and the least that their arithmetic and their memory traffic would take on this machine.

Operations are counted from `kernels/formulas` to within about a tenth, a multiply-add as two. Integer work, sorting and
shuffles count as nothing, so these floors are low.
"""

import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import torch

from viewsmith.kernels.cpu.compiler import thread_count
from viewsmith.kernels.cpu.ngp import backward, forward, optimiser
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.cpu.splats import blend, projection, update
from viewsmith.kernels.cpu.splats.lanes import load_rows, store_rows
from viewsmith.kernels.formulas.ngp.layout import FEATURES, LEVEL_FEATURES, LEVELS, SAMPLE_COLUMNS, WEIGHTS
from viewsmith.kernels.formulas.splats.layout import BLOCK, PARAMETER_ROWS, PROJECTED, STATE_ROWS, SUMS

Work = tuple[float, float]  # Operations and bytes

_CORNER_FLOATS = LEVELS * 8 * LEVEL_FEATURES
_LOOKUP_OPERATIONS = 2 * _CORNER_FLOATS + LEVELS * 30


def _project(given: dict[str, Any]) -> Work:
    splats = len(given["parameters"]) * BLOCK
    seen = int(np.count_nonzero(given["block_pairs"])) * BLOCK
    return 250 * splats + 160 * seen, 4 * (11 * splats + (PARAMETER_ROWS - 11 + PROJECTED) * seen)


def _blend(given: dict[str, Any]) -> Work:
    pairs, pixels = given["pairs"], given["size"].width * given["size"].height
    fragments = given["buffers"].tile_totals[:, blend.FRAGMENT_COUNT].sum()
    operations = 81 * LANES * fragments + 70 * pixels + 200 * len(pairs.splats)
    return operations, 4 * ((PROJECTED + 2) * len(pairs.splats) + SUMS * np.count_nonzero(pairs.tiles < 0) + pixels)


def _update(given: dict[str, Any]) -> Work:
    shown = given["pairs"].splats[given["pairs"].tiles < 0]
    splats = int(np.count_nonzero(np.bincount(shown // BLOCK))) * BLOCK
    return 1300 * splats, 4 * (2 * (PARAMETER_ROWS + STATE_ROWS) * splats + SUMS * len(shown))


def _trace(given: dict[str, Any]) -> Work:
    samples = given["counts"].sum()
    return (2 * WEIGHTS + _LOOKUP_OPERATIONS) * samples, 4 * (_CORNER_FLOATS + FEATURES + SAMPLE_COLUMNS) * samples


def _backward(given: dict[str, Any]) -> Work:
    samples = given["counts"].sum()  # Those that the roulette kept
    return (6 * WEIGHTS + _LOOKUP_OPERATIONS) * samples, 4 * (2 * _CORNER_FLOATS + 3 * FEATURES) * samples


def _adam(given: dict[str, Any]) -> Work:
    """As if every entry had a gradient, which late in training nearly every cache line has."""
    return 14 * len(given["values"]), 8 * given["values"].nbytes


_KERNELS: list[tuple[Any, str, Callable[[dict[str, Any]], Work] | None]] = [
    (projection, "project", _project),
    (projection, "intersect_tiles", None),
    (blend, "blend", _blend),
    (update, "update", _update),
    (forward, "trace", _trace),
    (forward, "densities", None),
    (backward, "backward", _backward),
    (optimiser, "adam_step", _adam),
]


@numba.njit(parallel=True, fastmath={"contract"})
def _multiply_and_add(numbers: Any, rounds: int) -> None:
    """Twelve independent chains keep every arithmetic unit busy."""
    for thread in numba.prange(len(numbers)):
        a, b, c, d, e, f, g, h, i, j, k, m, x = load_rows(numbers[thread], 0, 13)
        for _ in range(rounds):
            a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
            g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
        store_rows(numbers[thread], 0, (a, b, c, d, e, f, g, h, i, j, k, m))


def peak_rates(model_bytes: int) -> Work:
    """Operations a second in registers, and bytes a second in a pass over an array of the model's size."""
    array, numbers, rounds = (
        torch.zeros(model_bytes // 4),
        np.full((thread_count(), 13 * LANES), 0.5, np.float32),
        10**7,
    )
    sweep = min(timeit.repeat(lambda: array.add_(1), number=1, repeat=20))
    spin = min(timeit.repeat(lambda: _multiply_and_add(numbers, rounds), number=1, repeat=10))
    return 2 * 12 * LANES * rounds * len(numbers) / spin, 2 * array.nbytes / sweep


def cpu_kernel_times(
    take_steps: Callable[[], float], steps: int, model_bytes: int
) -> tuple[float, dict[str, dict[str, Any]], list[str]]:
    """The time of a step; each kernel's part in it, with its two floors; and the rates behind those."""
    totals: dict[str, Any] = defaultdict(lambda: np.zeros(3))
    counting_seconds = 0.0

    def timed(kernel: Any, name: str, count: Callable[[dict[str, Any]], Work] | None) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            nonlocal counting_seconds
            started = time.perf_counter()
            kernel(*arguments)
            ended = time.perf_counter()
            given = dict(zip(kernel.py_func.__code__.co_varnames, arguments, strict=False))
            totals[name] += np.array([ended - started, *(count(given) if count else (0, 0))]) / steps
            counting_seconds += time.perf_counter() - ended

        return call

    with ExitStack() as patches:
        for module, name, count in _KERNELS:
            patches.enter_context(patch.object(module, name, timed(getattr(module, name), name, count)))
        step_seconds = take_steps() - counting_seconds / steps
    rates = peak_rates(model_bytes)
    kernels = {
        name: {"seconds": total[0], "floors": (total[1:] / rates).tolist() if total[1:].any() else None}
        for name, total in totals.items()
    }
    return step_seconds, kernels, [f"floors at {rates[0] / 1e9:.0f} GFLOP/s and {rates[1] / 1e9:.0f} GB/s"]
