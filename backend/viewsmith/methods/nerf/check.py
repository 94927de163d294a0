"""The self-check, and a step to time a device by. There are no kernels to build, so it is torch that is checked."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods.common.checking import check_step
from viewsmith.methods.common.rays import camera_rays
from viewsmith.methods.contract import Tensors
from viewsmith.methods.nerf.domain import BoxDomain
from viewsmith.methods.nerf.field import NerfField
from viewsmith.methods.nerf.settings import PRESETS

_TOLERANCE = 0.08  # Either side may compute in bfloat16, which keeps seven bits.


def check_kernels(device: ComputeDevice) -> None:
    check_step(small_step, device, _TOLERANCE, Path(__file__).with_suffix(".json"))


def small_step(device: ComputeDevice) -> Tensors:
    return {"pixels": _field(device).render(_camera()).rgba}


def workload(device: ComputeDevice, size: int) -> Callable[[], Tensor]:
    """A batch of 16 × `size` rays, forwards and backwards."""
    field, rays = _field(device), camera_rays(_camera().resized(16, size), device.tensors)

    def step() -> Tensor:
        for _, chunk in field.chunks(rays):
            loss = torch.stack([each.rgba for each in field.trace(chunk)]).mean()
            loss.backward()
        return loss.detach()

    return step


def _field(device: ComputeDevice) -> NerfField:
    return NerfField.untrained(PRESETS["small"], BoxDomain(1.0, 0.0, has_background=False), device.tensors)


def _camera() -> Camera:
    return Camera(8, 8, 8, 8, 4, 4, look_at(np.array([2.0, 1.0, 1.0]), np.zeros(3)))
