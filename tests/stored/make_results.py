"""Packs all that is stored beside datasets and runs: `python tests/stored/make_results.py N`, after a version rises.

Never make an existing archive again: each stands for the files that users already have.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import bpy

sys.path.append(str(Path(__file__).parents[1] / "support"))

from addon_scenes import build_scene

import viewsmith_addon

BOX = '{"world_from_box": [[0.6, 0, 0, 0], [0, 0.6, 0, 0], [0, 0, 0.6, 0], [0, 0, 0, 1]]}'


def run(folder, command):
    subprocess.run([sys.executable, "-m", *command.split()], cwd=folder, check=True)


def refined_scene(folder):
    scene = build_scene()
    # This view's table compresses to almost nothing.
    scene.view_settings.view_transform, scene.view_settings.exposure = "Standard", -1
    scene.render.resolution_percentage = 25
    settings = scene.viewsmith
    settings.project_dir, settings.device, settings.rig, settings.method = "//project", "cpu", "hemisphere", "splats"
    settings.views, settings.test_views, settings.size, settings.samples = 6, 1, 32, 4
    settings.steps, settings.target, settings.compare_every = 120, 60, 2
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scene.blend"))
    for operator in ("refine", "compare", "score_held_out", "add_strip", "wire_compositor", "preview_rig"):
        getattr(bpy.ops.viewsmith, operator)()
    settings.show = "error"
    bpy.ops.wm.save_mainfile(compress=False)


def imported_scene(folder):
    bpy.ops.wm.read_homefile(use_factory_startup=True, use_empty=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "imported.blend"))
    bpy.context.scene.viewsmith.project_dir = "//converted"
    bpy.ops.viewsmith.import_dataset(filepath=str(folder / "converted/colmap"))
    bpy.ops.wm.save_mainfile(compress=False)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.context.preferences.filepaths.save_version = 0
    viewsmith_addon.register()
    refined_scene(folder)
    (folder / "box.json").write_text(BOX)
    views = "--views=3 --val-views=1 --test-views=1 --size=24x16 --samples=2 --normals --masks"
    run(folder, f"viewsmith --events events.jsonl capture scene.blend --out capture {views}")
    for name in ("nerf", "ngp", "nerfstudio", "colmap"):
        run(folder, f"viewsmith convert project/dataset --to {name} --out converted/{name}")
    run(folder, "viewsmith_addon shot scene.blend --out cameras.json")
    run(folder, "viewsmith export project/runs/splats-1 --out splats.ply --box box.json")
    run(folder, "viewsmith export project/runs/splats-1 --out splats.spz --box box.json")
    run(folder, "viewsmith render splats.ply --cameras cameras.json --out expected --device cpu")
    run(folder, "viewsmith train capture --out spare --steps 3 --preview preview --device cpu")
    shutil.rmtree(folder / "spare")
    imported_scene(folder)
    viewsmith_addon.unregister()
    with tarfile.open(Path(__file__).with_name(f"results-{sys.argv[1]}.tar.xz"), "x:xz") as archive:
        archive.add(folder, ".")
