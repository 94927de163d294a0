"""Pointing a scene's backgrounds, strip and compositor images at its chosen run, as the project folder has it now."""

import zlib
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.files.names import (
    COLOUR_FOLDER,
    DEPTH_FOLDER,
    frame_name,
)
from viewsmith.exchange.pictures import encode_png, wipe

from ..blender.colour import stored_pixels
from ..worker.project import Run, Shot
from .compositing import align_field, field_nodes, wire_field
from .projects import find_run, portable
from .sequences import editable_cameras, fill_strip_scene, hide_backgrounds, point_image, show_background

COMPARED_VIEWS = ("truth", "wipe", "error")


def show_result(scene: Any) -> None:
    run = find_run(scene)
    hide_backgrounds(scene)
    if run is None or (shot := run.shot) is None:
        return
    settings = scene.viewsmith
    first = portable(run.renders / frame_name(1))
    image = settings.sequence_image = point_image(settings.sequence_image, "Viewsmith Field", first, "SEQUENCE")
    if settings.show in COMPARED_VIEWS and run.comparison is not None:
        follow_frame(scene)
        image = settings.compared_image
    if settings.show != "off":
        cameras = editable_cameras(scene.objects[name] for name in set(shot.cameras) if name in scene.objects)
        show_background(cameras, image, shot.frame_start, shot.frames)
    if settings.strip_scene is not None:
        fill_strip_scene(settings.strip_scene, portable(run.renders), shot.frame_start, shot.frames, shot.size)
    if field_nodes(scene):
        _point_linear_images(settings, run)
        align_field(scene, shot.frame_start, shot.frames)


def follow_frame(scene: Any) -> None:
    """A comparison may skip frames, so it shows as one still image that follows the timeline."""
    settings = scene.viewsmith
    run = find_run(scene) if settings.show in COMPARED_VIEWS else None
    if run is None or (shot := run.shot) is None or (comparison := run.comparison) is None:
        return
    name = frame_name(comparison.numbers[comparison.nearest(scene.frame_current - shot.frame_start + 1)])
    path = (run.comparison_folder if settings.show == "error" else run.project.truth) / name
    if settings.show == "wipe" and path.exists() and (run.renders / name).exists():
        path = _write_wipe(path, run.renders / name, settings.wipe)
    settings.compared_image = point_image(settings.compared_image, "Viewsmith Compare", portable(path), "FILE")


def composite(scene: Any, run: Run, shot: Shot) -> None:
    settings = scene.viewsmith
    _point_linear_images(settings, run)
    wire_field(scene, settings.colour_image, settings.depth_image)
    align_field(scene, shot.frame_start, shot.frames)


def _point_linear_images(settings: Any, run: Run) -> None:
    colour, depth = (
        portable(run.linear_folder / kind / frame_name(1, ".exr")) for kind in (COLOUR_FOLDER, DEPTH_FOLDER)
    )
    settings.colour_image = point_image(settings.colour_image, "Viewsmith Colour", colour, "SEQUENCE")
    settings.depth_image = point_image(settings.depth_image, "Viewsmith Depth", depth, "SEQUENCE")
    settings.colour_image.alpha_mode = "PREMUL"
    # Both hold just the numbers that the compositor should get, whatever its working space is called.
    for image in (settings.colour_image, settings.depth_image):
        image.colorspace_settings.is_data = True


def _write_wipe(truth: Path, field: Path, position: float) -> Path:
    """Through a file, because Blender would ask to save an image whose pixels were set."""
    path = Path(bpy.app.tempdir, "viewsmith-wipe.png")
    left, right = ((stored_pixels(side) * 255 + 0.5).astype(np.uint8) for side in (truth, field))
    path.write_bytes(encode_png(wipe(left, right, position), lambda rows: zlib.compress(rows, 0)))
    return path
