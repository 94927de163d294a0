"""Splats as a table, a row to each, and in the blocks that the kernels read."""

import torch
from torch import Tensor

from viewsmith.kernels.formulas import harmonics, vectors
from viewsmith.kernels.formulas.splats import layout
from viewsmith.kernels.formulas.splats.layout import BLOCK, PARAMETER_ROWS

# Columns of a table.
POSITION = slice(layout.POSITION, layout.LOG_SCALE)
LOG_SCALE = slice(layout.LOG_SCALE, layout.QUATERNION)
QUATERNION = slice(layout.QUATERNION, layout.OPACITY_LOGIT)
OPACITY_LOGIT = layout.OPACITY_LOGIT
GEOMETRY = slice(0, layout.HARMONICS)
BASE_COLOUR = slice(layout.HARMONICS, layout.HARMONICS + 3)
HIGHER_HARMONICS = slice(layout.HARMONICS + 3, PARAMETER_ROWS)

ABSENT = -30.0  # The logit of the splats that fill up the last block.


def to_blocks(table: Tensor) -> Tensor:
    """[splats, columns] to [blocks, columns, BLOCK]."""
    filler = table.new_zeros(-len(table) % BLOCK, table.shape[1])
    filler[:, OPACITY_LOGIT] = ABSENT
    return torch.cat([table, filler]).view(-1, BLOCK, table.shape[1]).transpose(1, 2).contiguous()


def to_table(blocks: Tensor) -> Tensor:
    return blocks.transpose(1, 2).reshape(-1, blocks.shape[1])


def drawable(table: Tensor) -> Tensor:
    """Which splats can ever be drawn."""
    return (table[:, OPACITY_LOGIT] > layout.FAINTEST_LOGIT) & table.sum(1).isfinite()


def axes(table: Tensor) -> Tensor:
    """[splats, 3, 3]: each splat's unit axes, one to a row."""
    return torch.stack([torch.stack(axis, 1) for axis in vectors.rotated_axes(table[:, QUATERNION].unbind(1))], 1)


def base_coefficients(colours: Tensor) -> Tensor:
    return (colours - 0.5) / harmonics.CONSTANT


def morton_order(positions: Tensor) -> Tensor:
    """Neighbours in space become neighbours in memory, so a block of splats is mostly seen, or hidden, as one."""
    contracted = positions / (1 + 0.5 * positions.abs().amax(1, keepdim=True))
    cells = ((contracted + 2) * 256).int().clamp(0, 1023)
    for shift, mask in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cells = (cells | cells << shift) & mask
    return (cells[:, 0] | cells[:, 1] << 1 | cells[:, 2] << 2).sort(stable=True).indices
