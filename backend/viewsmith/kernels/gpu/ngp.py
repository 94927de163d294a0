"""Launches the hash-grid field's loops on a GPU, none of which waits for it. `viewsmith.kernels.ngp` describes them."""

import torch
import triton
from torch import Tensor

from viewsmith.kernels.gpu import ngp_backward, ngp_forward, optimiser
from viewsmith.kernels.ngp_layout import Marching, Network, Shaping, Tape

BLOCK = 64
_ADAM_BLOCK = 1024


def _programs(work: int, device: torch.device, per_multiprocessor: int) -> tuple[int]:
    """Enough long-lived programs to fill the GPU. The interpreter, on CPU tensors, gets two."""
    on_gpu = device.type == "cuda"
    room = torch.cuda.get_device_properties(device).multi_processor_count * per_multiprocessor if on_gpu else 2
    return (min(triton.cdiv(work, BLOCK), room),)


def trace(network: Network, grid: Marching, rays: Tensor, tape: Tape | None, pixels: Tensor, last: Tensor) -> Tensor:
    counters = last.new_zeros(3)
    recording = (*tape[:3], len(tape.previous), True) if tape else (pixels, pixels, last, 0, False)
    ngp_forward.trace[_programs(len(rays), rays.device, 4)](
        *network, grid.clearance, len(grid.clearance), *map(float, grid[1:]), rays, len(rays), pixels, last, counters,
        *recording, BLOCK, num_stages=1,
    )  # fmt: skip
    return counters[2]


def backward(
    network: Network, grid: Marching, tape: Tape, traced: tuple[Tensor, ...], shaping: Shaping, gradient: Network
) -> None:
    rays, counter = traced[0], tape.previous.new_zeros(1)
    ngp_backward.choose_samples[(triton.cdiv(len(rays), BLOCK),)](
        *traced, len(rays), tape.samples, tape.previous, tape.chosen, counter, *map(float, shaping), BLOCK, num_warps=2
    )
    ngp_backward.networks_and_table[_programs(len(tape.previous), rays.device, 1)](
        network.weights, network.levels, float(grid.shell), rays, tape.features, tape.samples, tape.chosen, counter,
        gradient.weights, gradient.table, BLOCK // 2, num_warps=8, num_stages=1,
    )  # fmt: skip


def densities(network: Network, points: Tensor) -> Tensor:
    out = points.new_empty(len(points))
    ngp_forward.densities[(triton.cdiv(len(points), BLOCK),)](*network, points, len(points), out, BLOCK)
    return out


def adam_step(tensors: tuple[Tensor, ...], rate: float, beta1: float, beta2: float) -> None:
    count = len(tensors[0])
    optimiser.adam_step[(triton.cdiv(count, _ADAM_BLOCK),)](*tensors, count, rate, beta1, beta2, _ADAM_BLOCK)
