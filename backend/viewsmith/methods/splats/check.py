"""The kernels' self-check: one small training step, on the device and on the CPU."""

import numpy as np
import torch

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.kernels.formulas.splat_layout import BLOCK, MEANS, PARAMETER_ROWS, SQUARES, STATE_ROWS
from viewsmith.kernels.splats import Loss, Sight, Target, rasteriser
from viewsmith.methods.checking import compare_with_cpu
from viewsmith.methods.contract import Tensors
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.recipe import RATES

_BLOCKS = 20
_TOLERANCE = 0.01


def check_kernels(device: torch.device) -> None:
    compare_with_cpu(small_step, device, _TOLERANCE)


def small_step(device: torch.device) -> Tensors:
    generator = torch.Generator().manual_seed(0)
    start = torch.rand(_BLOCKS, PARAMETER_ROWS, BLOCK, generator=generator) - 0.5
    start[:, cloud.LOG_SCALE] -= 3
    camera = Camera(40, 30, 50, 45, 18, 17, look_at(np.array([1, -2, 0.5]), np.zeros(3)))
    photo = torch.randint(0, 256, (30, 40, 4), generator=generator, dtype=torch.uint8)
    loops = rasteriser(device)
    parameters = loops.take(start.to(device), torch.arange(_BLOCKS * BLOCK, device=device))
    state = parameters.new_zeros(_BLOCKS, STATE_ROWS, BLOCK)
    rgba, depth = loops.render(parameters, Sight(camera))
    loops.learn(parameters, state, Sight(camera), Target(photo.to(device)), Loss(1, 0.1, 0.5, 0.2, 0), RATES)
    return {"pixels": rgba, "depths": depth * rgba[..., 3], "gradients": state[:, MEANS:SQUARES], "splats": parameters}
