"""A trained set of splats."""

import math

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.files.splat_ply import DILATION
from viewsmith.kernels.formulas.splats.layout import BLOCK, PARAMETER_ROWS
from viewsmith.kernels.splats import RasterSettings, rasteriser
from viewsmith.methods.contract import RenderOutput, Tensors
from viewsmith.methods.splats import cloud

_LEAST_DILATION_SHARE = 0.5


def distance_of(camera: Camera) -> float:
    """From the subject; for a camera in the midst of it, the subject's own size."""
    return max(1.0, float(np.linalg.norm(camera.position)))


def sampling_rate_of(camera: Camera) -> float:
    """Pixels to a unit of length, at the subject."""
    return camera.fx / distance_of(camera)


def standard_rate_for(camera: Camera) -> float:
    """The detail at which splats trained on this camera's photo get the whole of `DILATION`. The photo itself gets half,
    which is about what a pixel filter or a sharp lens has: under more, no splat can draw its edges."""
    return sampling_rate_of(camera) / math.sqrt(_LEAST_DILATION_SHARE)


class SplatField:
    def __init__(self, parameters: Tensor, sampling_rates: tuple[float, float] | None) -> None:
        self.parameters = parameters  # [blocks, PARAMETER_ROWS, BLOCK]
        self.sampling_rates = (
            sampling_rates  # The least and the most `standard_rate_for` the training cameras, if known
        )
        self.rasteriser = rasteriser(parameters.device)

    def dilation_for(self, camera: Camera) -> float:
        """Splats learn to count on the blur for part of their width, so it grows with them in a larger picture."""
        if self.sampling_rates is None:
            return DILATION
        zoom = sampling_rate_of(camera) / min(
            max(sampling_rate_of(camera), self.sampling_rates[0]), self.sampling_rates[1]
        )
        return DILATION * max(zoom**2, _LEAST_DILATION_SHARE)

    def render(self, camera: Camera) -> RenderOutput:
        return RenderOutput(
            *self.rasteriser.render(self.parameters, RasterSettings(camera, dilation=self.dilation_for(camera)))
        )

    def cropped(self, box: Box) -> "SplatField":
        """The splats whose centres lie in the box."""
        table = cloud.to_table(self.parameters)
        inside = torch.from_numpy(box.contains(table[:, cloud.POSITION].cpu().numpy()))
        return SplatField(cloud.to_blocks(table[inside.to(table.device)]), self.sampling_rates)

    def tensors(self) -> Tensors:
        """A few splats that are not numbers, and so never drawn, are stored as absent. More mean a diverged run."""
        blocks, lanes = (~self.parameters.sum(1).isfinite()).nonzero().unbind(1)
        if len(blocks) <= len(self.parameters) * BLOCK // 100:
            self.parameters[blocks, :, lanes] = 0
            self.parameters[blocks, cloud.OPACITY_LOGIT, lanes] = cloud.ABSENT
        return {"splats": self.parameters, "details": torch.tensor(self.sampling_rates, dtype=torch.float64)}


def load_field(tensors: Tensors, device: torch.device) -> SplatField:
    parameters = tensors["splats"]
    least, most = tensors["details"].double().flatten().tolist()
    if parameters.dtype != torch.float32 or parameters.shape[1:] != (PARAMETER_ROWS, BLOCK) or not 0 < least <= most:
        raise ValueError("the splats have the wrong shape")
    return SplatField(parameters.to(device, memory_format=torch.contiguous_format, copy=True), (least, most))
