"""A trained set of splats."""

import math

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.box import Box
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.splat_ply import BLUR
from viewsmith.kernels.formulas.splat_layout import BLOCK, PARAMETER_ROWS
from viewsmith.kernels.splats import Sight, rasteriser
from viewsmith.methods.contract import Frame, Tensors
from viewsmith.methods.splats import cloud

_LEAST_BLUR_SHARE = 0.5


def distance_of(camera: Camera) -> float:
    """From the subject; for a camera in the midst of it, the subject's own size."""
    return max(1.0, float(np.linalg.norm(camera.position)))


def detail_of(camera: Camera) -> float:
    """Pixels to a unit of length, at the subject."""
    return camera.fx / distance_of(camera)


def standard_detail_for(camera: Camera) -> float:
    """The detail at which splats trained on this camera's photo get the whole of `BLUR`. The photo itself gets half,
    which is about what a pixel filter or a sharp lens has: under more, no splat can draw its edges."""
    return detail_of(camera) / math.sqrt(_LEAST_BLUR_SHARE)


class SplatField:
    def __init__(self, parameters: Tensor, details: tuple[float, float] | None) -> None:
        self.parameters = parameters  # [blocks, PARAMETER_ROWS, BLOCK]
        self.details = details  # The least and the most `standard_detail_for` the training cameras, if known
        self.rasteriser = rasteriser(parameters.device)

    def blur_for(self, camera: Camera) -> float:
        """Splats learn to count on the blur for part of their width, so it grows with them in a larger picture."""
        if self.details is None:
            return BLUR
        zoom = detail_of(camera) / min(max(detail_of(camera), self.details[0]), self.details[1])
        return BLUR * max(zoom**2, _LEAST_BLUR_SHARE)

    def render(self, camera: Camera) -> Frame:
        return Frame(*self.rasteriser.render(self.parameters, Sight(camera, blur=self.blur_for(camera))))

    def cropped(self, box: Box) -> "SplatField":
        """The splats whose centres lie in the box."""
        table = cloud.to_table(self.parameters)
        inside = torch.from_numpy(box.contains(table[:, cloud.POSITION].cpu().numpy()))
        return SplatField(cloud.to_blocks(table[inside.to(table.device)]), self.details)

    def tensors(self) -> Tensors:
        """A few splats that are not numbers, and so never drawn, are stored as absent. More mean a diverged run."""
        blocks, lanes = (~self.parameters.sum(1).isfinite()).nonzero().unbind(1)
        if len(blocks) <= len(self.parameters) * BLOCK // 100:
            self.parameters[blocks, :, lanes] = 0
            self.parameters[blocks, cloud.OPACITY_LOGIT, lanes] = cloud.ABSENT
        return {"splats": self.parameters, "details": torch.tensor(self.details, dtype=torch.float64)}


def load_field(tensors: Tensors, device: torch.device) -> SplatField:
    parameters = tensors["splats"]
    least, most = tensors["details"].double().flatten().tolist()
    if parameters.dtype != torch.float32 or parameters.shape[1:] != (PARAMETER_ROWS, BLOCK) or not 0 < least <= most:
        raise ValueError("the splats have the wrong shape")
    return SplatField(parameters.to(device, memory_format=torch.contiguous_format, copy=True), (least, most))
