"""What a capture costs beyond Blender's own render of the same views.

Usage: python benchmarks/capture_overhead.py [--views N] [--size PX] [--samples N] [--triangles N] [SCENE.blend]

Blender's own side is the quickest plain script: persistent data, colour only, one PNG a view. The capture adds reading
the scene, placing the views, depth maps, cache entries, seed points and the JSON files. Both sides open the file first.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.transforms import read_transforms, split_file
from viewsmith.exchange.options.capture import CaptureSettings
from viewsmith_addon.blender.blend_files import open_scene
from viewsmith_addon.blender.cameras import pose_camera, set_render_grid
from viewsmith_addon.capture.dataset import capture
from viewsmith_addon.commands.demo.lighthouse import build_demo_scene


def plain_renders(scene: Any, cameras: list[Camera], samples: int, folder: Path) -> None:
    scene.camera = bpy.data.objects.new("View", bpy.data.cameras.new("View"))
    scene.timeline_markers.clear()
    scene.render.use_persistent_data, scene.cycles.samples = True, samples
    for number, camera in enumerate(cameras):
        pose_camera(scene.camera, camera)
        set_render_grid(scene, camera)
        scene.render.filepath = str(folder / f"{number}.png")
        bpy.ops.render.render(write_still=True)


def demo_file(folder: Path, triangles: int) -> Path:
    """The demo's scene, with about so many more triangles: half in one grid, and half in many pebbles."""
    bpy.ops.wm.read_homefile(use_empty=True)
    scene: Any = bpy.context.scene
    build_demo_scene(scene, 800, 24)
    if triangles:
        side, random = round((triangles / 4) ** 0.5), np.random.default_rng(0)
        bpy.ops.mesh.primitive_grid_add(x_subdivisions=side, y_subdivisions=side, size=4)
        bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=4, radius=0.02)
        pebble: Any = bpy.context.object
        for place in random.uniform((-2, -2, 0), (2, 2, 0.1), (triangles // 2 // len(pebble.data.polygons), 3)):
            scene.collection.objects.link(copy := bpy.data.objects.new("Pebble", pebble.data.copy()))
            copy.location = place
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "demo.blend"))
    return folder / "demo.blend"


def capture_and_plain_seconds(blend: Path, views: int, size: int, samples: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        scene, started = open_scene(blend, None, trust_scripts=False), time.perf_counter()
        capture(scene, CaptureSettings("hemisphere", views, 0, size=(size, size), samples=samples), dataset)
        ours = time.perf_counter() - started
        cameras = [frame.camera for frame in read_transforms(split_file(dataset, "train")).frames]
        scene, started = open_scene(blend, None, trust_scripts=False), time.perf_counter()
        plain_renders(scene, cameras, samples, Path(scratch))
        return ours, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blend", nargs="?", type=Path, help="by default, the demo's scene")
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--size", type=int, default=800)
    parser.add_argument("--samples", type=int, default=CaptureSettings().samples)
    parser.add_argument("--triangles", type=int, default=0, help="to add to the demo's scene")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        blend = options.blend or demo_file(Path(scratch), options.triangles)
        ours, plain = capture_and_plain_seconds(blend, options.views, options.size, options.samples)
    print(f"Capture {ours:.2f} s, plain renders {plain:.2f} s: {ours / plain - 1:+.1%}")


if __name__ == "__main__":
    main()
