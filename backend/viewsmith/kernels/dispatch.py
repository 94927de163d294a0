"""The one place that picks a device's loops. Each set is imported only when it is wanted.

The hash grid's operations run on the device that holds their tensors, which are contiguous. Wherever they take a
network, it is a `working_copy`.
"""

from types import ModuleType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.kernels.cpu.levels import straighten
from viewsmith.kernels.cpu.memory import aligned_zeros
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.levels import alpha_level, colour_level
from viewsmith.kernels.formulas.ngp.layout import (
    CHOSEN_COLUMNS,
    FEATURES,
    PIXEL_COLUMNS,
    SAMPLE_COLUMNS,
    BackwardOptions,
    Marching,
    Network,
    Tape,
    Traced,
    TrainBuffers,
)
from viewsmith.kernels.ngp import ALIGNMENT, Trace, TrainStep
from viewsmith.kernels.splats import Rasteriser


def new_rasteriser(device: ComputeDevice, parameters: Tensor, state: Tensor | None = None) -> Rasteriser:
    """It takes the tensors over. Only training needs a `state`."""
    state = parameters.new_empty(0) if state is None else state
    if device.kind == "cuda":
        from viewsmith.kernels.cuda.splats.rasteriser import CudaRasteriser

        return CudaRasteriser(device, parameters.to(device.tensors), state.to(device.tensors))
    from viewsmith.kernels.cpu.splats.rasteriser import CpuRasteriser

    return CpuRasteriser(parameters, state)


def loops_for(tensor: Tensor) -> ModuleType:
    """The hash grid's."""
    if tensor.is_cpu:
        from viewsmith.kernels.cpu.ngp import launch as cpu_loops

        return cpu_loops
    from viewsmith.kernels.cuda.ngp import launch as cuda_loops

    return cuda_loops


def new_train_step(buffers: TrainBuffers) -> TrainStep:
    return loops_for(buffers.network.table).TrainStep(buffers)


def in_lookup_precision(values: Tensor) -> Tensor:
    """On the CPU, the same tensor."""
    kind = loops_for(values).LOOKUP_TYPE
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
    return Tape(features.to(loops_for(features).LOOKUP_TYPE), samples, previous, chosen)


def trace(network: Network, grid: Marching, rays: Tensor, tape: Tape | None = None) -> Trace:
    """Render rays, and record them on `tape` if there is one."""
    pixels, last = rays.new_empty(len(rays), PIXEL_COLUMNS), rays.new_empty(len(rays), dtype=torch.int32)
    return Trace(rays, pixels, last, loops_for(rays).trace(network, grid, Traced(rays, pixels, last), tape))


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
    parts = Traced(traced.rays, traced.pixels, traced.last), d_pixels.contiguous()
    loops_for(d_pixels).backward(network, grid, tape, *parts, options, gradient)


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


def straight_levels(rgba: Tensor) -> NDArray[np.uint8]:
    """From premultiplied float32 [height, width, 4]."""
    if rgba.device.type != "cpu":  # A quarter of the bytes then cross the bus.
        return straight_levels_in_torch(rgba).cpu().numpy()
    pixels = rgba.numel() // 4
    packed = np.empty(pixels + LANES, np.int32)
    straighten(rgba.detach().float().contiguous().numpy(), pixels, packed)
    return packed[:pixels].view(np.uint8).reshape(rgba.shape)


def straight_levels_in_torch(rgba: Tensor) -> Tensor:
    alpha = alpha_level(rgba[..., 3:])
    return torch.cat([colour_level(rgba[..., :3], alpha), alpha], dim=-1).to(torch.uint8)
