"""What a capture costs beyond Blender's own render of the same views at 800×800.

Usage: python benchmarks/capture_overhead.py [--views N] [--samples N] [SCENE.blend]

Blender's own side is the quickest plain script: persistent data, colour only, one PNG a view. The capture adds reading
the scene, placing the views, depth maps, receipts, seed points and the JSON files. Both sides open the file first.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import bpy

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.capture import CaptureSettings
from viewsmith.exchange.transforms import read_transforms, split_file
from viewsmith_addon.scene.blend_files import open_scene
from viewsmith_addon.scene.cameras import pose_camera, set_render_grid
from viewsmith_addon.scene.capture import capture
from viewsmith_addon.scene.demo_scene import build_demo_scene


def plain_renders(scene: Any, cameras: list[Camera], samples: int, folder: Path) -> None:
    scene.camera = bpy.data.objects.new("View", bpy.data.cameras.new("View"))
    scene.timeline_markers.clear()
    scene.render.use_persistent_data, scene.cycles.samples = True, samples
    for number, camera in enumerate(cameras):
        pose_camera(scene.camera, camera)
        set_render_grid(scene, camera)
        scene.render.filepath = str(folder / f"{number}.png")
        bpy.ops.render.render(write_still=True)


class Stopwatch:
    """Adds up the time inside Blender's render operator, which tells overhead from a busy machine's noise."""

    def __init__(self) -> None:
        self.seconds = 0.0
        handlers: Any = bpy.app.handlers
        handlers.render_init.append(lambda *_: self._add(-time.perf_counter()))
        handlers.render_complete.append(lambda *_: self._add(time.perf_counter()))

    def _add(self, seconds: float) -> None:
        self.seconds += seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blend", nargs="?", type=Path, help="by default, the demo's scene")
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--samples", type=int, default=CaptureSettings().samples)
    arguments = parser.parse_args()
    settings = CaptureSettings("hemisphere", arguments.views, 0, size=(800, 800), samples=arguments.samples)
    with tempfile.TemporaryDirectory() as scratch:
        folder, blend = Path(scratch), arguments.blend
        if blend is None:
            bpy.ops.wm.read_homefile(use_empty=True)
            build_demo_scene(bpy.context.scene, 800, 24)
            blend = folder / "demo.blend"
            bpy.ops.wm.save_as_mainfile(filepath=str(blend))

        scene, inside, started = open_scene(blend, None, trust_scripts=False), Stopwatch(), time.perf_counter()
        capture(scene, settings, folder / "dataset")
        ours, ours_inside = time.perf_counter() - started, inside.seconds

        cameras = [frame.camera for frame in read_transforms(split_file(folder / "dataset", "train")).frames]
        scene, started = open_scene(blend, None, trust_scripts=False), time.perf_counter()
        plain_renders(scene, cameras, settings.samples, folder)
        plain = time.perf_counter() - started
    print(f"Capture {ours:.2f} s, plain renders {plain:.2f} s: {ours / plain - 1:+.1%}")
    print(f"Outside the render operator, PNG files included: {ours - ours_inside:.2f} s, {ours / ours_inside - 1:.1%}")


if __name__ == "__main__":
    main()
