"""Rendering a sequence into a folder.

Each frame carries a stamp of the model and camera that made it. So an interrupted sequence resumes, shards need no
coordination, and a frame of another model or path is never kept.
"""

import hashlib
import io
import time
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.capture import Shard
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Report
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.requests import NO_DEPTH
from viewsmith.images.encoding import write_float_tiff, write_png
from viewsmith.images.threads import Stage, in_threads
from viewsmith.pictures import straight_rgba

if TYPE_CHECKING:
    from viewsmith.runs.model import Model

_STAMP = "Viewsmith"
_SECONDS = "Viewsmith seconds"
_PNG_START = b"\x89PNG"
_BYTES_A_PIXEL = 32


@dataclass(frozen=True)
class Sequence:
    folder: Path
    cameras: list[Camera]
    model_id: str  # Differs whenever the model's pictures would.
    with_depth: bool = False
    shard: Shard = field(default_factory=Shard)

    def colour_file(self, index: int) -> Path:
        return self.folder / f"{index + 1:04}.png"

    def depth_file(self, index: int) -> Path:
        return self.folder / "depth" / f"{index + 1:04}.tif"

    def stamp(self, index: int) -> str:
        camera = self.cameras[index]
        text = f"{self.model_id} {camera.width} {camera.height}"
        return hashlib.sha256(text.encode() + camera.pixel_from_world.tobytes()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class _Rendered:
    index: int
    rgba: NDArray[np.uint8]
    depth: NDArray[np.float32] | None
    seconds: float


def render_sequence(model: "Model", sequence: Sequence, report: Report) -> dict[str, float]:
    claim_folder(sequence.folder, "sequence")
    if sequence.with_depth:
        sequence.depth_file(0).parent.mkdir(exist_ok=True)
    seconds = _keep_current_frames(sequence)
    wanted = [index for index in range(len(sequence.cameras)) if sequence.shard.owns(index) and index not in seconds]
    largest = max((camera.width * camera.height for camera in sequence.cameras), default=1)
    frames = (_render_frame(model, sequence, index) for index in wanted)
    stage = Stage("Rendering", len(wanted), _BYTES_A_PIXEL * largest)
    seconds |= zip(wanted, in_threads(partial(_write_frame, sequence), frames, stage, report), strict=True)
    mean_seconds = sum(seconds.values()) / max(1, len(seconds))
    return {"frames": len(sequence.cameras), "rendered": len(wanted), "seconds_per_frame": mean_seconds}


def _keep_current_frames(sequence: Sequence) -> dict[int, float]:
    """Delete this shard's outdated frames, and return how long each of its others took."""
    current, outdated = {}, []
    for file in sequence.folder.glob("*.png"):
        index = int(file.stem) - 1 if file.stem.isdecimal() else -1
        if index < 0 or file != sequence.colour_file(index) or not sequence.shard.owns(index):
            continue
        texts = _texts_of_whole_frame(file)
        wanted = index < len(sequence.cameras) and texts.get(_STAMP) == sequence.stamp(index)
        if wanted and (not sequence.with_depth or _is_whole_depth(sequence.depth_file(index))):
            current[index] = float(texts[_SECONDS])
        else:
            outdated.append(index)
    for index in outdated:
        sequence.depth_file(index).unlink(missing_ok=True)
        sequence.colour_file(index).unlink(missing_ok=True)
    return current


def _texts_of_whole_frame(file: Path) -> dict:
    """Empty for a frame that a power cut or a copy has left unfinished."""
    content = file.read_bytes()
    try:
        with Image.open(io.BytesIO(content)) as image:
            if _STAMP in image.info:
                image.verify()
                return dict(image.info)
    except (OSError, SyntaxError, ValueError):
        if _PNG_START.startswith(content[: len(_PNG_START)].rstrip(b"\0")):
            return {}
    raise ViewsmithError(
        f"{file} was made or edited by another program, so it will not be replaced.",
        "Move it away, or choose another folder.",
    )


def _is_whole_depth(file: Path) -> bool:
    """The tag that makes it a file of floats is the last thing in it."""
    try:
        with warnings.catch_warnings(action="error"), Image.open(file) as image:
            return image.mode == "F"
    except (OSError, Warning):
        return False


def _render_frame(model: "Model", sequence: Sequence, index: int) -> _Rendered:
    started = time.monotonic()
    frame = model.render(sequence.cameras[index])
    rgba, depth = straight_rgba(frame), frame.depth.cpu().numpy() if sequence.with_depth else None
    return _Rendered(index, rgba, depth, time.monotonic() - started)


def _write_frame(sequence: Sequence, frame: _Rendered) -> float:
    """The colour comes last, because its stamp vouches for the depth too. Returns the frame's seconds."""
    depth_file = sequence.depth_file(frame.index)
    if frame.depth is None:
        depth_file.unlink(missing_ok=True)
    else:
        write_float_tiff(depth_file, np.where(frame.rgba[..., 3] > 0, frame.depth, np.float32(NO_DEPTH)))
    texts = {_STAMP: sequence.stamp(frame.index), _SECONDS: f"{frame.seconds:.4f}"}
    write_png(sequence.colour_file(frame.index), frame.rgba, texts)
    return frame.seconds
