"""Arrays for the CPU's loops."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64


def aligned_zeros(*shape: int, dtype: Any = np.float32) -> NDArray:
    """Starting on a cache line, which NumPy's own do not, and in huge pages, which torch's are not."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
