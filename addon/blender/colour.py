"""Measuring a scene's view transform, by having Blender apply it to known colours."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.files.view_table import SIDE, Colours, LogScale, ViewTable, lattice

from .compat import set_file_format


def measure_view(scene: bpy.types.Scene) -> ViewTable:
    greys = np.geomspace(2.0**-24, 2.0**24, 48 * 64 + 1, dtype=np.float32)
    shown = display_from_linear(scene, np.repeat(greys[None, :, None], 3, axis=2))[0].min(axis=1)
    toe, white = (float(greys[np.argmax(shown >= share * shown[-1])]) for share in (0.03, 0.9995))
    scale = LogScale(toe, white)
    display = display_from_linear(scene, scale.linear(lattice(SIDE)).reshape(SIDE, -1, 3))
    return ViewTable(scale, display.reshape(SIDE, SIDE, SIDE, 3))


def display_from_linear(scene: bpy.types.Scene, colours: Colours) -> Colours:
    """What a render of the scene-linear `colours` [height, width, 3] would save."""
    height, width = colours.shape[:2]
    settings: Any = scene.copy()  # So that the scene's own output settings are left alone.
    image: Any = bpy.data.images.new("Viewsmith Colours", width, height, float_buffer=True)
    try:
        output = settings.render.image_settings
        set_file_format(output, "PNG")
        output.color_mode, output.color_depth, output.compression = "RGB", "16", 0
        settings.render.dither_intensity = 0
        encode_for_srgb(settings)
        image.pixels.foreach_set(np.insert(colours[::-1], 3, 1, axis=2).astype(np.float32).ravel())
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            image.save_render(f"{folder}/colours.png", scene=settings)
            return stored_pixels(Path(folder, "colours.png"))[..., :3]
    finally:
        bpy.data.images.remove(image)
        bpy.data.scenes.remove(settings)


def stored_pixels(path: Path) -> Colours:
    """[height, width, 4], top row first, from 0 to 1, as the file has them."""
    image: Any = bpy.data.images.load(str(path))
    try:
        image.colorspace_settings.is_data = True
        width, height = image.size
        pixels = np.empty((height, width, 4), np.float32)
        image.pixels.foreach_get(pixels.ravel())
        return pixels[::-1]
    finally:
        bpy.data.images.remove(image)


def encode_for_srgb(scene: bpy.types.Scene) -> None:
    """Every reader takes a dataset's PNG files for sRGB, whatever display the artist works on."""
    view = scene.view_settings
    transform, look = view.view_transform, view.look
    with suppress(TypeError):  # A studio's own colour configuration may have no such display.
        scene.display_settings.display_device = "sRGB"
        view.view_transform, view.look = transform, look
    scene.render.image_settings.color_management = "FOLLOW_SCENE"
