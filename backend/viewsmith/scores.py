"""How alike two pictures are. Both are [height, width, 3], from 0 to 1; `valid` [height, width] picks the pixels."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

Picture = NDArray[np.float32]
Valid = NDArray[np.bool_] | None

_WINDOW, _SIGMA = 11, 1.5
_C1, _C2 = 0.01**2, 0.03**2


def psnr_of(mean_squared_error: float) -> float:
    """Identical pictures get 120 dB, since JSON has no infinity."""
    return -10 * math.log10(max(mean_squared_error, 1e-12))


def psnr(a: Picture, b: Picture, valid: Valid = None) -> float:
    squares = np.square(a - b)
    return psnr_of(float(np.mean(squares if valid is None else squares[valid], dtype=np.float64)))


def ssim(a: Picture, b: Picture, valid: Valid = None) -> float:
    """Wang et al. 2004: an 11×11 Gaussian window, where it fits whole. It shrinks for a picture smaller than that."""
    if valid is not None:
        a = np.where(valid[..., None], a, b)
    size = min(_WINDOW, *a.shape[:2])
    taps = torch.exp(-0.5 * ((torch.arange(size) - (size - 1) / 2) / _SIGMA) ** 2)

    def blur(image: torch.Tensor) -> torch.Tensor:
        for axis in (0, 1):
            length = image.shape[axis] - size + 1
            blurred = torch.zeros_like(image.narrow(axis, 0, length))
            for shift, tap in enumerate((taps / taps.sum()).tolist()):
                blurred.add_(image.narrow(axis, shift, length), alpha=tap)
            image = blurred
        return image

    # In sums and differences the small terms do not cancel away in float32, and four blurs do for five.
    middle, half_gap = torch.from_numpy((a + b - 1) / 2), torch.from_numpy((a - b) / 2)
    mean, gap = blur(middle), blur(half_gap)
    variance, gap_variance = blur(middle**2) - mean**2, blur(half_gap**2) - gap**2
    brightness = 1 - 4 * gap**2 / (2 * ((mean + 0.5) ** 2 + gap**2) + _C1)
    similarity = (brightness * (1 - 4 * gap_variance / (2 * (variance + gap_variance) + _C2))).numpy()
    if valid is not None:
        centres = valid[size // 2 :, size // 2 :][: similarity.shape[0], : similarity.shape[1]]
        similarity = similarity[centres] if centres.any() else similarity
    return float(similarity.mean(dtype=np.float64))
