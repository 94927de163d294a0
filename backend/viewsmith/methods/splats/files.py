"""From a splat file, in the world's frame, to a field in field space."""

import math
from pathlib import Path

import numpy as np
import torch

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.splat_ply import DilationScale, Splats, read_splats
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.splats.layout import HARMONICS, PARAMETER_ROWS
from viewsmith.methods.field_space import FieldSpace
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.field import SplatField


def load_file(path: Path, device: ComputeDevice) -> tuple[SplatField, FieldSpace]:
    """A splat PLY from any trainer."""
    table, space, dilation_scale = _read_table(path)
    table = table[cloud.morton_order(table[:, cloud.POSITION])]
    sampling_rates = dilation_scale and (dilation_scale.least_sampling_rate, dilation_scale.most_sampling_rate)
    return SplatField(device, cloud.to_blocks(table), sampling_rates), space


def _read_table(path: Path) -> tuple[torch.Tensor, FieldSpace, DilationScale | None]:
    splats = read_splats(path)
    if not len(splats):
        raise ViewsmithError(f"{path} holds no splats that can be drawn.", "Export it again.")
    space, table = _space_of(splats), np.zeros((len(splats), PARAMETER_ROWS), np.float32)
    table[:, cloud.POSITION] = space.positions(splats.positions)
    table[:, cloud.LOG_SCALE] = splats.log_scales - math.log(space.radius)
    table[:, cloud.QUATERNION], table[:, cloud.OPACITY_LOGIT] = splats.quaternions, splats.opacity_logits
    table[:, HARMONICS : HARMONICS + splats.harmonics[0].size] = splats.harmonics.reshape(len(splats), -1)
    return torch.from_numpy(table), space, splats.dilation_scale


def _space_of(splats: Splats) -> FieldSpace:
    if (dilation_scale := splats.dilation_scale) is not None:
        return FieldSpace((dilation_scale.x, dilation_scale.y, dilation_scale.z), dilation_scale.radius)
    x, y, z = np.median(splats.positions, axis=0).tolist()
    spread = float(np.percentile(np.abs(splats.positions - (x, y, z)).max(axis=1), 30))
    return FieldSpace((x, y, z), max(spread, 10 * splats.tolerance))
