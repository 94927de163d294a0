"""Needs only bpy and NumPy, so it runs under every supported Blender; the backend is a subprocess."""

import subprocess

import bpy
import numpy as np
import pytest
from capture_scenes import BACKEND, add_camera, empty_scene
from splat_scenes import psnr, scattered_splats

from viewsmith.exchange.files.splat_ply import write_splats
from viewsmith.exchange.files.transforms import Frame, Transforms, write_transforms
from viewsmith_addon.blender.cameras import camera_of
from viewsmith_addon.blender.colour import measure_view, stored_pixels
from viewsmith_addon.blender.marking import is_marked
from viewsmith_addon.scene.splats import has_native_splats, import_splats

native = pytest.mark.skipif(not has_native_splats(), reason="Blender has splats from 5.3 on")

TO_SPZ = """
import pathlib, sys
from viewsmith.exchange.files.splat_ply import read_splats
from viewsmith.formats.spz import write_spz
write_spz(pathlib.Path(sys.argv[2]), read_splats(pathlib.Path(sys.argv[1])))
"""


def studio():
    scene = empty_scene()
    scene.render.resolution_x, scene.render.resolution_y, scene.render.dither_intensity = 128, 96, 0
    scene.cycles.samples, scene.cycles.use_adaptive_sampling = 400, False  # It draws splats by chance.
    add_camera((5, -4, 3), (1, 2, 0.5))
    bpy.context.view_layer.update()
    return scene


def premultiplied(path):
    rgba = stored_pixels(path)
    return np.dstack([rgba[..., :3] * rgba[..., 3:], rgba[..., 3]])


def cycles_render(scene, folder):
    scene.render.filepath = str(folder / "cycles.png")
    bpy.ops.render.render(write_still=True)
    return premultiplied(folder / "cycles.png")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With splats.ply, splats.spz and our own render of them."""
    folder, scene = tmp_path_factory.mktemp("splats"), studio()
    write_splats(folder / "splats.ply", scattered_splats())
    write_transforms(folder / "shot.json", Transforms([Frame(camera_of(scene.camera, scene))]))
    subprocess.run(
        [*BACKEND, "render", "splats.ply", "--cameras", "shot.json", "--out", "ours"], cwd=folder, check=True
    )
    subprocess.run([BACKEND[0], "-c", TO_SPZ, "splats.ply", "splats.spz"], cwd=folder, check=True)
    return folder


@native
@pytest.mark.parametrize("route", ["ply_import", "spz_import", "import_splats", "import_splats under AgX"])
def test_cycles_renders_our_splats_as_we_do(folder, tmp_path, route):
    scene = studio()
    if route.endswith("AgX"):
        scene.view_settings.view_transform = "AgX"
    if route.startswith("import_splats"):
        import_splats(scene, folder / "splats.ply", measure_view(scene).linear_from_display)
    else:
        getattr(bpy.ops.wm, route)(filepath=str(folder / f"splats.{route[:3]}"))
    assert psnr(cycles_render(scene, tmp_path), premultiplied(folder / "ours" / "0001.png")) > 35


@pytest.mark.parametrize("centre", [(1, 2, 0.5), (5e5, 4e6, 30)])
def test_a_splat_shows_in_its_place_and_colour(tmp_path, centre):
    splat = scattered_splats(1, functions=1)
    splat.positions[:], splat.log_scales[:], splat.opacity_logits[:] = np.add(centre, 0.1), -1, 9
    write_splats(tmp_path / "one.ply", splat)
    scene, world_from_file = studio(), np.eye(4)
    world_from_file[:3, 3] = np.subtract((1, 2, 0.5), centre)
    added = import_splats(scene, tmp_path / "one.ply", world_from_file=world_from_file)
    assert is_marked(added)
    assert added.type == ("POINTCLOUD" if has_native_splats() else "MESH")
    picture = cycles_render(scene, tmp_path)
    pixel, _ = camera_of(scene.camera, scene).project(np.array([1.1, 2.1, 0.6]))
    middle = np.average(np.indices(picture.shape[:2]).T + 0.5, (0, 1), np.repeat(picture[..., 3].T[..., None], 2, 2))
    assert middle[::-1] == pytest.approx(pixel, abs=0.5)
    found = picture[int(pixel[1]), int(pixel[0])]
    assert found[:3] / found[3] == pytest.approx(splat.base_colours[0], abs=0.02)
