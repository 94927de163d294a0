"""The hash-grid field's operations, on whichever device holds the tensors, which are contiguous.

Wherever they take a network, it is a `working_copy`.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

import torch
from torch import Tensor

from viewsmith.kernels.cpu.memory import aligned_zeros
from viewsmith.kernels.cpu.ngp import launch as cpu_loops
from viewsmith.kernels.cpu.ngp.batch import CpuTrainStep
from viewsmith.kernels.formulas.ngp.layout import (
    CHOSEN_COLUMNS,
    FEATURES,
    OVERFLOWED,
    PIXEL_COLUMNS,
    SAMPLE_COLUMNS,
    BackwardOptions,
    Marching,
    Network,
    StepParams,
    Tape,
    TrainBuffers,
)

ALIGNMENT = 16  # Tapes, and the tensors that Adam updates, hold a multiple of this many rows and elements.


@dataclass(frozen=True, eq=False)
class Trace:
    rays: Tensor  # [rays, RAY_COLUMNS]
    pixels: Tensor  # [rays, PIXEL_COLUMNS]
    last: Tensor  # [rays] int32, each ray's last slot on the tape
    samples: Tensor  # [], how many were evaluated

    @property
    def complete(self) -> Tensor:
        """[rays]: False where the tape filled up first. Such a ray's pixel is unfinished and gives no gradient."""
        return self.last != OVERFLOWED


class TrainStep(Protocol):
    def __call__(self, params: StepParams) -> tuple[Tensor, Tensor]:
        """Draw a batch of at most `most_rays`, and add to the lesson's gradient and ledger.

        Returns an estimate of the mean squared error over all pixels, and the number of samples, which the next call
        may overwrite. Rays that find the tape full teach nothing, and that number then shows the batch to be too large.
        """


def loops_for(tensor: Tensor) -> ModuleType:
    if not tensor.is_cpu:
        from viewsmith.kernels.cuda.ngp import launch as gpu_loops

        return gpu_loops
    return cpu_loops


def new_train_step(buffers: TrainBuffers) -> TrainStep:
    loops = loops_for(buffers.network.table)
    return CpuTrainStep(buffers) if loops is cpu_loops else loops.CudaTrainStep(buffers)


def _lookup_type(like: Tensor) -> torch.dtype:
    """A GPU reads half precision: its tables then fit its cache, and its tensor cores run at full speed."""
    return torch.float32 if loops_for(like) is cpu_loops else torch.float16


def in_lookup_precision(values: Tensor) -> Tensor:
    """On the CPU, the same tensor."""
    kind = _lookup_type(values)
    return values if kind == values.dtype else values.clamp(torch.finfo(kind).min, torch.finfo(kind).max).to(kind)


def working_copy(network: Network) -> Network:
    return Network(in_lookup_precision(network.table), in_lookup_precision(network.weights), network.levels)


def zeros(*shape: int, device: torch.device) -> Tensor:
    """In the memory that suits the device's loops."""
    return torch.from_numpy(aligned_zeros(*shape)) if device.type == "cpu" else torch.zeros(shape, device=device)


def zero_gradient(network: Network) -> Network:
    table, weights = (zeros(*part.shape, device=part.device) for part in network[:2])
    return Network(table, weights, network.levels)


def new_tape(capacity: int, device: torch.device) -> Tape:
    capacity = -(-capacity // ALIGNMENT) * ALIGNMENT
    features, samples, chosen = (
        zeros(capacity, columns, device=device) for columns in (FEATURES, SAMPLE_COLUMNS, CHOSEN_COLUMNS)
    )
    previous = torch.zeros(capacity, dtype=torch.int32, device=device)
    return Tape(features.to(_lookup_type(features)), samples, previous, chosen)


def trace(network: Network, grid: Marching, rays: Tensor, tape: Tape | None = None) -> Trace:
    """Render rays, and record them on `tape` if there is one."""
    pixels, last = rays.new_empty(len(rays), PIXEL_COLUMNS), rays.new_empty(len(rays), dtype=torch.int32)
    return Trace(rays, pixels, last, loops_for(rays).trace(network, grid, rays, tape, pixels, last))


def backward(
    network: Network,
    grid: Marching,
    tape: Tape,
    traced: Trace,
    d_pixels: Tensor,
    options: BackwardOptions,
    gradient: Network,
) -> None:
    """Add to `gradient.table` and `gradient.weights`. Rays are not differentiated."""
    parts = traced.rays, traced.pixels, traced.last, d_pixels.contiguous()
    loops_for(d_pixels).backward(network, grid, tape, parts, options, gradient)


def densities(network: Network, points: Tensor) -> Tensor:
    """[points], per unit of contracted length, at `points` [points, 3] in grid coordinates."""
    return loops_for(points).densities(network, points)


def adam_step(
    values: Tensor,
    copy: Tensor,
    gradients: Tensor,
    moments: Tensor,
    rate: float,
    betas: tuple[float, float] = (0.9, 0.99),
) -> None:
    """Update the values whose gradient is not zero, and their `copy` `in_lookup_precision`; and clear the gradients.

    `moments` is [2, *values.shape].
    """
    tensors = (values, gradients, *moments) if copy is values else (values, gradients, *moments, copy)
    loops_for(values).adam_step(tuple(tensor.view(-1) for tensor in tensors), rate, *betas)
