"""Frames in scene-linear colour, for the parts of Blender that tone-map what they are given."""

import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import grid_sample

from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Report, progress_of
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.requests import NO_DEPTH
from viewsmith.exchange.view_table import ViewTable


def linear_premultiplied(view: ViewTable, straight: Tensor) -> Tensor:
    """From display-encoded RGBA [height, width, 4]. `ViewTable.linear_from_display`, at the speed that frames need."""
    table = torch.from_numpy(view.code_from_display).to(straight).permute(3, 2, 1, 0)
    place = straight[None, None, :, :, :3] * 2 - 1
    code = grid_sample(table[None], place, padding_mode="border", align_corners=True)[0, :, 0].permute(1, 2, 0)
    alpha = straight[..., 3:]
    return torch.cat([view.scale.toe * torch.expm1(view.scale.growth * code) * alpha, alpha], dim=-1)


def linearise(frames: Path, out: Path, view: ViewTable, depth_scale: float, report: Report) -> int:
    """Write `colour/` and `depth/` as EXR from what `render --depth` left. Returns the number of frames."""
    files = sorted(frames.glob("[0-9]*.png"))
    if not files:
        raise ViewsmithError(f"{frames} holds no frames.", "Render them first.")
    claim_folder(out, "linear-sequence")
    started = time.perf_counter()
    for done, file in enumerate(files, 1):
        with Image.open(file) as picture, Image.open(frames / "depth" / f"{file.stem}.tif") as depths:
            straight, depth = torch.from_numpy(np.array(picture.convert("RGBA"))) / 255, np.array(depths)
        _write_exr(out / "colour" / f"{file.stem}.exr", "RGBA", linear_premultiplied(view, straight).half().numpy())
        _write_exr(out / "depth" / f"{file.stem}.exr", "Y", np.where(depth < NO_DEPTH, depth * depth_scale, depth))
        report(progress_of("Preparing for the compositor", done, len(files), (time.perf_counter() - started) / done))
    return len(files)


def _write_exr(path: Path, channels: str, pixels: np.ndarray) -> None:
    try:
        import OpenEXR
    except ImportError as error:
        raise ViewsmithError("Writing EXR files needs OpenEXR.", "Install it with: pip install OpenEXR.") from error
    path.parent.mkdir(exist_ok=True)
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    with replacing(path) as partial, OpenEXR.File(header, {channels: np.ascontiguousarray(pixels)}) as file:
        file.write(str(partial))
