"""Rays through pixels, for the methods that march along them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.kernels.formulas import marching
from viewsmith.kernels.formulas.pixels import direction
from viewsmith.kernels.transfer import upload
from viewsmith.methods.contract import RenderOutput


@dataclass(frozen=True, eq=False)
class Rays:
    origins: Tensor  # [rays, 3]
    directions: Tensor  # [rays, 3], unit length
    depth_per_distance: Tensor  # [rays], turns distance along the ray into z-depth


def ray_matrix(camera: Camera) -> np.ndarray:
    """[4, 3]: a direction's change per column, its change per row, that of the first pixel, and the origin."""
    per_column, per_row, corner = camera.direction_from_pixel.T
    return np.array([per_column, per_row, corner + (per_column + per_row) / 2, camera.position], np.float32)


def rays_through(matrices: Tensor, columns: Tensor, rows: Tensor) -> Rays:
    """`matrices` is one `ray_matrix`, or one for each ray."""
    per_column, per_row, first, origins = matrices.unbind(-2)
    unit, depth_per_distance = direction(per_column.unbind(-1), per_row.unbind(-1), first.unbind(-1), columns, rows)
    directions = torch.stack(unit, -1).view(-1, 3)
    return Rays(origins.expand_as(directions), directions, depth_per_distance.flatten())


def camera_rays(camera: Camera, device: torch.device) -> Rays:
    """One through the centre of each pixel, row by row."""
    columns, rows = (torch.arange(count, dtype=torch.float32, device=device) for count in (camera.width, camera.height))
    return rays_through(upload(ray_matrix(camera), device), columns[None], rows[:, None])


def span_in_box(rays: Rays, box: Box) -> tuple[Tensor, Tensor]:
    """The distances [rays] at which rays enter and leave a box. For a miss, leaving comes first."""
    matrix = upload(box.box_from_world[:3].astype(np.float32), rays.origins.device).to(rays.origins.dtype)
    origins, directions = rays.origins @ matrix[:, :3].T + matrix[:, 3], rays.directions @ matrix[:, :3].T
    return marching.span(*origins.unbind(1), *directions.unbind(1), matrix.new_zeros(()))  # type: ignore[call-arg]


def frame_of(camera: Camera, rays: Rays, rgba: Tensor, weighted_distance: Tensor) -> RenderOutput:
    """From `camera_rays` and their results: `rgba` [rays, 4], and the sum of weight times distance [rays]."""
    depth = weighted_distance * rays.depth_per_distance / rgba[:, 3].clamp_min(1e-8)
    return RenderOutput(rgba.reshape(camera.height, camera.width, 4), depth.reshape(camera.height, camera.width))
