"""A coloured point cloud from a capture's depth maps."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.files.transforms import Frame

from ..blender.colour import stored_pixels

_POINTS = 100_000
_VIEWS = 24  # More would only show the same surfaces again.


def seed_points(folder: Path, frames: list[Frame]) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Positions and display colours, each [points, 3]."""
    frames = [frames[round(place)] for place in np.linspace(0, len(frames) - 1, min(_VIEWS, len(frames)))]
    random = np.random.default_rng(0)
    positions, colours = [], []
    for frame in frames:
        depth, rgba = np.load(folder / str(frame.depth)), stored_pixels(folder / str(frame.image))
        solid = np.flatnonzero((depth > 0) & (rgba[..., 3] > 0.5))
        picked = random.choice(solid, min(len(solid), _POINTS // len(frames)), replace=False)
        rows, columns = np.unravel_index(picked, depth.shape)
        positions.append(frame.camera.unproject(np.column_stack([columns, rows]) + 0.5, depth[rows, columns]))
        colours.append(np.rint(rgba[rows, columns, :3] * 255).astype(np.uint8))
    return np.concatenate(positions), np.concatenate(colours)
