"""Where the hash grid's kernels find a step's `StepParams`, and where they count."""

import torch
import triton.language as tl

from viewsmith.kernels.cuda.graphs import Uniforms
from viewsmith.kernels.formulas.ngp.layout import StepParams

# Places among the integers, and among the reals, in the order of `StepParams`.
RAYS, SEED = map(tl.constexpr, range(2))
STEP, DISTORTION, ROULETTE, FADE, DEPTH_WEIGHT, PHOTOGRAPHED = map(tl.constexpr, range(6))
# Places among the int32 counters. `LARGEST` has the bits of the largest gradient of any chosen sample's outputs.
RAYS_TAKEN, SLOTS_TAKEN, EVALUATED, CHOSEN, LARGEST, COUNTERS = map(tl.constexpr, range(6))


def new_uniforms(device: torch.device) -> Uniforms:
    return Uniforms(2, len(StepParams._fields) - 2, device)


def set_uniforms(uniforms: Uniforms, params: StepParams) -> Uniforms:
    uniforms.set(params[:2], params[2:])
    return uniforms
