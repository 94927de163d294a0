"""Rays through pixels, for the methods that march along them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.exchange.box import Box
from viewsmith.exchange.camera import Camera
from viewsmith.kernels.formulas import marching
from viewsmith.methods.contract import Frame


@dataclass(frozen=True, eq=False)
class Rays:
    origins: Tensor  # [rays, 3]
    directions: Tensor  # [rays, 3], unit length
    depth_per_distance: Tensor  # [rays], turns distance along the ray into z-depth


@dataclass(frozen=True, eq=False)
class Batch:
    rays: Rays
    views: Tensor  # [rays], which photo each is from
    rgba: Tensor  # [rays, 4], premultiplied
    valid: Tensor  # [rays], False where the pixel must not be learnt from
    depth: Tensor | None  # [rays], z-depth; 0 where unknown


def _ray_matrix(camera: Camera) -> np.ndarray:
    """[4, 3]: a direction's change per column, its change per row, that of the first pixel, and the origin."""
    per_column, per_row, corner = camera.direction_from_pixel.T
    return np.array([per_column, per_row, corner + (per_column + per_row) / 2, camera.position], np.float32)


def _rays(matrices: Tensor, columns: Tensor, rows: Tensor) -> Rays:
    per_column, per_row, first, origins = matrices.unbind(-2)
    directions = torch.addcmul(torch.addcmul(first, per_row, rows[..., None]), per_column, columns[..., None])
    directions = directions.reshape(-1, 3)
    depth_per_distance = 1 / torch.linalg.vector_norm(directions, dim=1)
    return Rays(origins.expand_as(directions), directions * depth_per_distance[:, None], depth_per_distance)


def camera_rays(camera: Camera, device: torch.device) -> Rays:
    """One through the centre of each pixel, row by row."""
    columns, rows = (torch.arange(count, dtype=torch.float32, device=device) for count in (camera.width, camera.height))
    return _rays(torch.from_numpy(_ray_matrix(camera)).to(device), columns[None], rows[:, None])


def span_in_box(rays: Rays, box: Box) -> tuple[Tensor, Tensor]:
    """The distances [rays] at which rays enter and leave a box. For a miss, leaving comes first."""
    matrix = rays.origins.new_tensor(box.box_from_world[:3])
    origins, directions = rays.origins @ matrix[:, :3].T + matrix[:, 3], rays.directions @ matrix[:, :3].T
    return marching.span(*origins.unbind(1), *directions.unbind(1), matrix.new_zeros(()))  # type: ignore[call-arg]


def frame_of(camera: Camera, rays: Rays, rgba: Tensor, weighted_distance: Tensor) -> Frame:
    """From `camera_rays` and their results: `rgba` [rays, 4], and the sum of weight times distance [rays]."""
    depth = weighted_distance * rays.depth_per_distance / rgba[:, 3].clamp_min(1e-8)
    return Frame(rgba.reshape(camera.height, camera.width, 4), depth.reshape(camera.height, camera.width))


class PixelSampler:
    """Draws pixels from all the photos, which it keeps on the device in 8 bits."""

    def __init__(self, photos: list[Photo], device: torch.device) -> None:
        sizes = [photo.camera.width * photo.camera.height for photo in photos]

        def joined(planes: list[np.ndarray | None], missing: object) -> Tensor | None:
            if all(plane is None for plane in planes):
                return None
            pairs = zip(planes, sizes, strict=True)
            flat = [np.full(size, missing) if plane is None else plane.ravel() for plane, size in pairs]
            return torch.from_numpy(np.concatenate(flat)).to(device)

        self._rgba = torch.from_numpy(np.concatenate([photo.rgba.reshape(-1, 4) for photo in photos])).to(device)
        self._valid = joined([photo.valid for photo in photos], np.True_)
        self._depth = joined([photo.depth for photo in photos], np.float32(0))
        self._starts = torch.tensor([0, *sizes[:-1]], device=device).cumsum(0)
        self._widths = torch.tensor([photo.camera.width for photo in photos], device=device)
        self._matrices = torch.from_numpy(np.array([_ray_matrix(photo.camera) for photo in photos])).to(device)

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        """Pixels at random. `generator` is on the sampler's device."""
        pixels = torch.randint(len(self._rgba), (count,), generator=generator, device=generator.device)
        views = torch.bucketize(pixels, self._starts, right=True) - 1
        within, widths = pixels - self._starts.index_select(0, views), self._widths.index_select(0, views)
        rays = _rays(self._matrices.index_select(0, views), (within % widths).float(), (within // widths).float())
        rgba = self._rgba.index_select(0, pixels) / 255
        rgba[:, :3] *= rgba[:, 3:]
        valid = torch.ones_like(pixels, dtype=torch.bool) if self._valid is None else self._valid[pixels]
        return Batch(rays, views, rgba, valid, None if self._depth is None else self._depth[pixels])
