"""Frames as 8-bit pictures."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from viewsmith.kernels.cpu import pictures

if TYPE_CHECKING:
    from torch import Tensor


def straight_rgba(premultiplied: "Tensor") -> NDArray[np.uint8]:
    """As PNG files hold it."""
    from viewsmith.kernels.dispatch import straight_levels  # It brings torch, which work on files does without.

    return straight_levels(premultiplied)


def over_white(rgba: NDArray[np.uint8]) -> NDArray[np.float32]:
    """[height, width, 3], from 0 to 1."""
    return _over_white(rgba, 1.0, 0.0, np.float32)


def levels_over_white(rgba: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """[height, width, 3]"""
    return _over_white(rgba, 255.0, 0.5, np.uint8)


def _over_white(rgba: NDArray[np.uint8], white: float, rounding: float, dtype: type[np.generic]) -> NDArray[Any]:
    rgb = np.empty((*rgba.shape[:-1], 3), dtype)
    pictures.over_white(rgba.ravel(), white, rounding, rgb.ravel())
    return rgb
