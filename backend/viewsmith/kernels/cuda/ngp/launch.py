"""Launches the hash-grid field's loops on a GPU, none of which waits for it. `kernels.dispatch` describes them."""

from functools import partial
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from viewsmith.kernels.cuda.graphs import GraphedStep, Uniforms
from viewsmith.kernels.cuda.ngp import backward as ngp_backward
from viewsmith.kernels.cuda.ngp import batch, forward, optimiser
from viewsmith.kernels.cuda.ngp.uniforms import COUNTERS, EVALUATED, RAYS_TAKEN, new_uniforms, set_uniforms
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.ngp.layout import (
    LEVELS,
    OUTPUTS,
    PIXEL_COLUMNS,
    RAY_COLUMNS,
    BackwardOptions,
    Marching,
    Network,
    StepParams,
    Tape,
    Traced,
    TrainBuffers,
)

LOOKUP_TYPE = torch.float16  # Tables then fit a GPU's cache, and its tensor cores run at full speed.
_BLOCK = 128  # Samples to a program
# Rays to a launch, for each multiprocessor. Windows resets a GPU that spends two seconds on one.
_RAYS_A_MULTIPROCESSOR = 2048


class _Program(NamedTuple):
    """The size of a program that runs the networks."""

    samples: int
    warps: int


_FORWARD, _BACKWARD = _Program(_BLOCK, 4), _Program(64, 4)
# Before sm_80 Triton uses no tensor cores, and the products of so many samples would not fit in registers.
_TURING = {_FORWARD: _Program(32, 4), _BACKWARD: _Program(16, 8)}


def _suited(usual: _Program) -> _Program:
    is_turing = not triton.knobs.runtime.interpret and triton.runtime.driver.active.get_current_target().arch < 80
    return _TURING[usual] if is_turing else usual


def _multiprocessors(device: torch.device) -> int:
    return ComputeDevice("cuda", device).processors


def _programs(work: int, block: int, device: torch.device, per_multiprocessor: int = 2) -> int:
    """Enough long-lived programs to fill the GPU. Two of those that hold the networks fit a multiprocessor."""
    return min(triton.cdiv(work, block), _multiprocessors(device) * per_multiprocessor)


def _counters(like: Tensor) -> Tensor:
    return like.new_zeros(COUNTERS.value, dtype=torch.int32)


def _trace(
    uniforms: Uniforms,
    network: Network,
    grid: Marching,
    traced: Traced,
    tape: Tape | None,
    counters: Tensor,
) -> None:
    rays = traced.rays
    recording = (tape, len(tape.previous), True) if tape else ((rays,), 1, False)  # That tape is never used.
    block, warps = _suited(_FORWARD)
    forward.trace[_programs(len(rays) * forward.RUN.value, block, rays.device),](
        uniforms.integers, uniforms.reals, network, grid.clearance, len(grid.clearance), float(grid.contracted),
        float(grid.cutoff), traced, counters, *recording, block, num_warps=warps,
    )  # fmt: skip


def _backward(
    uniforms: Uniforms,
    network: Network,
    contracted: float,
    tape: Tape,
    traced: Traced,
    d_pixels: Tensor,
    counters: Tensor,
    gradient: Network,
) -> None:
    rays, capacity, device = traced.rays, len(tape.previous), counters.device
    rows, rest = tape.chosen.view(-1).tensor_split([capacity * ngp_backward.ROW.value])
    chosen = ngp_backward.Chosen(
        rows, rest.view(torch.float16), rays.new_empty(len(rays), OUTPUTS, dtype=torch.float16)
    )
    ngp_backward.choose_samples[triton.cdiv(len(rays), ngp_backward.WARP.value),](
        uniforms.integers, uniforms.reals, traced, d_pixels, tape, chosen, counters, num_warps=1
    )
    block, warps = _suited(_BACKWARD)
    for kernel, resident in ((ngp_backward.colour_mlp_backward, 2), (ngp_backward.density_mlp_backward, 3)):
        kernel[_programs(capacity, block, device, resident),](
            network.weights, tape, chosen, counters, gradient.weights, block, num_warps=warps
        )
    ngp_backward.hash_grid_backward[_programs(capacity, _BLOCK, device, 8), LEVELS](
        network.levels, float(contracted), rays, chosen, counters, gradient.table, _BLOCK
    )


def trace(network: Network, grid: Marching, traced: Traced, tape: Tape | None) -> Tensor:
    rays = traced.rays
    uniforms, counters = new_uniforms(rays.device), _counters(rays)
    most = _RAYS_A_MULTIPROCESSOR * _multiprocessors(rays.device)
    for some in map(Traced, *(whole.split(most) for whole in traced)):
        counters[RAYS_TAKEN.value].zero_()
        _trace(set_uniforms(uniforms, StepParams(len(some.rays), 0, grid.step)), network, grid, some, tape, counters)
    return counters[EVALUATED.value]


def backward(
    network: Network,
    grid: Marching,
    tape: Tape,
    traced: Traced,
    d_pixels: Tensor,
    options: BackwardOptions,
    gradient: Network,
) -> None:
    rays = traced.rays
    uniforms = set_uniforms(new_uniforms(rays.device), StepParams(len(rays), 0, grid.step, *options))
    _backward(uniforms, network, grid.contracted, tape, traced, d_pixels, _counters(rays), gradient)


def densities(network: Network, points: Tensor) -> Tensor:
    out, (block, warps) = points.new_empty(len(points)), _suited(_FORWARD)
    forward.densities[_programs(len(points), block, points.device),](
        network, points, len(points), out, block, num_warps=warps
    )
    return out


def adam_step(tensors: tuple[Tensor, ...], rate: float, beta1: float, beta2: float) -> None:
    quads = len(tensors[0]) // 4
    optimiser.adam_step[triton.cdiv(quads, optimiser.QUADS.value),](tensors, quads, float(rate), beta1, beta2)


class TrainStep:
    def __init__(self, buffers: TrainBuffers) -> None:
        self._uniforms = new_uniforms(buffers.network.table.device)
        self._step = GraphedStep(partial(_train_step, self._uniforms, buffers))

    def __call__(self, params: StepParams) -> tuple[Tensor, Tensor]:
        set_uniforms(self._uniforms, params)
        error, samples = self._step()
        return error.clone(), samples


def _train_step(uniforms: Uniforms, buffers: TrainBuffers) -> tuple[Tensor, Tensor]:
    network, grid, cache, stats, tape, gradient, room = buffers
    like, tiles, groups = uniforms.reals, len(cache.places), triton.cdiv(room, batch.GROUP.value)
    rays, notes, pixels, d_pixels = (like.new_empty(room, size) for size in (RAY_COLUMNS, 4, *[PIXEL_COLUMNS] * 2))
    picks, last = (like.new_empty(room, dtype=torch.int32) for _ in range(2))
    counters, totals = _counters(like), like.new_zeros(batch.TOTALS.value)
    batch.draw[groups,](uniforms.integers, cache.places, cache.matrices, stats.cdf, tiles, rays, picks, notes, totals)
    traced = Traced(rays, pixels, last)
    _trace(uniforms, network, grid, traced, tape, counters)
    batch.loss_backward[groups,](
        uniforms.integers, uniforms.reals, cache, len(cache.depth), stats, tiles, picks, notes, traced, d_pixels, totals
    )
    _backward(uniforms, network, grid.contracted, tape, traced, d_pixels, counters, gradient)
    return totals[batch.ERROR.value], counters[EVALUATED.value]
