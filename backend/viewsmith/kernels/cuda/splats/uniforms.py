"""Where the splats' kernels find what changes from one view to the next.

Even the addresses of the splats and the photo are among it, so one recorded step serves for all photos and for
splats that have been regrown.
"""

from itertools import accumulate, chain

import torch
import triton
import triton.language as tl
from torch import Tensor

from viewsmith.kernels.cuda.lanes import load_numbers
from viewsmith.kernels.formulas.splats import layout
from viewsmith.kernels.splats import LossWeights, OptimiserParams, RasterSettings, Target
from viewsmith.kernels.transfer import Uniforms

SPLATS, HARMONICS, SEED, WIDTH, HEIGHT, STRIDE, SHRINK, PARAMETERS, STATE, RGBA, VALID, DEPTH = map(
    tl.constexpr, range(12)
)
_INTEGERS = 12
LOSS_COUNT, RATES_COUNT = tl.constexpr(len(LossWeights._fields)), tl.constexpr(len(OptimiserParams._fields))
KEPT, CUTOFF, LOSS, RATES, _REALS = map(
    tl.constexpr, accumulate((20, 1, 1, len(LossWeights._fields), len(OptimiserParams._fields)))
)


def new_uniforms(device: torch.device) -> Uniforms:
    return Uniforms(_INTEGERS, _REALS.value, device)


def set_uniforms(
    uniforms: Uniforms,
    parameters: Tensor,
    raster: RasterSettings,
    buffers: tuple[Tensor, Target, LossWeights, OptimiserParams] | None = None,
) -> None:
    """The tensors must be contiguous, and must live until the kernels have been launched."""
    camera, arrays, stride, downscale = raster.camera, [parameters, None, None, None, None], 0, 0
    settings = [0.0] * (LOSS_COUNT.value + RATES_COUNT.value)
    if buffers:
        state, target, loss, rates = buffers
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
    uniforms.set([*sizes, *addresses], [*chain(*raster.numbers()), raster.keep_probability, raster.cutoff, *settings])


@triton.jit
def integer(integers: tl.tensor, which: tl.constexpr) -> tl.tensor:
    return tl.load(integers + which).to(tl.int32)


@triton.jit
def array(integers: tl.tensor, which: tl.constexpr, element: tl.constexpr) -> tl.tensor:
    return tl.load(integers + which).to(tl.pointer_type(element))


@triton.jit
def camera(reals: tl.tensor) -> tl.tuple:
    numbers = load_numbers(reals, 20)
    return numbers[0:4], numbers[4:8], numbers[8:12], numbers[12:16], numbers[16:20]
