"""A trained set of splats."""

import torch
from torch import Tensor

from viewsmith.exchange.box import Box
from viewsmith.exchange.camera import Camera
from viewsmith.kernels.formulas.splat_layout import BLOCK, PARAMETER_ROWS
from viewsmith.kernels.splats import Sight, rasteriser
from viewsmith.methods.contract import Frame, Tensors
from viewsmith.methods.splats import cloud


class SplatField:
    def __init__(self, parameters: Tensor) -> None:
        self.parameters = parameters  # [blocks, PARAMETER_ROWS, BLOCK]
        self.rasteriser = rasteriser(parameters.device)

    def render(self, camera: Camera) -> Frame:
        return Frame(*self.rasteriser.render(self.parameters, Sight(camera)))

    def cropped(self, box: Box) -> "SplatField":
        """The splats whose centres lie in the box."""
        table = cloud.to_table(self.parameters)
        inside = torch.from_numpy(box.contains(table[:, cloud.POSITION].cpu().numpy()))
        return SplatField(cloud.to_blocks(table[inside.to(table.device)]))

    def tensors(self) -> Tensors:
        return {"splats": self.parameters}


def load_field(tensors: Tensors, device: torch.device) -> SplatField:
    parameters = tensors["splats"]
    if parameters.dtype != torch.float32 or parameters.shape[1:] != (PARAMETER_ROWS, BLOCK):
        raise ValueError("the splats have the wrong shape")
    return SplatField(parameters.to(device, memory_format=torch.contiguous_format, copy=True))
