"""How far each way of showing a field strays from its rendered sequence, under several view transforms.

Prints the median and the 99th percentile of each solid pixel's worst channel, in 8-bit levels. Run it with a Python
that has bpy. The splats' row includes all that Blender's own way of drawing them changes, and not only colour.
"""

import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

import viewsmith_addon
from viewsmith_addon.blender.colour import stored_pixels
from viewsmith_addon.commands.demo.lighthouse import build_demo_scene
from viewsmith_addon.scene.projects import run_of

blender: Any = bpy
VIEWS = (("Standard", "None"), ("AgX", "None"), ("Filmic", "None"), ("AgX", "AgX - Punchy"))


def rendered(scene: Any, folder: Path) -> np.ndarray:
    scene.render.filepath, scene.render.dither_intensity = str(folder / "shown.png"), 0
    blender.ops.render.render(write_still=True, scene=scene.name)
    return stored_pixels(folder / "shown.png")


def measure(view: str, look: str, folder: Path) -> dict[str, str]:
    blender.ops.wm.read_homefile(use_factory_startup=True, use_empty=True)
    scene, operators = blender.context.scene, blender.ops.viewsmith
    build_demo_scene(scene, 96, 1)
    scene.view_settings.view_transform, scene.view_settings.look = view, look
    settings = scene.viewsmith
    settings.project_dir, settings.method, settings.steps = str(folder), "splats", 400
    settings.views, settings.test_views, settings.size, settings.samples = 16, 0, 96, 4
    operators.run_all()
    for obj in scene.objects:
        obj.hide_render = obj.type == "MESH"
    operators.add_strip()
    shown = {"strip": rendered(settings.strip_scene, folder)}
    operators.toggle_engine()
    shown["engine"] = rendered(scene, folder)
    operators.toggle_engine()
    operators.wire_compositor()
    shown["compositor"] = rendered(scene, folder)
    scene.render.use_compositing = False
    operators.import_splats()
    shown["splats"] = rendered(scene, folder)
    sequence = stored_pixels(run_of(scene).renders / "0001.png")
    errors = {route: np.abs(each - sequence)[sequence[..., 3] > 0.98, :3].max(axis=-1) for route, each in shown.items()}
    return {route: "{:.0f} / {:.0f}".format(*np.percentile(each * 255, [50, 99])) for route, each in errors.items()}


if __name__ == "__main__":
    viewsmith_addon.register()
    rows = []
    for view, look in VIEWS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(f"{view}, look {look}: {measure(view, look, Path(folder))}")
    print(f"Blender {bpy.app.version_string}", *rows, sep="\n")
