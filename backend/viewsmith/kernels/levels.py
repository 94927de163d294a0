"""Frames as 8-bit levels, from any device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.kernels.cpu.levels import straighten
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas.levels import alpha_level, colour_level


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
