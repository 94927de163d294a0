"""Frames as 8-bit pictures."""

import numpy as np
import torch
from numpy.typing import NDArray

from viewsmith.methods.contract import Frame


def straight_rgba(frame: Frame) -> NDArray[np.uint8]:
    """As PNG files hold it."""
    alpha = frame.rgba[..., 3:].clamp(0, 1).mul(255).round()
    # Dividing by the rounded alpha keeps its rounding out of the composited colour.
    rgba = frame.rgba * torch.where(alpha > 0, 255 * 255 / alpha, 0)
    rgba[..., 3:] = alpha
    return rgba.add_(0.5).clamp_(0, 255).to(torch.uint8).cpu().numpy()


def over_white(rgba: NDArray[np.uint8]) -> NDArray[np.float32]:
    """[height, width, 3], from 0 to 1."""
    values = torch.from_numpy(np.ascontiguousarray(rgba)) / 255
    return ((values[..., :3] - 1) * values[..., 3:] + 1).numpy()
