"""A dataset as every reader returns it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.camera import Camera


@dataclass(frozen=True)
class View:
    name: str
    split: str  # "train", "val" or "test"
    camera: Camera  # The pinhole that the loaded, undistorted pixels belong to.
    image: Path | None  # None when the file is missing.


@dataclass(frozen=True, eq=False)
class Points:
    positions: NDArray[np.float64]  # [points, 3], in the world frame
    colours: NDArray[np.uint8]  # [points, 3]


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    format: str
    views: tuple[View, ...]
    points: Points | None = None
    view_transform: str | None = None  # Blender's, if the images went through one.
    warnings: tuple[str, ...] = ()

    def usable(self, split: str) -> list[View]:
        """The views of one split that have an image."""
        return [view for view in self.views if view.split == split and view.image is not None]


@dataclass(frozen=True, eq=False)
class Photo:
    """A view's pixels, with the camera that matches their size."""

    camera: Camera
    rgba: NDArray[np.uint8]  # [height, width, 4], display-encoded, straight alpha
    valid: NDArray[np.bool_] | None = None  # [height, width]; False where the pixel must not be learnt from
    depth: NDArray[np.float32] | None = None  # [height, width], z-depth in scene units; 0 where unknown
