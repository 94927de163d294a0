"""Frames in scene-linear colour, for the parts of Blender that tone-map what they are given."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.names import COLOUR_FOLDER, DEPTH_FOLDER, frames_in
from viewsmith.exchange.files.view_table import ViewTable
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.process.events import EventSink
from viewsmith.exchange.process.requests import NO_DEPTH
from viewsmith.images.decoding import image_size
from viewsmith.images.encoding import write_exr
from viewsmith.images.threads import Stage, in_threads
from viewsmith.kernels.cpu.pictures import undo_view

Floats = NDArray[np.float32]

_BYTES_A_PIXEL = 56


def linear_premultiplied(view: ViewTable, rgba: Floats, *, is_straight: bool, channels: int = 4) -> Floats:
    """From display-encoded [height, width, 4]. `ViewTable.linear_from_display`, at the speed that frames need.

    Channels after the fourth are left for the caller to fill.
    """
    table = np.pad(view.code_from_display.astype(np.float32), [(0, 0)] * 3 + [(0, 1)])
    linear = np.empty((*rgba.shape[:2], channels), np.float32)
    pixels = np.ascontiguousarray(rgba, np.float32).reshape(-1, 4)
    undo_view(pixels, is_straight, table, view.scale.toe, view.scale.growth, linear.reshape(-1, channels))
    return linear


def far_where_unseen(depth: Floats) -> Floats:
    """A field gives 0 where it shows nothing, and Blender a great distance."""
    return np.where(depth > 0, depth, np.float32(NO_DEPTH))


def linearise(frames: Path, out: Path, view: ViewTable, depth_scale: float, report: EventSink) -> int:
    """Write `colour/` and `depth/` as EXR from what `render --depth` left. Returns the number of frames."""
    files = list(frames_in(frames).values())
    if not files:
        raise ViewsmithError(f"{frames} holds no frames.", "Render them first.")
    claim_folder(out, "linear-sequence")
    for kind in (COLOUR_FOLDER, DEPTH_FOLDER):
        (out / kind).mkdir(exist_ok=True)

    def convert(file: Path) -> None:
        with Image.open(file) as picture, Image.open(frames / DEPTH_FOLDER / f"{file.stem}.tif") as depths:
            straight, depth = np.asarray(picture.convert("RGBA")) / np.float32(255), np.asarray(depths)
        colour = linear_premultiplied(view, straight, is_straight=True).astype(np.float16)
        write_exr(out / COLOUR_FOLDER / f"{file.stem}.exr", "RGBA", colour)
        write_exr(out / DEPTH_FOLDER / f"{file.stem}.exr", "Y", np.where(depth < NO_DEPTH, depth * depth_scale, depth))

    stage = Stage("Preparing for the compositor", len(files), _BYTES_A_PIXEL * math.prod(image_size(files[0])))
    return len(list(in_threads(convert, files, stage, report)))
