"""What a batch of rays should change, as gradients of the sums that the kernels return for each pixel."""

import torch
from torch import Tensor

from viewsmith.kernels.formulas import volume
from viewsmith.methods.pixels import Batch

_COLOUR_KNEE = 0.05  # Both losses are Huber's: quadratic up to the knee, and linear beyond.
_REMOTENESS_KNEE = 0.002


def colour_gradient(pixels: Tensor, batch: Batch, backgrounds: Tensor, gains: Tensor | float) -> tuple[Tensor, Tensor]:
    """Also each ray's mean squared error. Render and target go over the same random background, which teaches alpha."""
    error = pixels[:, :3] * gains - batch.rgba[:, :3] + (batch.rgba[:, 3:] - pixels[:, 3:4]) * backgrounds
    slope = error.clamp(-_COLOUR_KNEE, _COLOUR_KNEE)
    d_pixels = torch.zeros_like(pixels)
    d_pixels[:, :3] = slope * gains
    d_pixels[:, 3] = -torch.linalg.vecdot(slope, backgrounds)
    return d_pixels, torch.linalg.vecdot(error, error) / 3


def add_depth_gradient(d_pixels: Tensor, pixels: Tensor, batch: Batch, weight: float, unknown_is_sky: bool) -> None:
    """Pull each opaque ray towards its depth, if the batch has any."""
    if batch.depth is None:
        return
    known = batch.depth > 0
    place = torch.where(known, volume.remoteness(batch.depth / batch.rays.depth_per_distance), 1)
    trusted = (batch.rgba[:, 3] == 1) & (known | unknown_is_sky)
    pull = ((pixels[:, 5] - pixels[:, 3] * place) / _REMOTENESS_KNEE).clamp(-1, 1) * trusted * weight
    d_pixels[:, 5] += pull
    d_pixels[:, 3] -= pull * place
