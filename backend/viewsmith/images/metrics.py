"""How alike two pictures are. Both are [height, width, 3], from 0 to 1; `valid` [height, width] picks the pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu import pictures
from viewsmith.kernels.cpu.memory import aligned_zeros
from viewsmith.kernels.cpu.ops import LANES

Picture = NDArray[np.float32]
Valid = NDArray[np.bool_] | None

BYTES_A_PIXEL = 40  # About what two pictures take, from their files to their scores.
_WINDOW, _SIGMA = 11, 1.5


def psnr_of(mean_squared_error: float) -> float:
    """Identical pictures get 120 dB, since JSON has no infinity."""
    return -10 * math.log10(max(mean_squared_error, 1e-12))


def psnr(a: Picture, b: Picture, valid: Valid = None) -> float:
    """NaN if no pixel is valid."""
    a, b, valid = _for_kernels(a, b, valid)
    if not (pixels := np.count_nonzero(valid)):
        return math.nan
    return psnr_of(pictures.squared_error(a.ravel(), b.ravel(), valid.ravel()) / (3 * pixels))


def ssim(a: Picture, b: Picture, valid: Valid = None) -> float:
    """Wang et al. 2004: an 11×11 Gaussian window, where it fits whole. It shrinks for a picture smaller than that."""
    a, b, valid = _for_kernels(a, b, valid)
    if not valid.all():
        a = a.copy()
        a[~valid] = b[~valid]
    height, width = valid.shape
    size = min(_WINDOW, height, width)
    taps = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / _SIGMA) ** 2)
    centres = valid[size // 2 :, size // 2 :][: height - size + 1, : width - size + 1]
    counted = centres.copy() if centres.any() else np.ones(centres.shape, bool)
    room = (3 * width // LANES + 2) * LANES
    scratch = aligned_zeros(4, room), aligned_zeros(size, 4, room), aligned_zeros(room)
    rows = a.reshape(height, -1), b.reshape(height, -1)
    summed = pictures.similarity(*rows, (taps / taps.sum()).astype(np.float32), counted, *scratch)
    return summed / (3 * np.count_nonzero(counted))


def _for_kernels(a: Picture, b: Picture, valid: Valid) -> tuple[Picture, Picture, NDArray[np.bool_]]:
    """They check no bounds."""
    valid = np.ones(a.shape[:2], bool) if valid is None else valid
    if not a.shape == b.shape == (*valid.shape, 3):
        raise ValueError(f"pictures of {a.shape} and {b.shape} cannot be scored on {valid.shape} pixels")
    return np.ascontiguousarray(a, np.float32), np.ascontiguousarray(b, np.float32), valid
