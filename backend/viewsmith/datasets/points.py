"""Sparse points that come with a dataset."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from viewsmith.datasets.limits import MAX_MAGNITUDE
from viewsmith.datasets.model import Points
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.ply import read_vertices

_COLOURS = ("red", "green", "blue")


def read_points(path: Path) -> Points | None:
    vertices = read_vertices(path)
    if not set("xyz") <= set(vertices.names):
        raise ViewsmithError(f"The vertices of {path} have no x, y and z.", "Export the points again.")
    colours = np.full((len(vertices.rows), 3), 128.0)
    with np.errstate(invalid="ignore"):
        positions = vertices.columns("xyz", np.float64)
        if set(_COLOURS) <= set(vertices.names):
            colours = np.nan_to_num(vertices.columns(_COLOURS, np.float64)).clip(0, 65535)
            stored = vertices.rows.dtype["red"]
            if stored.kind == "f" and colours.max(initial=0) <= 1:
                colours *= 255
            elif stored.itemsize == 2 and colours.max(initial=0) > 255:
                colours /= 257
    return finite_points(positions, np.rint(colours.clip(0, 255)).astype(np.uint8))


def finite_points(positions: NDArray[np.float64], colours: NDArray[np.uint8]) -> Points | None:
    """Scanners mark a missing point with NaN."""
    keep = (np.abs(positions) < MAX_MAGNITUDE).all(axis=1)
    return Points(positions[keep], colours[keep]) if keep.any() else None
