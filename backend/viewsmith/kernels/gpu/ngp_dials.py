"""Where the hash grid's kernels find a step's `Turn`, and where they count."""

import torch
import triton.language as tl

from viewsmith.kernels.ngp_layout import Turn
from viewsmith.kernels.relay import Dials

# Places among the integers, and among the reals, in the order of `Turn`.
RAYS, SEED = map(tl.constexpr, range(2))
STEP, DISTORTION, ROULETTE, FADE, DEPTH_WEIGHT, PHOTOGRAPHED = map(tl.constexpr, range(6))
# Places among the int32 counters. `LARGEST` has the bits of the largest gradient of any chosen sample's outputs.
RAYS_TAKEN, SLOTS_TAKEN, EVALUATED, CHOSEN, LARGEST, COUNTERS = map(tl.constexpr, range(6))


def new_dials(device: torch.device) -> Dials:
    return Dials(2, len(Turn._fields) - 2, device)


def set_dials(dials: Dials, turn: Turn) -> Dials:
    dials.set(turn[:2], turn[2:])
    return dials
