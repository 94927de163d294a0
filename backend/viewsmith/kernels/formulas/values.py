"""What formulas compute with. Nothing here needs torch."""

from typing import Any, TypeAlias

# One number for each element: a tensor in torch, `Lanes` or a scalar in Numba, a block in Triton.
Value: TypeAlias = Any
Values: TypeAlias = tuple[Value, ...]
