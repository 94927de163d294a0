"""Holding a device's kernels to the CPU's, and the CPU's to stored figures."""

import json
import math
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import torch
from torch import Tensor

from viewsmith import methods
from viewsmith.kernels.device import CPU, ComputeDevice
from viewsmith.methods.contract import Tensors


class WrongResults(ArithmeticError):
    """The kernels ran, and what they computed is wrong."""


class Check(Protocol):
    """Each method's module `check`."""

    def check_kernels(self, device: ComputeDevice) -> None:
        """Raise unless `small_step` gives the right results."""

    def small_step(self, device: ComputeDevice) -> Tensors:
        """Compiles, loads and runs every kernel."""

    def workload(self, device: ComputeDevice, size: int) -> Callable[[], Tensor]:
        """A step to time. At a `size` of 64 it is like one of training's."""


def load_check(method: str) -> Check:
    return cast(Check, import_module(f"{methods.__name__}.{method}.check"))


def check_step(
    small_step: Callable[[ComputeDevice], Tensors], device: ComputeDevice, tolerance: float, figures: Path
) -> None:
    """Raise unless each result's relative error is within `tolerance`. `figures` holds the CPU's `figures_of`."""
    on_cpu = small_step(CPU)
    if device == CPU:
        stored = json.loads(figures.read_text(encoding="utf-8"))
        for name, found in figures_of(on_cpu).items():
            _require(name, math.dist(found, stored[name]) / stored[name][0], tolerance, "the stored figures")
    else:
        for name, result in small_step(device).items():
            _require(name, float((result.cpu() - on_cpu[name]).norm() / on_cpu[name].norm()), tolerance, "the CPU's")


def figures_of(results: Tensors) -> dict[str, list[float]]:
    """Each result's norm, and its sum under random signs, which changes by about the norm of any error."""
    figures = {}
    for name, result in results.items():
        signs = torch.randint(0, 2, result.shape, generator=torch.Generator().manual_seed(1)) * 2 - 1
        figures[name] = [float(result.double().norm()), float((result.double() * signs).sum())]
    return figures


def _require(name: str, error: float, tolerance: float, reference: str) -> None:
    if not math.isfinite(error):
        raise WrongResults(f"the {name} are not all numbers")
    if error > tolerance:
        raise WrongResults(f"the {name} differ from {reference} by {error:.0%}")
