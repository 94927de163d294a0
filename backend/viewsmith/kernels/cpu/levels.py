"""The CPU's loop over `formulas.levels`."""

from typing import Any

from viewsmith.kernels.cpu import ops
from viewsmith.kernels.cpu.compiler import bind, kernel
from viewsmith.kernels.cpu.lanes import lane_numbers, load_quads, store
from viewsmith.kernels.cpu.ops import LANES
from viewsmith.kernels.formulas import levels

formulas = bind(levels)


@kernel
def straighten(rgba: Any, pixels: int, packed: Any) -> None:
    """`packed` takes an int32 for each pixel, red in its lowest byte, and has a vector's room after the last."""
    for start in range(0, pixels, LANES):
        red, green, blue, alpha = load_quads(rgba, 4 * start, 4 * ops.minimum(lane_numbers(), pixels - 1 - start))
        level = formulas.alpha_level(alpha)
        word = ops.to_int(level)
        for colour in (blue, green, red):
            word = word << 8 | ops.to_int(formulas.colour_level(colour, level))
        store(packed, start, word)
