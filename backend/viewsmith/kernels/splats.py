"""Rendering and training splats from torch, on any device. `formulas.splat_layout` describes the arrays."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.splat_ply import DILATION


class RasterSettings(NamedTuple):
    """How the splats are looked at."""

    camera: Camera
    harmonics: int = 16  # How many of the functions count: 1, 4, 9 or 16.
    cutoff: float = 1e-4  # A pixel takes no more splats once its transmittance is this low.
    dilation: float = DILATION
    keep_probability: float = (
        1.0  # The share of splats, drawn by `dropout_seed`, that show. They are more opaque to make up for the rest.
    )
    dropout_seed: int = 0  # Below 2 ** 24

    def numbers(self) -> tuple[tuple[float, ...], ...]:
        """The formulas' `camera`, as five rows of four."""
        camera = self.camera
        frame = float(camera.width), float(camera.height), self.dilation, 1 / self.keep_probability
        return *map(tuple, camera.pixel_from_world.tolist()), (*camera.position.tolist(), 0.0), frame


class Target(NamedTuple):
    """A photo on the device. The camera that sees it is `downscaled` by `downscale`."""

    rgba: Tensor  # [height, width, 4], uint8, straight alpha
    valid: Tensor | None = None  # [height, width], bool
    depth: Tensor | None = None  # [height, width], float32, 0 where unknown
    downscale: int = 1


def downscaled(camera: Camera, downscale: int) -> Camera:
    """The camera whose pixels are squares of `downscale` of this one's."""
    width, height = camera.width // downscale, camera.height // downscale
    return replace(camera, width=width * downscale, height=height * downscale).resized(width, height)


class LossWeights(NamedTuple):
    """The sum over pixels of error² + `l1` |error|, for colour over a grey `backdrop`, and much the same for alpha."""

    scale: float
    l1: float
    backdrop: float
    alpha_weight: float
    depth_weight: float  # Of |relative error|
    gain_red: float = 1.0  # The photo's exposure
    gain_green: float = 1.0
    gain_blue: float = 1.0


class OptimiserParams(NamedTuple):
    position_by_depth: float  # A position's rate is this share of its depth, plus the next share of its size.
    position_by_size: float
    log_scale: float
    rotation: float
    opacity_logit: float
    sh_dc: float
    sh_rest: float
    scale_decay: float  # Taken from each log scale, so that only splats that need to be large are. They cost the most.
    beta1: float
    beta2: float
    opacity_decay: float  # Taken from each opacity logit, so that a splat which no photo needs goes
    sh_decay: float  # The share taken from the higher harmonics, so that they keep only what several photos agree on


class Rasteriser(Protocol):
    """Owns buffers that grow with the work, so one serves one thread."""

    def render(self, parameters: Tensor, raster: RasterSettings) -> tuple[Tensor, Tensor]:
        """Premultiplied RGBA [height, width, 4] and mean depth [height, width]."""

    def train_step(
        self,
        parameters: Tensor,
        state: Tensor,
        raster: RasterSettings,
        target: Target,
        loss: LossWeights,
        rates: OptimiserParams,
    ) -> Tensor:
        """Update the splats that show, in place. Returns the summed squared error and the 3 log gains' gradients."""

    def gather(self, blocks: Tensor, indices: Tensor) -> Tensor:
        """New blocks that hold the chosen splats, of which there are a whole number of blocks."""


def rasteriser(device: torch.device) -> Rasteriser:
    if device.type == "cpu":
        from viewsmith.kernels.cpu.splats.rasteriser import CpuRasteriser

        return CpuRasteriser()
    from viewsmith.kernels.cuda.splats.rasteriser import CudaRasteriser

    return CudaRasteriser()
