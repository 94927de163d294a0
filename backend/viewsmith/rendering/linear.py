"""Frames in scene-linear colour, for the parts of Blender that tone-map what they are given."""

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.files.view_table import ViewTable
from viewsmith.exchange.process.requests import NO_DEPTH
from viewsmith.kernels.cpu.pictures import undo_view

Floats = NDArray[np.float32]


def linear_premultiplied(view: ViewTable, rgba: Floats, channels: int = 4) -> Floats:
    """`ViewTable.linear_from_display` for premultiplied [height, width, 4], at the speed that frames need.

    Channels after the fourth are left for the caller to fill.
    """
    table = np.pad(view.code_from_display.astype(np.float32), [(0, 0)] * 3 + [(0, 1)])
    linear = np.empty((*rgba.shape[:2], channels), np.float32)
    pixels = np.ascontiguousarray(rgba, np.float32).reshape(-1, 4)
    undo_view(pixels, table, view.scale.toe, view.scale.growth, linear.reshape(-1, channels))
    return linear


def far_where_unseen(depth: Floats) -> Floats:
    """A field gives 0 where it shows nothing, and Blender a great distance."""
    return np.where(depth > 0, depth, np.float32(NO_DEPTH))
