"""Between a field, in field space, and splat files, in the world's frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.splat_ply import PLY_COMMENT, Focus, Splats, read_splats, write_splats
from viewsmith.kernels.formulas.splat_layout import HARMONICS, PARAMETER_ROWS
from viewsmith.methods.space import FieldSpace
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.field import SplatField
from viewsmith.methods.splats.spz import GZIP_NAME, write_spz


@dataclass(frozen=True)
class Format:
    write: Callable[[Path, Splats], None]
    signature: bytes  # What our own files have near their start.

    def is_ours(self, path: Path) -> bool:
        with path.open("rb") as file:
            return self.signature in file.read(100)


FORMATS = {".ply": Format(write_splats, PLY_COMMENT.encode()), ".spz": Format(write_spz, GZIP_NAME.encode())}


def world_splats(field: SplatField, space: FieldSpace) -> Splats:
    table = cloud.to_table(field.parameters).cpu()
    rows = table[cloud.drawable(table)].numpy()
    return Splats(
        rows[:, cloud.POSITION].astype(np.float64) * space.radius + space.centre,
        rows[:, cloud.LOG_SCALE] + np.float32(math.log(space.radius)),
        rows[:, cloud.QUATERNION],
        rows[:, cloud.OPACITY_LOGIT],
        rows[:, HARMONICS:].reshape(-1, 16, 3),
        field.details and Focus(*space.centre, space.radius, *field.details),
    )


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
