"""Which way is up, in a world that a solver has turned at random."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from viewsmith.datasets.model import Dataset
from viewsmith.exchange.camera import Camera
from viewsmith.images.decoding import exif_orientation

_SAMPLED_VIEWS = 200
_TRUST_IN_TOPS = 0.02
_SNAP_COSINE = np.cos(np.radians(1))
# The top of the picture as viewers show it, in the stored picture's camera axes, by EXIF orientation.
_SHOWN_TOP = {3: (0, -1, 0), 4: (0, -1, 0), 5: (-1, 0, 0), 6: (-1, 0, 0), 7: (1, 0, 0), 8: (1, 0, 0)}


def find_up(dataset: Dataset) -> NDArray[np.float64]:
    """A unit vector in the dataset's world frame."""
    if dataset.up is not None:
        return np.array(dataset.up, np.float64)
    views = dataset.views[:: 1 + len(dataset.views) // _SAMPLED_VIEWS]
    orientations = [exif_orientation(view.image) if view.image else 1 for view in views]
    return up_from_cameras([view.camera for view in views], orientations)


def up_from_cameras(cameras: Sequence[Camera], exif_orientations: Sequence[int] = ()) -> NDArray[np.float64]:
    """People pitch a camera freely but keep it level, so up is at right angles to every picture's horizontal.

    When all cameras face one way that leaves the pitch open, and the tops of the pictures decide.
    """
    rotations = np.array([camera.world_from_camera[:3, :3] for camera in cameras])
    shown = np.array([_SHOWN_TOP.get(code, (0, 1, 0)) for code in exif_orientations or [1] * len(cameras)])
    tops = np.einsum("nij,nj->ni", rotations, shown)
    horizontals = np.cross(tops, rotations[:, :, 2])
    top = tops.mean(axis=0)
    _, axes = np.linalg.eigh(horizontals.T @ horizontals / len(cameras) - _TRUST_IN_TOPS * np.outer(top, top))
    up = axes[:, 0] if axes[:, 0] @ top >= 0 else -axes[:, 0]
    return np.rint(up) + 0.0 if np.abs(up).max() > _SNAP_COSINE else up  # A world that is level stays as it is.


def upright_from_world(up: NDArray[np.float64]) -> NDArray[np.float64]:
    """[4, 4]: the least rotation that takes `up` to +z."""
    matrix = np.eye(4)
    if up[2] < -1 + 1e-9:
        return np.diag([1.0, -1.0, -1.0, 1.0])
    cross = np.cross(np.eye(3), np.cross(up, (0, 0, 1)))
    matrix[:3, :3] += cross + cross @ cross / (1 + up[2])
    return matrix
