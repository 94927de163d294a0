"""A trained field as it stands in a scene."""

from dataclasses import dataclass, replace

import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.process.requests import FieldRef, Rows


@dataclass(frozen=True)
class Placement:
    """An imported dataset has a frame of its own, which the artist may move, turn and scale evenly."""

    world_from_field: Rows = ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))

    @property
    def scale(self) -> float:
        return float(np.cbrt(np.linalg.det(self.world_from_field)))

    @property
    def keeps_shape(self) -> bool:
        axes = np.array(self.world_from_field)[:3, :3]
        return self.scale > 0 and np.allclose(axes.T @ axes / self.scale**2, np.eye(3), atol=1e-4)

    def camera(self, camera: Camera) -> Camera:
        """The scene's `camera`, in the field's frame."""
        pose = np.linalg.solve(self.world_from_field, camera.world_from_camera)
        pose[:3, :3] *= self.scale
        return replace(camera, world_from_camera=pose)


@dataclass(frozen=True)
class PlacedField:
    source: FieldRef
    placement: Placement
