"""The kernels' self-check: a few small training steps, on the device and on the CPU."""

import numpy as np
import torch

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.kernels.formulas.splat_layout import BLOCK, MEANS, PARAMETER_ROWS, SQUARES, STATE_ROWS
from viewsmith.kernels.splats import Loss, Sight, Target, rasteriser
from viewsmith.methods.checking import compare_with_cpu
from viewsmith.methods.contract import Tensors
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.recipe import RATES

_BLOCKS = 260  # On a GPU, torch sorts up to 4,096 numbers in a way that training would never use.
_TOLERANCE = 0.02
_VIEWS = (40, 30, (1, -2, 0.5)), (27, 35, (-2, -1, 1))  # On a GPU, the first step is recorded and the second replayed.


def check_kernels(device: torch.device) -> None:
    compare_with_cpu(small_step, device, _TOLERANCE)


def small_step(device: torch.device) -> Tensors:
    generator, loops, results = torch.Generator().manual_seed(0), rasteriser(device), Tensors()
    for turn, (width, height, position) in enumerate(_VIEWS, 1):
        start = torch.rand(_BLOCKS, PARAMETER_ROWS, BLOCK, generator=generator) - 0.5
        start[:, cloud.LOG_SCALE] -= 3.5
        start[:, cloud.OPACITY_LOGIT] -= 2
        sight = Sight(
            Camera(
                width,
                height,
                1.25 * width,
                1.5 * height,
                0.45 * width,
                0.55 * height,
                look_at(np.array(position), np.zeros(3)),
            )
        )
        photo = Target(torch.randint(0, 256, (height, width, 4), generator=generator, dtype=torch.uint8).to(device))
        parameters = loops.take(start.to(device), torch.arange(_BLOCKS * BLOCK, device=device))
        state = parameters.new_zeros(_BLOCKS, STATE_ROWS, BLOCK)
        rgba, depth = loops.render(parameters, sight)
        totals = loops.learn(parameters, state, sight, photo, Loss(turn, 0.1, 0.5, 0.2, 0), RATES)
        found = {"pixels": rgba, "depths": depth * rgba[..., 3], "losses": totals, "splats": parameters}
        found["gradients"] = state[:, MEANS:SQUARES]
        results |= {f"{name} of step {turn}": tensor for name, tensor in found.items()}
    return results
