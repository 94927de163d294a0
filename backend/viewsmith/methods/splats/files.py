"""From a splat file, in the world's frame, to a field in field space."""

import math
from pathlib import Path

import numpy as np
import torch

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.splat_ply import Splats, read_splats
from viewsmith.kernels.formulas.splat_layout import PARAMETER_ROWS
from viewsmith.methods.space import FieldSpace
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.field import SplatField


def load_splat_file(path: Path, device: torch.device) -> tuple[SplatField, FieldSpace]:
    """A splat PLY from any trainer."""
    splats = read_splats(path)
    if not len(splats):
        raise ViewsmithError(f"{path} holds no splats that can be drawn.", "Export it again.")
    space = _space_of(splats)
    geometry = space.positions(splats.positions), splats.log_scales - math.log(space.radius), splats.quaternions
    columns = [part.astype(np.float32) for part in geometry]
    columns += [splats.opacity_logits, splats.harmonics.reshape(len(splats), -1)]
    table = torch.from_numpy(np.column_stack(columns))
    table = torch.nn.functional.pad(table, (0, PARAMETER_ROWS - table.shape[1]))
    blocks = cloud.to_blocks(table[cloud.morton_order(table[:, cloud.POSITION])]).to(device)
    return SplatField(blocks, splats.focus and (splats.focus.least_detail, splats.focus.most_detail)), space


def _space_of(splats: Splats) -> FieldSpace:
    if (focus := splats.focus) is not None:
        return FieldSpace((focus.x, focus.y, focus.z), focus.radius)
    x, y, z = np.median(splats.positions, axis=0).tolist()
    spread = float(np.percentile(np.abs(splats.positions - (x, y, z)).max(axis=1), 30))
    return FieldSpace((x, y, z), max(spread, 10 * splats.tolerance))
