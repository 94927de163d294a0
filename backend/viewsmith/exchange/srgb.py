"""The sRGB transfer curve, IEC 61966-2-1."""

import numpy as np
from numpy.typing import NDArray


def linear_from_srgb(colours: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.where(colours <= 0.04045, colours / 12.92, ((colours.clip(min=0) + 0.055) / 1.055) ** 2.4)


def srgb_from_linear(colours: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.where(colours <= 0.0031308, colours * 12.92, 1.055 * colours.clip(min=0) ** (1 / 2.4) - 0.055)
