"""Launches the hash-grid field's loops on a GPU, none of which waits for it. `viewsmith.kernels.ngp` describes them."""

from functools import partial
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from viewsmith.kernels.gpu import ngp_backward, ngp_batch, ngp_forward, optimiser
from viewsmith.kernels.gpu.ngp_dials import COUNTERS, EVALUATED, RAYS_TAKEN, new_dials, set_dials
from viewsmith.kernels.ngp_layout import (
    LEVELS,
    OUTPUTS,
    PIXEL_COLUMNS,
    RAY_COLUMNS,
    Lesson,
    Marching,
    Network,
    Shaping,
    Tape,
    Turn,
)
from viewsmith.kernels.relay import Dials, Replay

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
    """The interpreter counts as one."""
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1


def _programs(work: int, block: int, device: torch.device, per_multiprocessor: int = 2) -> int:
    """Enough long-lived programs to fill the GPU. Two of those that hold the networks fit a multiprocessor."""
    return min(triton.cdiv(work, block), _multiprocessors(device) * per_multiprocessor)


def _counters(like: Tensor) -> Tensor:
    return like.new_zeros(COUNTERS.value, dtype=torch.int32)


def _trace(
    dials: Dials, network: Network, grid: Marching, traced: tuple[Tensor, ...], tape: Tape | None, counters: Tensor
) -> None:
    rays, pixels, last = traced
    recording = (tape[:3], len(tape.previous), True) if tape else ((pixels,), 1, False)  # That tape is never used.
    block, warps = _suited(_FORWARD)
    ngp_forward.trace[_programs(len(rays) * ngp_forward.RUN.value, block, rays.device),](
        dials.integers, dials.reals, tuple(network), grid.clearance, len(grid.clearance), float(grid.shell),
        float(grid.cutoff), rays, pixels, last, counters, *recording, block, num_warps=warps,
    )  # fmt: skip


def _backward(
    dials: Dials, network: Network, shell: float, tape: Tape, traced: tuple, counters: Tensor, gradient: Network
) -> None:
    rays, capacity, device = traced[0], len(tape.previous), counters.device
    rows, rest = tape.chosen.view(-1).tensor_split([capacity * ngp_backward.ROW.value])
    chosen = rows, rest.view(torch.float16), rays.new_empty(len(rays), OUTPUTS, dtype=torch.float16)
    ngp_backward.choose_samples[triton.cdiv(len(rays), ngp_backward.WARP.value),](
        dials.integers, dials.reals, traced, tape[:3], chosen, counters, num_warps=1
    )
    block, warps = _suited(_BACKWARD)
    for kernel, resident in ((ngp_backward.learn_colour, 2), (ngp_backward.learn_density, 3)):
        kernel[_programs(capacity, block, device, resident),](
            network.weights, tape[:3], chosen, counters, gradient.weights, block, num_warps=warps
        )
    ngp_backward.learn_table[_programs(capacity, _BLOCK, device, 8), LEVELS](
        network.levels, float(shell), rays, chosen, counters, gradient.table, _BLOCK
    )


def trace(network: Network, grid: Marching, rays: Tensor, tape: Tape | None, pixels: Tensor, last: Tensor) -> Tensor:
    dials, counters = new_dials(rays.device), _counters(rays)
    most = _RAYS_A_MULTIPROCESSOR * _multiprocessors(rays.device)
    for some in zip(*(whole.split(most) for whole in (rays, pixels, last)), strict=True):
        counters[RAYS_TAKEN.value].zero_()
        _trace(set_dials(dials, Turn(len(some[0]), 0, grid.step)), network, grid, some, tape, counters)
    return counters[EVALUATED.value]


def backward(
    network: Network, grid: Marching, tape: Tape, traced: tuple[Tensor, ...], shaping: Shaping, gradient: Network
) -> None:
    rays = traced[0]
    dials = set_dials(new_dials(rays.device), Turn(len(rays), 0, grid.step, *shaping))
    _backward(dials, network, grid.shell, tape, traced, _counters(rays), gradient)


def densities(network: Network, points: Tensor) -> Tensor:
    out, (block, warps) = points.new_empty(len(points)), _suited(_FORWARD)
    ngp_forward.densities[_programs(len(points), block, points.device),](
        tuple(network), points, len(points), out, block, num_warps=warps
    )
    return out


def adam_step(tensors: tuple[Tensor, ...], rate: float, beta1: float, beta2: float) -> None:
    quads = len(tensors[0]) // 4
    optimiser.adam_step[triton.cdiv(quads, optimiser.QUADS.value),](tensors, quads, float(rate), beta1, beta2)


class GpuLearner:
    def __init__(self, lesson: Lesson) -> None:
        self._dials = new_dials(lesson.network.table.device)
        self._step = Replay(partial(_learn, self._dials, lesson))

    def __call__(self, turn: Turn) -> tuple[Tensor, Tensor]:
        set_dials(self._dials, turn)
        error, samples = self._step()
        return error.clone(), samples


def _learn(dials: Dials, lesson: Lesson) -> tuple[Tensor, Tensor]:
    network, grid, pool, ledger, tape, gradient, room = lesson
    like, tiles, groups = dials.reals, len(pool.places), triton.cdiv(room, ngp_batch.GROUP.value)
    rays, notes, pixels, d_pixels = (like.new_empty(room, size) for size in (RAY_COLUMNS, 4, *[PIXEL_COLUMNS] * 2))
    picks, last = (like.new_empty(room, dtype=torch.int32) for _ in range(2))
    counters, totals = _counters(like), like.new_zeros(3)
    ngp_batch.draw[groups,](
        dials.integers, pool.places, pool.matrices, ledger.chances, tiles, rays, picks, notes, totals
    )
    _trace(dials, network, grid, (rays, pixels, last), tape, counters)
    ngp_batch.judge[groups,](
        dials.integers, dials.reals, tuple(pool), len(pool.depth), tuple(ledger), tiles, (picks, notes, pixels, last),
        d_pixels, totals,
    )  # fmt: skip
    _backward(dials, network, grid.shell, tape, (rays, pixels, last, d_pixels), counters, gradient)
    return totals[2], counters[EVALUATED.value]
