"""Field space: the world, recentred and scaled in float64 so that the subject fills the cube from -1 to 1."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from viewsmith.datasets.model import Photo, Points
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box

Array = NDArray[np.float64]


@dataclass(frozen=True)
class FieldSpace:
    """`field = (world - centre) / radius`. There is no rotation, so directions are the same in both."""

    centre: tuple[float, float, float]
    radius: float

    def camera(self, camera: Camera) -> Camera:
        field_from_camera = camera.world_from_camera.copy()
        field_from_camera[:3, 3] = self.positions(camera.position)
        return replace(camera, world_from_camera=field_from_camera)

    def positions(self, world: Array) -> Array:
        return (world - self.centre) / self.radius

    def box(self, box: Box) -> Box:
        field_from_box = np.eye(4)
        field_from_box[:3, :3] = box.world_from_box[:3, :3] / self.radius
        field_from_box[:3, 3] = self.positions(box.world_from_box[:3, 3])
        return Box(field_from_box)

    def photo(self, photo: Photo) -> Photo:
        depth = None if photo.depth is None else photo.depth / np.float32(self.radius)
        return replace(photo, camera=self.camera(photo.camera), depth=depth)

    def points(self, points: Points) -> Points:
        return replace(points, positions=self.positions(points.positions))


def distance_of(camera: Camera) -> float:
    """From the subject; for a camera in the midst of it, the subject's own size."""
    return max(1.0, float(np.linalg.norm(camera.position)))
