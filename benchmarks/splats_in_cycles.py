"""How closely Cycles draws trained splats as we do, by each way of bringing them into Blender.

Trains on the dataset, and prints the mean PSNR of Cycles against `viewsmith render`, over white, on held-out views at
the training size. Run it with a Python that has the backend and bpy 5.3 or later.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from viewsmith.datasets.loading import load_dataset
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.transforms import Frame, Transforms, write_transforms
from viewsmith_addon.blender.cameras import pose_camera, set_render_grid
from viewsmith_addon.blender.colour import measure_view, stored_pixels
from viewsmith_addon.scene.splats import has_native_splats, import_splats

blender: Any = bpy
# The folder of each route's pictures, and its label.
ROUTES = {
    "addon": "Import Splats",
    "widened": "Blender's PLY importer, with export --widen",
    "plain": "Blender's PLY importer, without export --widen",
}


def viewsmith(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "viewsmith", *map(str, arguments)], check=True)


def spread_cameras(dataset: Path, count: int, downscale: float) -> list[Camera]:
    views = load_dataset(dataset).held_out()
    chosen = np.unique(np.linspace(0, len(views), count, endpoint=False).astype(int))
    return [views[index].camera.downscaled(downscale) for index in chosen]


def scene_with_splats(route: str, folder: Path, samples: int) -> Any:
    blender.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene = blender.context.scene
    scene.render.engine, scene.render.film_transparent, scene.render.dither_intensity = "CYCLES", True, 0
    scene.render.use_persistent_data, scene.view_settings.view_transform = True, "Standard"
    scene.cycles.samples, scene.cycles.use_adaptive_sampling, scene.cycles.use_denoising = samples, False, False
    if route == "addon":
        import_splats(scene, folder / "plain.ply", measure_view(scene).linear_from_display)
    else:
        blender.ops.wm.ply_import(filepath=str(folder / f"{route}.ply"))
    scene.camera = bpy.data.objects.new("View", bpy.data.cameras.new("View"))
    scene.collection.objects.link(scene.camera)
    return scene


def over_white(path: Path) -> NDArray[np.float32]:
    rgba: NDArray[np.float32] = stored_pixels(path)
    return 1 + (rgba[..., :3] - 1) * rgba[..., 3:]


def scores(route: str, cameras: list[Camera], folder: Path, samples: int) -> list[float]:
    scene, found = scene_with_splats(route, folder, samples), []
    for number, camera in enumerate(cameras, 1):
        picture = folder / route / f"{number:04}.png"
        pose_camera(scene.camera, camera)
        set_render_grid(scene, camera)
        scene.render.filepath = str(picture)
        blender.ops.render.render(write_still=True)
        difference = over_white(picture) - over_white(folder / "ours" / picture.name)
        found.append(float(-10 * np.log10(np.mean(difference**2))))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--downscale", type=float, default=2)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--views", type=int, default=3)
    parser.add_argument("--samples", type=int, default=128, help="Cycles draws splats by chance, so few leave noise")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the run and the pictures")
    options = parser.parse_args()
    if not has_native_splats():
        parser.error(f"Blender has splats from 5.3 on, and this is {bpy.app.version_string}.")
    cameras = spread_cameras(options.dataset, options.views, options.downscale)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.out or Path(scratch)).resolve()
        run, shot = folder / "run", folder / "cameras.json"
        budget = "--steps", options.steps, "--downscale", options.downscale
        viewsmith("train", options.dataset, "--out", run, "--method", "splats", *budget)
        write_transforms(shot, Transforms([Frame(camera) for camera in cameras]))
        viewsmith("render", run, "--cameras", shot, "--out", folder / "ours")
        viewsmith("export", run, "--out", folder / "plain.ply")
        viewsmith("export", run, "--out", folder / "widened.ply", "--widen")
        results = {label: scores(route, cameras, folder, options.samples) for route, label in ROUTES.items()}
    print(f"Blender {bpy.app.version_string}, {cameras[0].width}x{cameras[0].height}, {options.samples} samples")
    for label, found in results.items():
        print(f"{label}: {np.mean(found):.1f} dB ({', '.join(f'{each:.1f}' for each in found)})")


if __name__ == "__main__":
    main()
