"""The kernels' self-check, which is two small training steps, and a step to time a device by."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.dispatch import new_rasteriser
from viewsmith.kernels.formulas.splats.layout import (
    ABSGRAD,
    BIAS_CORRECTION,
    BLOCK,
    EXP_AVG,
    EXP_AVG_SQ,
    PARAMETER_ROWS,
    STATE_ROWS,
    LossWeights,
    OptimiserParams,
)
from viewsmith.kernels.splats import RasterSettings, Target
from viewsmith.methods.common.checking import check_step
from viewsmith.methods.common.hull import VisualHull
from viewsmith.methods.contract import Tensors
from viewsmith.methods.splats import cloud

_BLOCKS = 260  # On a GPU, torch sorts up to 4,096 numbers in a way that training would never use.
_TOLERANCE = 0.02
_VIEWS = (40, 30, (1, -2, 0.5)), (27, 35, (-2, -1, 1))
# Far larger than training's, so that rounding is a small part of each change. Each decay is a part of one too.
_RATES = OptimiserParams(
    position_by_depth=0.01,
    position_by_size=0.7,
    log_scale=2.0,
    rotation=2.0,
    opacity_logit=2.0,
    sh_dc=2.0,
    sh_rest=0.2,
    scale_decay=1e-3,
    beta1=0.9,
    beta2=0.98,
    opacity_decay=1e-3,
    sh_decay=2e-3,
)
_CHANGES: dict[str, slice | int] = {
    "positions": cloud.POSITION,
    "scales": cloud.LOG_SCALE,
    "rotations": cloud.QUATERNION,
    "opacities": cloud.OPACITY_LOGIT,
    "colours": cloud.BASE_COLOUR,
    "harmonics": cloud.HIGHER_HARMONICS,
}


def check_kernels(device: ComputeDevice) -> None:
    check_step(small_step, device, _TOLERANCE, Path(__file__).with_suffix(".json"))


def small_step(device: ComputeDevice) -> Tensors:
    """Runs every kernel that training and rendering use.

    A GPU records the first step, which is plain and shows few splats, and replays the second. That one has several
    times the pairs, which overfill the recorded list, and all else that a step can have.
    """
    VisualHull([]).hull_cells(1)
    generator, results, there = torch.Generator().manual_seed(0), Tensors(), device.tensors
    rasteriser = new_rasteriser(device, torch.empty(0))
    for turn, view in enumerate(_VIEWS, 1):
        start, camera = _splats(_BLOCKS, generator), _camera(*view)
        if turn == 1:
            start[:, cloud.OPACITY_LOGIT, 3:] = cloud.ABSENT
            raster, loss = RasterSettings(camera), LossWeights(1.0, 0.1, 0.5, 0.2, 0.0)
            target = Target(_noise(camera, 1, generator).to(there))
        else:
            raster = RasterSettings(camera, harmonics=9, keep_probability=0.8, dropout_seed=7)
            loss = LossWeights(2.0, 0.1, 0.3, 0.2, 0.3, 0.8, 1.0, 1.3)
            rgba = _noise(camera, 2, generator)
            valid, known, depth = torch.rand(3, *rgba.shape[:2], generator=generator)
            target = Target(rgba.to(there), (valid > 0.1).to(there), ((known > 0.1) * (1 + 2 * depth)).to(there), 2)
        rasteriser.parameters, rasteriser.state = start.to(there), _settled_state(start).to(there)
        rasteriser.select(torch.arange(_BLOCKS * BLOCK, device=there))
        pixels, depths = rasteriser.render(raster)
        totals = rasteriser.train_step(raster, target, loss, _RATES)
        parameters, state = rasteriser.parameters, rasteriser.state
        found = {"pixels": pixels, "depths": depths * pixels[..., 3], "losses": totals}
        found |= {"gradients": state[:, EXP_AVG:EXP_AVG_SQ], "tallies": state[:, ABSGRAD]}
        change = parameters.cpu() - start
        found |= {f"changes to the {name}": change[:, rows] for name, rows in _CHANGES.items()}
        results |= {f"{name} of step {turn}": tensor for name, tensor in found.items()}
    return results


def workload(device: ComputeDevice, size: int) -> Callable[[], Tensor]:
    """A training step whose work grows as `size`. At 64 it has 131,072 splats and 640 × 640 pixels."""
    generator, side = torch.Generator().manual_seed(0), round(80 * math.sqrt(size))
    start, camera = _splats(128 * size, generator), _camera(side, side, (1, -1, 0.5))
    start[:, cloud.LOG_SCALE] -= math.log(size) / 2
    rasteriser = new_rasteriser(device, start, _settled_state(start))
    target = Target(_noise(camera, 1, generator).to(device.tensors))
    loss = LossWeights(1.0, 0.1, 0.5, 0.2, 0.0)
    return lambda: rasteriser.train_step(RasterSettings(camera), target, loss, _RATES)


def _splats(blocks: int, generator: torch.Generator) -> Tensor:
    splats = torch.rand(blocks, PARAMETER_ROWS, BLOCK, generator=generator) - 0.5
    splats[:, cloud.LOG_SCALE] -= 3.5
    splats[:, cloud.OPACITY_LOGIT] -= 2
    splats[:, cloud.QUATERNION] /= splats[:, cloud.QUATERNION].norm(dim=1, keepdim=True)
    return splats


def _settled_state(parameters: Tensor) -> Tensor:
    """From moments of nil, Adam moves by a gradient's sign, which for a tiny one depends on the order of sums."""
    state = parameters.new_zeros(len(parameters), STATE_ROWS, BLOCK)
    state[:, EXP_AVG_SQ:BIAS_CORRECTION], state[:, BIAS_CORRECTION] = 1.0, 0.5
    return state


def _camera(width: int, height: int, position: tuple[float, float, float]) -> Camera:
    pose = look_at(np.array(position), np.zeros(3))
    return Camera(width, height, 1.25 * width, 1.5 * height, 0.45 * width, 0.55 * height, pose)


def _noise(camera: Camera, downscale: int, generator: torch.Generator) -> Tensor:
    shape = camera.height * downscale, camera.width * downscale, 4
    return torch.randint(0, 256, shape, generator=generator, dtype=torch.uint8)
