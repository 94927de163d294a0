"""Rendering and training splats from torch, on any device. `formulas.splats.layout` describes the arrays."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from torch import Tensor

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.splat_ply import DILATION
from viewsmith.kernels.formulas.splats.layout import LossWeights, OptimiserParams


class RasterSettings(NamedTuple):
    """How the splats are looked at."""

    camera: Camera
    harmonics: int = 16  # How many of the functions count: 1, 4, 9 or 16.
    cutoff: float = 1e-4  # A pixel takes no more splats once its transmittance is this low.
    dilation: float = DILATION
    keep_probability: float = 1.0  # The splats that are kept are more opaque, to make up for those dropped.
    dropout_seed: int = 0  # Below 2 ** 24

    def camera_numbers(self) -> list[float]:
        """A flattened `Pinhole`."""
        camera = self.camera
        frame = camera.width, camera.height, self.dilation, 1 / self.keep_probability
        return [*camera.pixel_from_world.ravel().tolist(), *camera.position.tolist(), *frame]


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


class Rasteriser(Protocol):
    """Owns a set of splats, and buffers that grow with the work, so one serves one thread.

    Reading `parameters` or `state` borrows them, as tensors. A change counts once it has been assigned back.
    """

    parameters: Tensor  # [blocks, PARAMETER_ROWS, BLOCK]
    state: Tensor  # [blocks, STATE_ROWS, BLOCK]; empty if the splats are not being trained

    def render(self, raster: RasterSettings) -> tuple[Tensor, Tensor]:
        """Premultiplied RGBA [height, width, 4] and mean depth [height, width]."""

    def train_step(self, raster: RasterSettings, target: Target, loss: LossWeights, rates: OptimiserParams) -> Tensor:
        """Update the splats that show. Returns the summed squared error and the 3 log gains' gradients."""

    def select(self, indices: Tensor) -> None:
        """Keep these splats, with their state, in this order. They may repeat, and fill a whole number of blocks."""
