"""Lens distortion: where a pinhole camera's pixels lie in the stored photograph, and the warp that undoes it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from viewsmith.datasets.model import Lens
from viewsmith.exchange.camera import Camera
from viewsmith.images.extras import import_extra

_CELLS = 96  # Along the longer side. The warp is bilinear within a cell.


def opencv_lens(
    k1: float = 0, k2: float = 0, p1: float = 0, p2: float = 0, k3: float = 0, k4: float = 0
) -> Lens | None:
    coefficients = (k1, k2, p1, p2, k3, k4)
    return Lens("OPENCV", coefficients) if any(coefficients) else None


def fisheye_lens(k1: float = 0, k2: float = 0, k3: float = 0, k4: float = 0) -> Lens:
    return Lens("OPENCV_FISHEYE", (k1, k2, k3, k4))


def distort(camera: Camera, lens: Lens | None, pixels: NDArray[np.floating]) -> NDArray[np.floating]:
    """Pinhole pixels [..., 2] to where the stored photograph shows them."""
    if lens is None:
        return pixels
    focal, centre = np.array([camera.fx, camera.fy]), np.array([camera.cx, camera.cy])
    return _distort_plane(lens, (pixels - centre) / focal) * focal + centre


@dataclass(frozen=True, eq=False)
class Undistortion:
    """Takes stored images to the pinhole camera of the same size, focal length and principal point."""

    size: tuple[int, int]
    boxes: NDArray[np.int64]  # [cells, 4]: left, top, right and bottom in the result
    quads: NDArray[np.float64]  # [cells, 8]: each box's corners in the stored image, anticlockwise from its top left

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """[height, width]; False where the photograph shows nothing."""
        return self._levels(Image.new("L", self.size, 1))[..., 0] > 0

    def __call__(self, image: Image.Image, resample: Image.Resampling) -> Image.Image:
        mesh = list(zip(self.boxes.tolist(), self.quads.tolist(), strict=True))
        return image.transform(image.size, Image.Transform.MESH, mesh, resample)

    def picture(self, image: Image.Image) -> Image.Image:
        premultiplied = image.convert("RGBa") if image.mode == "RGBA" else image
        warped = Image.frombytes(premultiplied.mode, self.size, self._levels(premultiplied).data)
        return warped.convert("RGBA") if image.mode == "RGBA" else warped

    def _levels(self, image: Image.Image) -> NDArray[np.uint8]:
        from viewsmith.kernels.cpu.warping import warp_levels  # Numba loads slowly, and few datasets need it.

        stored = np.atleast_3d(np.asarray(image))
        warped = np.zeros((*self.size[::-1], stored.shape[2]), np.uint8)
        warp_levels(stored, self.boxes, self.quads, warped)
        return warped


def undistortion(camera: Camera, lens: Lens) -> Undistortion:
    return _undistortion((camera.width, camera.height), (camera.fx, camera.fy), (camera.cx, camera.cy), lens)


@lru_cache(maxsize=4)  # Most datasets have one lens.
def _undistortion(
    size: tuple[int, int], focal: tuple[float, float], centre: tuple[float, float], lens: Lens
) -> Undistortion:
    cell = max(1, max(size) // _CELLS)
    columns, rows = ([*range(0, side, cell), side] for side in size)
    pixels = np.dstack(np.meshgrid(columns, rows))
    stored = distort(Camera(*size, *focal, *centre, np.eye(4)), lens, pixels)
    corners = np.nan_to_num(stored, nan=-1e6).clip(-1e6, 1e6)
    quads = np.dstack([corners[:-1, :-1], corners[1:, :-1], corners[1:, 1:], corners[:-1, 1:]])
    # A polynomial turns back beyond the field that it was fitted to, and would show the picture a second time.
    across, down = quads[..., 6:] - quads[..., :2], quads[..., 2:4] - quads[..., :2]
    unfolded = (
        (across[..., 0] > 0) & (down[..., 1] > 0) & (across[..., 0] * down[..., 1] > across[..., 1] * down[..., 0])
    )
    return Undistortion(size, np.dstack([pixels[:-1, :-1], pixels[1:, 1:]])[unfolded].astype(np.int64), quads[unfolded])


def _distort_plane(lens: Lens, points: NDArray[np.floating]) -> NDArray[np.floating]:
    """Points [..., 2] on the image plane at depth 1, with x right and y down."""
    squared = (points**2).sum(-1, keepdims=True)
    if lens.model == "OPENCV":
        k1, k2, p1, p2, k3, k4 = lens.coefficients
        tangential = 2 * points * (points @ (p2, p1))[..., None] + squared * (p2, p1)
        return points * np.polyval([k4, k3, k2, k1, 1], squared) + tangential
    if lens.model == "OPENCV_FISHEYE":
        radius = np.maximum(np.sqrt(squared), 1e-12)
        angle = np.arctan(radius)
        return points * angle / radius * np.polyval([*reversed(lens.coefficients), 1], angle**2)
    camera = colmap_camera(Camera(1, 1, 1, 1, 0, 0, np.eye(4)), lens)
    flat = points.reshape(-1, 2)
    return camera.img_from_cam(np.column_stack([flat, np.ones(len(flat))])).reshape(points.shape)


def colmap_camera(camera: Camera, lens: Lens | None) -> Any:
    """A `pycolmap.Camera`. COLMAP has no model with "OPENCV"'s k4."""
    model, extra = (lens.model, lens.coefficients) if lens else ("PINHOLE", ())
    if model == "OPENCV":
        model, extra = ("FULL_OPENCV", (*extra[:5], 0, 0, 0)) if extra[4] else (model, extra[:4])
    parameters = [camera.fx, camera.fy, camera.cx, camera.cy, *extra]
    pycolmap = import_extra("pycolmap", f"The camera model {model}")
    return pycolmap.Camera(model=model, width=camera.width, height=camera.height, params=parameters)
