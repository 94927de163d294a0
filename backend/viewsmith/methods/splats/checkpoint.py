"""A run's splats, read without torch, which takes longer to load than an export takes."""

import math
from pathlib import Path

import numpy as np
import safetensors

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.run_record import CHECKPOINT_FILE, damaged, read_record
from viewsmith.exchange.files.splat_ply import DilationScale, Splats
from viewsmith.exchange.options.settings import METHODS
from viewsmith.kernels.formulas.splats import layout


def world_splats(run: Path) -> Splats:
    """Those that can be drawn, in the frame and units of the run's dataset."""
    record = read_record(run)
    exporters = [name for name, spec in METHODS.items() if spec.export_suffixes]
    if record.method not in exporters:
        raise ViewsmithError(f"{run} holds no splats.", f"Train with --method {' or '.join(exporters)}.")
    try:
        blocks, sampling_rates = _read_field(run)
    except (safetensors.SafetensorError, ValueError, TypeError, AttributeError) as error:
        raise damaged(run, error) from error
    rows = blocks.swapaxes(1, 2)[blocks[:, layout.OPACITY_LOGIT] > layout.FAINTEST_LOGIT]
    starts = layout.LOG_SCALE, layout.QUATERNION, layout.OPACITY_LOGIT, layout.HARMONICS
    positions, log_scales, quaternions, logits, harmonics = np.split(rows, starts, axis=1)
    return Splats(
        positions.astype(np.float64) * record.radius + record.centre,
        log_scales + np.float32(math.log(record.radius)),
        quaternions,
        logits[:, 0],
        harmonics.reshape(-1, 16, 3),
        DilationScale(*record.centre, record.radius, *sampling_rates),
    )


def _read_field(run: Path) -> tuple[np.ndarray, tuple[float, float]]:
    with safetensors.safe_open(run / CHECKPOINT_FILE, "np") as file:
        blocks, (least, most) = file.get_tensor("field.splats"), file.get_tensor("field.details").ravel().tolist()
    if blocks.dtype != np.float32 or blocks.shape[1:] != (layout.PARAMETER_ROWS, layout.BLOCK):
        raise ValueError("the splats have the wrong shape")
    if not (0 < least <= most < math.inf and np.isfinite(blocks).all()):
        raise ValueError("it holds impossible numbers")
    return blocks, (least, most)
