"""Rendering a sequence into a folder.

Each frame carries a stamp of the model and camera that made it. So an interrupted sequence resumes, shards need no
coordination, and a frame of another model or path is never kept.
"""

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.options.capture import Shard
from viewsmith.exchange.process.events import EventSink
from viewsmith.images.threads import Stage, in_threads
from viewsmith.rendering.writers import FrameWriter, Label, Planes, PngWriter
from viewsmith.runs.options import PLAIN, RenderOptions

if TYPE_CHECKING:
    from viewsmith.runs.model import Model


@dataclass(frozen=True)
class Sequence:
    folder: Path
    cameras: list[Camera]
    model_id: str  # Differs whenever the model's pictures would.
    with_depth: bool = False
    shard: Shard = field(default_factory=Shard)
    other_writers: tuple[FrameWriter, ...] = ()
    options: RenderOptions = PLAIN

    @property
    def png(self) -> PngWriter:
        return PngWriter(self.folder, self.with_depth)

    def stamp(self, index: int) -> str:
        camera = self.cameras[index]
        box = "" if self.options.box is None else f" {self.options.box.world_from_box.tolist()}"
        text = f"{self.model_id}{box} {camera.width} {camera.height}"
        return hashlib.sha256(text.encode() + camera.pixel_from_world.tobytes()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class _Rendered:
    index: int
    planes: dict[FrameWriter, Planes]
    label: Label


def render_sequence(model: "Model", sequence: Sequence, report: EventSink) -> dict[str, float]:
    """Render each frame that any writer lacks, once. The result's "kept" counts the PNG frames that were current."""
    png = sequence.png
    kept = {writer: _keep_current_frames(writer, sequence) for writer in (png, *sequence.other_writers)}
    owned = filter(sequence.shard.owns, range(len(sequence.cameras)))
    wanted = {index: lacking for index in owned if (lacking := [each for each in kept if index not in kept[each]])}
    largest = max((camera.width * camera.height for camera in sequence.cameras), default=1)
    stage = Stage("Rendering", len(wanted), largest * sum(writer.BYTES_A_PIXEL for writer in kept))
    frames = (_render_frame(model, sequence, index, writers) for index, writers in wanted.items())
    seconds = dict(zip(wanted, in_threads(_write_frame, frames, stage, report), strict=True)) | kept[png]
    return {
        "frames": len(sequence.cameras),
        "rendered": len(wanted),
        "kept": len(kept[png]),
        "seconds_per_frame": sum(seconds.values()) / max(1, len(seconds)),
    }


def _keep_current_frames(writer: FrameWriter, sequence: Sequence) -> dict[int, float]:
    """Delete this shard's outdated frames, and return how long each of its others took."""
    writer.prepare_folder()
    labels = {index: writer.read_label(index) for index in writer.indices_on_disk() if sequence.shard.owns(index)}
    current = {}
    for index, label in labels.items():
        if label and index < len(sequence.cameras) and label.stamp == sequence.stamp(index):
            current[index] = label.seconds
        else:
            writer.delete(index)
    return current


def _render_frame(model: "Model", sequence: Sequence, index: int, writers: list[FrameWriter]) -> _Rendered:
    started = time.monotonic()
    frame = model.render(sequence.cameras[index], sequence.options)
    planes = {writer: writer.fetch(frame) for writer in writers}
    return _Rendered(index, planes, Label(sequence.stamp(index), time.monotonic() - started))


def _write_frame(frame: _Rendered) -> float:
    """Returns the frame's seconds."""
    for writer, planes in frame.planes.items():
        writer.write(frame.index, planes, frame.label)
    return frame.label.seconds
