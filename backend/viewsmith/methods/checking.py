"""Holding a device's kernels to the CPU's."""

from collections.abc import Callable

import torch

from viewsmith.methods.contract import Tensors
from viewsmith.methods.hull import Silhouettes


def compare_with_cpu(small_step: Callable[[torch.device], Tensors], device: torch.device, tolerance: float) -> None:
    """Run `small_step` on both, and raise unless each result's relative error is within `tolerance`."""
    Silhouettes([]).hull_cells(1)  # Training starts with this kernel, whose compilation should not be on its clock.
    expected = small_step(torch.device("cpu"))
    for name, found in (expected if device.type == "cpu" else small_step(device)).items():
        error = float(torch.linalg.vector_norm(found.cpu() - expected[name]) / expected[name].norm())
        if not error <= tolerance:
            raise ArithmeticError(f"the {name} differ from the CPU's by {error:.0%}")
