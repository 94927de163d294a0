"""Launches the hash-grid field's loops on the CPU. `kernels.dispatch` says what each does."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewsmith.kernels.cpu.compiler import thread_count
from viewsmith.kernels.cpu.memory import aligned_zeros
from viewsmith.kernels.cpu.ngp import backward as ngp_backward
from viewsmith.kernels.cpu.ngp import batch, forward, optimiser
from viewsmith.kernels.cpu.ngp.network import TRANSPOSING, WORK_SIZE
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas.ngp.layout import (
    FEATURES,
    NOTE_COLUMNS,
    OUTPUTS,
    PIXEL_COLUMNS,
    RAY_COLUMNS,
    SAMPLE_COLUMNS,
    WEIGHTS,
    BackwardOptions,
    ErrorStats,
    Marching,
    Network,
    StepParams,
    Tape,
    Traced,
    TrainBuffers,
)
from viewsmith.kernels.formulas.pixels import PixelCache

LOOKUP_TYPE = torch.float32


def _arrays(fields: Any) -> Any:
    return type(fields)(*(field.numpy() if isinstance(field, Tensor) else np.float32(field) for field in fields))


def _shares(tape: Tape) -> int:
    return max(1, min(thread_count(), len(tape.previous) // LANES))


def trace(network: Network, grid: Marching, traced: Traced, tape: Tape | None) -> Tensor:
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
        _arrays(network), _arrays(grid), arrays, tape is not None, _arrays(traced),
        states, links, aligned_zeros(shares, WORK_SIZE), counts,
    )  # fmt: skip
    return torch.tensor(counts.sum())


def backward(
    network: Network,
    grid: Marching,
    tape: Tape,
    traced: Traced,
    d_pixels: Tensor,
    options: BackwardOptions,
    gradient: Network,
) -> None:
    shares = _shares(tape)
    transposed = np.take(network.weights.numpy(), TRANSPOSING, out=aligned_zeros(WEIGHTS))
    d_weights = aligned_zeros(shares, WEIGHTS)
    ngp_backward.backward(
        _arrays(network), transposed, _arrays(tape), np.float32(grid.contracted), _arrays(traced), d_pixels.numpy(),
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


class TrainStep:
    def __init__(self, buffers: TrainBuffers) -> None:
        self._buffers = buffers
        self._cache = PixelCache(*(part.numpy() for part in buffers.cache))
        self._stats = ErrorStats(*(part.numpy() for part in buffers.stats))

    def __call__(self, params: StepParams) -> tuple[Tensor, Tensor]:
        network, grid, _, _, tape, gradient, _ = self._buffers
        cache, stats, grid = self._cache, self._stats, grid._replace(step=params.step)
        params = StepParams(*map(int, params[:2]), *map(float, params[2:]))  # One compilation serves all.
        rays, pixels, d_pixels = (
            torch.empty(params.rays, size) for size in (RAY_COLUMNS, PIXEL_COLUMNS, PIXEL_COLUMNS)
        )
        picks, notes = np.empty(params.rays, np.int64), np.empty((params.rays, NOTE_COLUMNS), np.float32)
        last = torch.empty(params.rays, dtype=torch.int32)
        batch.draw(cache, stats.cdf, params.seed, rays.numpy(), picks, notes)
        samples = trace(network, grid, Traced(rays, pixels, last), tape)
        # Fetched in loops of their own, the pixels' cache misses overlap.
        rgba, valid = cache.rgba[picks], cache.valid[picks]
        drawn = picks, notes, pixels.numpy(), last.numpy(), np.exp(stats.log_gains), rgba, valid
        error = batch.loss_backward(cache, stats, params, drawn, d_pixels.numpy())
        options = BackwardOptions(params.distortion, params.roulette, params.fade)
        backward(network, grid, tape, Traced(rays, pixels, last), d_pixels, options, gradient)
        return torch.tensor(error, dtype=torch.float32), samples
