"""Where the splats' kernels find what changes from one view to the next.

Even the addresses of the splats and the photo are among it, so one recorded step serves for all photos and for
splats that have been densified.
"""

from itertools import accumulate

import torch
import triton
import triton.language as tl
from torch import Tensor

from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.graphs import Uniforms
from viewsmith.kernels.cuda.lanes import load_numbers
from viewsmith.kernels.formulas.splats import layout, projection
from viewsmith.kernels.formulas.splats.layout import LossWeights, OptimiserParams, Pinhole
from viewsmith.kernels.splats import RasterSettings, Target

SPLATS, HARMONICS, DROPOUT_SEED, WIDTH, HEIGHT, STRIDE, DOWNSCALE, PARAMETERS, STATE, RGBA, VALID, DEPTH = map(
    tl.constexpr, range(12)
)
_INTEGERS = 12
_SIZES = layout.CAMERA_NUMBERS, 1, 1, layout.LOSS_NUMBERS, layout.OPTIMISER_NUMBERS
KEEP_PROBABILITY, CUTOFF, _LOSS, _RATES, _REALS = map(tl.constexpr, accumulate(_SIZES))

_layout, _projection = map(bind, (layout, projection))


def new_uniforms(device: torch.device) -> Uniforms:
    return Uniforms(_INTEGERS, _REALS.value, device)


def set_uniforms(
    uniforms: Uniforms,
    parameters: Tensor,
    raster: RasterSettings,
    training: tuple[Tensor, Target, LossWeights, OptimiserParams] | None = None,
) -> None:
    """The tensors must be contiguous, and must live until the kernels have been launched."""
    camera, arrays, stride, downscale = raster.camera, [parameters, None, None, None, None], 0, 0
    settings = [0.0] * (layout.LOSS_NUMBERS + layout.OPTIMISER_NUMBERS)
    if training:
        state, target, loss, rates = training
        arrays[1:] = state, target.rgba, target.valid, target.depth
        stride, downscale, settings = target.rgba.shape[1], target.downscale, [*loss, *rates]
    assert all(array is None or (array.is_contiguous() and array.device == uniforms.reals.device) for array in arrays)
    sizes = (
        len(parameters) * layout.BLOCK,
        raster.harmonics,
        raster.dropout_seed,
        camera.width,
        camera.height,
        stride,
        downscale,
    )
    addresses = [0 if array is None else array.data_ptr() for array in arrays]
    uniforms.set([*sizes, *addresses], [*raster.camera_numbers(), raster.keep_probability, raster.cutoff, *settings])


@triton.jit
def integer(integers: tl.tensor, which: tl.constexpr) -> tl.tensor:
    return tl.load(integers + which).to(tl.int32)


@triton.jit
def array(integers: tl.tensor, which: tl.constexpr, element: tl.constexpr) -> tl.tensor:
    return tl.load(integers + which).to(tl.pointer_type(element))


@triton.jit
def camera(reals: tl.tensor) -> Pinhole:
    return _projection.pinhole_of(load_numbers(reals, _layout.CAMERA_NUMBERS))


@triton.jit
def loss_weights(reals: tl.tensor) -> LossWeights:
    return LossWeights(*load_numbers(reals + _LOSS, _layout.LOSS_NUMBERS))


@triton.jit
def rates(reals: tl.tensor) -> OptimiserParams:
    return OptimiserParams(*load_numbers(reals + _RATES, _layout.OPTIMISER_NUMBERS))
