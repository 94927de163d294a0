"""Launches the hash-grid field's loops on the CPU. `viewsmith.kernels.ngp` says what each does."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewsmith.kernels.cpu import optimiser
from viewsmith.kernels.cpu.compiler import thread_count
from viewsmith.kernels.cpu.memory import aligned_zeros
from viewsmith.kernels.cpu.ngp import backward as ngp_backward
from viewsmith.kernels.cpu.ngp import forward
from viewsmith.kernels.cpu.ngp.network import TRANSPOSING, WORK_SIZE
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas.ngp.layout import (
    FEATURES,
    OUTPUTS,
    SAMPLE_COLUMNS,
    WEIGHTS,
    BackwardOptions,
    Marching,
    Network,
    Tape,
)


def _arrays(fields: Any) -> Any:
    return type(fields)(*(field.numpy() if isinstance(field, Tensor) else np.float32(field) for field in fields))


def _shares(tape: Tape) -> int:
    return max(1, min(thread_count(), len(tape.previous) // LANES))


def trace(network: Network, grid: Marching, rays: Tensor, tape: Tape | None, pixels: Tensor, last: Tensor) -> Tensor:
    if tape is None:
        slots = thread_count() * LANES
        features, samples = aligned_zeros(slots, FEATURES), aligned_zeros(slots, SAMPLE_COLUMNS)
        arrays = Tape(features, samples, aligned_zeros(slots, dtype=np.int32), chosen=features)
    else:
        arrays = _arrays(tape)
    shares = _shares(arrays)
    counts = np.zeros(shares, np.int64)
    states, links = (
        aligned_zeros(shares, forward.STATE_ROWS, LANES),
        aligned_zeros(shares, 2, LANES, dtype=np.int32),
    )
    forward.trace(
        _arrays(network), _arrays(grid), arrays, tape is not None, rays.numpy(), pixels.numpy(), last.numpy(),
        states, links, aligned_zeros(shares, WORK_SIZE), counts,
    )  # fmt: skip
    return torch.tensor(counts.sum())


def backward(
    network: Network,
    grid: Marching,
    tape: Tape,
    traced: tuple[Tensor, ...],
    options: BackwardOptions,
    gradient: Network,
) -> None:
    shares = _shares(tape)
    transposed = np.take(network.weights.numpy(), TRANSPOSING, out=aligned_zeros(WEIGHTS))
    d_weights = aligned_zeros(shares, WEIGHTS)
    ngp_backward.backward(
        _arrays(network), transposed, _arrays(tape), np.float32(grid.contracted), tuple(part.numpy() for part in traced),
        _arrays(options), aligned_zeros(shares, LANES, OUTPUTS), aligned_zeros(shares, WORK_SIZE),
        np.zeros(shares, np.int64), d_weights, gradient.table.numpy(),
    )  # fmt: skip
    gradient.weights.add_(torch.from_numpy(d_weights.sum(axis=0)))


def densities(network: Network, points: Tensor) -> Tensor:
    out = aligned_zeros(-(-len(points) // LANES) * LANES)
    quads = torch.nn.functional.pad(points, (0, 1)).numpy()
    forward.densities(_arrays(network), quads, aligned_zeros(thread_count(), WORK_SIZE), out)
    return torch.from_numpy(out[: len(points)])


def adam_step(tensors: tuple[Tensor, ...], rate: float, beta1: float, beta2: float) -> None:
    optimiser.adam_step(*(tensor.numpy() for tensor in tensors), rate, beta1, beta2)
