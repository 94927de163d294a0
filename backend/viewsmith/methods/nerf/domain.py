"""The part of the scene that the networks cover, mapped into the cube from -1 to 1 in which the encoding is unique."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.camera import look_at
from viewsmith.exchange.files.box import Box
from viewsmith.methods.common.rays import Rays, span_in_box
from viewsmith.methods.contract import Tensors, TrainingSet

_FORWARD_FACING_COSINE = np.cos(np.radians(25))


@dataclass(frozen=True, eq=False)
class Segments:
    """Each ray's stretch in the networks' cube: the points `start + t * run`. For a miss, `run` is zero."""

    start: Tensor  # [rays, 3]
    run: Tensor  # [rays, 3]


@dataclass(frozen=True)
class BoxDomain:
    """For a scene that is seen from all sides."""

    half_side: float
    near: float  # No closer to a camera than this.
    has_background: bool  # Whether there is more beyond the cube.

    def segments(self, rays: Rays) -> Segments:
        enter, length = self._span(rays)
        start = rays.origins + enter * rays.directions
        return Segments(start / self.half_side, length * rays.directions / self.half_side)

    def distances(self, rays: Rays, t: Tensor) -> Tensor:
        """From the camera to each of `t` [rays, samples], in field space."""
        enter, length = self._span(rays)
        return enter + t * length

    def tensors(self) -> Tensors:
        return {"cube": torch.tensor([self.half_side, self.near, self.has_background], dtype=torch.float64)}

    def _span(self, rays: Rays) -> tuple[Tensor, Tensor]:
        enter, leave = span_in_box(rays, Box(np.diag([self.half_side] * 3 + [1.0])))
        enter = enter.clamp_min(self.near)
        return enter[:, None], (leave - enter).clamp_min(0)[:, None]


@dataclass(frozen=True, eq=False)
class NdcDomain:
    """Appendix C: normalised device coordinates, for a scene that is seen from one side.

    They map a reference camera's view, from its near plane to infinity, onto the cube. Rays stay straight, and
    equal steps in t become equal steps in disparity.
    """

    reference: Tensor  # [3, 4]: to the camera's axes, scaled so that its view at the near plane is (±1, ±1, -1)
    has_background = True

    def segments(self, rays: Rays) -> Segments:
        origins, directions, ahead = self._in_reference(rays)
        on_near_plane = origins + directions * (1 + origins[:, 2:])
        at_infinity = torch.cat([directions[:, :2], torch.ones_like(ahead)], dim=1)
        return Segments(on_near_plane, (at_infinity - on_near_plane) * (ahead > 0))

    def distances(self, rays: Rays, t: Tensor) -> Tensor:
        origins, _, ahead = self._in_reference(rays)
        depth = 1 / (1 - t).clamp_min(1e-4)
        return (depth + origins[:, 2:]) / ahead.clamp_min(1e-6)

    def tensors(self) -> Tensors:
        return {"frustum": self.reference}

    def _in_reference(self, rays: Rays) -> tuple[Tensor, Tensor, Tensor]:
        """Origins, directions scaled to gain a depth of 1, and the depth gained for each unit of distance."""
        matrix = self.reference.to(rays.origins)
        directions = rays.directions @ matrix[:, :3].T
        ahead = -directions[:, 2:]
        return rays.origins @ matrix[:, :3].T + matrix[:, 3], directions / ahead.clamp_min(1e-6), ahead


Domain = BoxDomain | NdcDomain


def choose_domain(data: TrainingSet) -> Domain:
    if data.bounded:
        return BoxDomain(1.0, 0.0, has_background=False)
    distances = [float(np.linalg.norm(photo.camera.position)) for photo in data.photos]
    return _ndc_domain(data) or BoxDomain(max(2.0, 1.25 * max(distances)), 0.1 * min(distances), has_background=True)


def load_domain(tensors: Tensors) -> Domain:
    if "frustum" in tensors:
        if tensors["frustum"].shape != (3, 4):
            raise ValueError("The frustum is not a 3×4 matrix")
        return NdcDomain(tensors["frustum"].float())
    half_side, near, has_background = tensors["cube"].flatten().tolist()
    if not 0 < half_side < 1e9:
        raise ValueError("The cube has no size")
    return BoxDomain(half_side, near, bool(has_background))


def _ndc_domain(data: TrainingSet) -> NdcDomain | None:
    """Around the mean camera, if all cameras face its way from behind its near plane."""
    cameras = [photo.camera for photo in data.photos]
    _, up, back, position = np.mean([camera.world_from_camera[:3] for camera in cameras], axis=0).T
    if min(camera.forward @ -back for camera in cameras) <= _FORWARD_FACING_COSINE * np.linalg.norm(back):
        return None
    rotation = look_at(position, position - back, tuple(up))[:3, :3].T
    subject_depth = rotation[2] @ position
    near = 0.3 * subject_depth
    if data.points is not None:
        near = max(0.1 * subject_depth, 0.75 * np.percentile((position - data.points.positions) @ rotation[2], 1))
    if max(rotation[2] @ (position - camera.position) for camera in cameras) >= near / 2:
        return None
    # Wide enough for the corners of every photograph, both at the near plane and far away.
    frame = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2)
    depths = np.repeat([near, 1e6 * near], 4)
    corners = np.concatenate([camera.unproject(frame * (camera.width, camera.height), depths) for camera in cameras])
    corners = (corners - position) @ rotation.T
    if corners[:, 2].max() >= 0:
        return None
    half_widths = np.abs(corners[:, :2] / corners[:, 2:]).max(axis=0)
    scaled = rotation / (near * np.append(half_widths, 1))[:, None]
    return NdcDomain(torch.tensor(np.column_stack([scaled, -scaled @ position]), dtype=torch.float32))
