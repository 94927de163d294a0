"""Formulas as Triton functions."""

import triton
import triton.language as tl

from viewsmith.kernels.binding import binder
from viewsmith.kernels.gpu import ops

# The interpreter wants to see `tl` from every function.
bind = binder({"ops": ops, "Value": tl.tensor, "Values": tl.tuple, "tl": tl}, triton.jit, tl.constexpr)
