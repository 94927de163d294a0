"""Formulas as Triton functions."""

import os

import triton
import triton.language as tl

from viewsmith.kernels.binding import binder
from viewsmith.kernels.gpu import ops

# From Triton 3.10 on, a product and a sum are otherwise two instructions.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

# The interpreter wants to see `tl` from every function.
bind = binder({"ops": ops, "Value": tl.tensor, "Values": tl.tuple, "tl": tl}, triton.jit, tl.constexpr)
