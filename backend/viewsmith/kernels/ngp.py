"""The hash-grid field's operations, on whichever device holds the tensors, which are contiguous."""

from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from viewsmith.kernels.cpu import ngp as cpu_loops
from viewsmith.kernels.cpu.memory import aligned_zeros
from viewsmith.kernels.ngp_layout import (
    CHOSEN_COLUMNS,
    FEATURES,
    OVERFLOWED,
    PIXEL_COLUMNS,
    SAMPLE_COLUMNS,
    Marching,
    Network,
    Shaping,
    Tape,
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


def loops_for(tensor: Tensor) -> ModuleType:
    if tensor.is_cuda:
        from viewsmith.kernels.gpu import ngp as gpu_loops

        return gpu_loops
    return cpu_loops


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
    return Tape(features, samples, torch.zeros(capacity, dtype=torch.int32, device=device), chosen)


def trace(network: Network, grid: Marching, rays: Tensor, tape: Tape | None = None) -> Trace:
    """Render rays, and record them on `tape` if there is one."""
    pixels, last = rays.new_empty(len(rays), PIXEL_COLUMNS), rays.new_empty(len(rays), dtype=torch.int32)
    return Trace(rays, pixels, last, loops_for(rays).trace(network, grid, rays, tape, pixels, last))


def backward(
    network: Network, grid: Marching, tape: Tape, traced: Trace, d_pixels: Tensor, shaping: Shaping, gradient: Network
) -> None:
    """Add to `gradient.table` and `gradient.weights`. Rays are not differentiated."""
    parts = traced.rays, traced.pixels, traced.last, d_pixels.contiguous()
    loops_for(d_pixels).backward(network, grid, tape, parts, shaping, gradient)


def densities(network: Network, points: Tensor) -> Tensor:
    """[points], per unit of contracted length, at `points` [points, 3] in grid coordinates."""
    return loops_for(points).densities(network, points)


def adam_step(
    values: Tensor, gradients: Tensor, moments: Tensor, rate: float, betas: tuple[float, float] = (0.9, 0.99)
) -> None:
    """Update the values whose gradient is not zero, and clear the gradients. `moments` is [2, *values.shape]."""
    flat = tuple(tensor.view(-1) for tensor in (values, gradients, *moments))
    loops_for(values).adam_step(flat, rate, *betas)
