"""A trained set of splats."""

import math

import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.files.splat_ply import DILATION
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.dispatch import new_rasteriser
from viewsmith.kernels.formulas.splats.layout import BLOCK
from viewsmith.kernels.splats import RasterSettings
from viewsmith.methods.contract import RenderOutput, Tensors
from viewsmith.methods.field_space import distance_of
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.checkpoint import PARAMETERS, SAMPLING_RATES, checked_sampling_rates

_LEAST_DILATION_SHARE = 0.5


def sampling_rate_of(camera: Camera) -> float:
    """Pixels to a unit of length, at the subject."""
    return camera.fx / distance_of(camera)


def standard_rate_for(camera: Camera) -> float:
    """The sampling rate at which splats trained on this camera's photo get the whole of `DILATION`.

    The photo itself gets half, about what a pixel filter or a sharp lens has: under more, no splat can draw its edges.
    """
    return sampling_rate_of(camera) / math.sqrt(_LEAST_DILATION_SHARE)


class SplatField:
    def __init__(self, device: ComputeDevice, parameters: Tensor, sampling_rates: tuple[float, float] | None) -> None:
        """`sampling_rates` are the least and the most `standard_rate_for` the training cameras, if known."""
        self.device, self.sampling_rates = device, sampling_rates
        self.rasteriser = new_rasteriser(device, parameters)

    @property
    def parameters(self) -> Tensor:
        return self.rasteriser.parameters

    def dilation_for(self, camera: Camera) -> float:
        """Splats learn to count on the dilation for part of their width, so it grows with them in a larger picture."""
        if self.sampling_rates is None:
            return DILATION
        rate, (least, most) = sampling_rate_of(camera), self.sampling_rates
        return DILATION * max((rate / min(max(rate, least), most)) ** 2, _LEAST_DILATION_SHARE)

    def render(self, camera: Camera) -> RenderOutput:
        return RenderOutput(*self.rasteriser.render(RasterSettings(camera, dilation=self.dilation_for(camera))))

    def cropped(self, box: Box) -> "SplatField":
        """The splats whose centres lie in the box."""
        table = cloud.to_table(self.parameters)
        inside = torch.from_numpy(box.contains(table[:, cloud.POSITION].cpu().numpy()))
        return SplatField(self.device, cloud.to_blocks(table[inside.to(table.device)]), self.sampling_rates)

    def tensors(self) -> Tensors:
        """A few splats that are not numbers, and so never drawn, are stored as absent. More mean a diverged run."""
        parameters = self.parameters
        blocks, lanes = (~parameters.sum(1).isfinite()).nonzero().unbind(1)
        if len(blocks) <= len(parameters) * BLOCK // 100:
            parameters[blocks, :, lanes] = 0
            parameters[blocks, cloud.OPACITY_LOGIT, lanes] = cloud.ABSENT
            self.rasteriser.parameters = parameters
        return {PARAMETERS: parameters, SAMPLING_RATES: torch.tensor(self.sampling_rates, dtype=torch.float64)}


def load_field(tensors: Tensors, device: ComputeDevice) -> SplatField:
    parameters = tensors[PARAMETERS].to("cpu", memory_format=torch.contiguous_format, copy=True)
    return SplatField(device, parameters, checked_sampling_rates(parameters.numpy(), tensors[SAMPLING_RATES].numpy()))
