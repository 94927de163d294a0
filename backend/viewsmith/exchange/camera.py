"""The one camera model: a pinhole in Blender's convention."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Camera:
    """Axes: x right, y up, looking along -z. Pixels: origin at the top-left corner, centres at +0.5."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    world_from_camera: NDArray[np.float64]  # [4, 4], rigid

    @property
    def position(self) -> NDArray[np.float64]:
        return self.world_from_camera[:3, 3]

    @property
    def forward(self) -> NDArray[np.float64]:
        return -self.world_from_camera[:3, 2]

    @property
    def pixel_from_world(self) -> NDArray[np.float64]:
        """[3, 4]: takes (x, y, z, 1) to (column * depth, row * depth, depth)."""
        pixel_from_camera = np.array([[self.fx, 0, -self.cx], [0, -self.fy, -self.cy], [0, 0, -1]])
        pixel_from_offset = pixel_from_camera @ self.world_from_camera[:3, :3].T
        return np.column_stack([pixel_from_offset, -pixel_from_offset @ self.position])

    @property
    def direction_from_pixel(self) -> NDArray[np.float64]:
        """[3, 3]: takes (column, row, 1) to the world direction whose z-depth is 1."""
        return np.linalg.inv(self.pixel_from_world[:, :3])

    def has_pose_among(self, poses: NDArray[np.float64]) -> bool:
        """Whether one of `poses` [cameras, 4, 4] is this camera's, but for rounding."""
        return bool(np.isclose(poses, self.world_from_camera, rtol=1e-9, atol=1e-5).all(axis=(1, 2)).any())

    def project(self, points: NDArray[np.floating]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """World points [..., 3] to pixels [..., 2] and z-depths [...]."""
        scaled = (points - self.position) @ self.pixel_from_world[:, :3].T
        return scaled[..., :2] / scaled[..., 2:], scaled[..., 2]

    def unproject(self, pixels: NDArray[np.floating], depth: NDArray[np.floating]) -> NDArray[np.float64]:
        """Pixels [..., 2] at z-depths [...] to world points [..., 3]."""
        matrix = self.direction_from_pixel
        return self.position + (pixels @ matrix[:, :2].T + matrix[:, 2]) * depth[..., None]

    def resized(self, width: int, height: int) -> "Camera":
        """The same framing on another pixel grid."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def downscaled(self, factor: float) -> "Camera":
        return self.resized(max(1, round(self.width / factor)), max(1, round(self.height / factor)))


def look_at(
    position: NDArray[np.floating], target: NDArray[np.floating], up: tuple[float, float, float] = (0, 0, 1)
) -> NDArray[np.float64]:
    """`world_from_camera` of an upright camera at `position` that looks at `target`."""
    back = np.asarray(position, np.float64) - target
    back /= np.linalg.norm(back)
    right = np.cross(up, back)
    if np.linalg.norm(right) < 1e-9:  # Looking along `up`, where every roll is as good as another.
        right = np.cross(np.eye(3)[np.argmin(np.abs(back))], back)
    right /= np.linalg.norm(right)
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.column_stack([right, np.cross(back, right), back, position])
    return world_from_camera


def focus_of(cameras: list[Camera]) -> tuple[NDArray[np.float64], float]:
    """Where the cameras' axes come closest, and how far the furthest camera stands from their middle."""
    middle = np.mean([camera.position for camera in cameras], axis=0)
    positions = np.array([camera.position - middle for camera in cameras])
    forwards = np.array([camera.forward for camera in cameras])
    spread = float(np.linalg.norm(positions, axis=1).max()) or 1.0
    # Parallel axes never meet, so a weak pull to a point ahead settles them.
    ahead, pull = 4 * spread * forwards.mean(axis=0), 1e-4
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None, :]
    offsets = np.einsum("nij,nj->i", across, positions) / len(cameras)
    return middle + np.linalg.solve(across.mean(axis=0) + pull * np.eye(3), offsets + pull * ahead), spread
