"""Datasets into Blender, and photographs back out."""

import json

import bpy
import numpy as np
import pytest
from capture_scenes import (
    add_camera,
    blender_pixels,
    frames_of,
    pixels,
    run_backend,
    run_capture,
    save,
    write_picture,
)

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.ply import write_points
from viewsmith.exchange.files.transforms import POINTS_FILE, Frame, Transforms, read_transforms, write_transforms
from viewsmith_addon.blender.cameras import camera_of
from viewsmith_addon.blender.marking import is_marked, mark
from viewsmith_addon.commands import main
from viewsmith_addon.scene.dataset_import import dataset_roots, show_dataset

PHOTOS = {"rig": "cameras", "photographs": True, "size": (100, 100)}


def noise(width, height):
    rgba = np.random.default_rng(width).integers(0, 256, (height, width, 4))
    rgba[..., 3] = 255
    return rgba


def ring(lenses, centre=(0, 0, 0), up=(0, 0, 1)):
    """Cameras on a circle about the x axis if that is up, and about the z axis otherwise."""
    angles = np.linspace(0, 5, len(lenses))
    offsets = np.roll([[5 * np.cos(angle), 5 * np.sin(angle), 1] for angle in angles], up[0], axis=1)
    poses = [look_at(centre + offset, np.array(centre), up) for offset in offsets]
    return [Camera(*lens, pose) for lens, pose in zip(lenses, poses, strict=True)]


def imported(scene, folder, cameras, points):
    source = folder / "source"
    source.mkdir()
    frames = [Frame(camera, f"{number}.png") for number, camera in enumerate(cameras)]
    for frame in frames:
        write_picture(source / frame.image, noise(frame.camera.width, frame.camera.height))
    write_points(source / POINTS_FILE, points, np.full(points.shape, 128, np.uint8))
    write_transforms(source / "transforms.json", Transforms(frames, POINTS_FILE))
    content = json.loads((source / "transforms.json").read_text())
    del content["viewsmith"]  # Another tool's, whose world need not have z up.
    content["frames"] = [frame | {"file_path": f"{frame['file_path']}.png"} for frame in content["frames"]]
    (source / "transforms.json").write_text(json.dumps(content))
    staged = run_backend("stage", source, "--out", folder / "staged")
    assert staged.returncode == 0, staged.stderr
    collection = show_dataset(scene, folder / "staged")
    bpy.context.view_layer.update()
    return [obj for obj in collection.objects if obj.type == "CAMERA"], collection.objects["Dataset Points"]


def test_a_dataset_in_map_coordinates_stands_upright_and_exact_and_its_shot_leads_back(scene, tmp_path):
    centre = np.array([412_345.0, 5_412_345.0, 300.0])
    cameras = ring([(64, 48, 70.0, 72.0, 30.0, 25.5)] * 6, centre, up=(1, 0, 0))
    points = centre + np.random.default_rng(0).uniform(-1, 1, (10, 3))
    objects, cloud = imported(scene, tmp_path, cameras, points)
    shown = [cloud.matrix_world @ vertex.co for vertex in cloud.data.vertices]
    for obj, camera in zip(objects, cameras, strict=True):
        assert np.abs(blender_pixels(obj, shown, (64, 48)) - camera.project(points)[0]).max() < 0.01
        assert obj.matrix_world[2][1] > 0.9
        assert tuple(obj.data.background_images[0].image.size) == (64, 48)
    assert is_marked(cloud) and scene.camera == objects[0]

    (root,) = dataset_roots(scene)
    root.location, root.rotation_euler, root.scale, scene.frame_end = (1, 2, 3), (0.3, 0, 1), (2, 2, 2), 1
    shot = ["shot", str(save(tmp_path / "scene.blend")), f"--out={tmp_path}/shot.json", f"--relative-to={root.name}"]
    assert main.main(shot) == 0
    (frame,) = read_transforms(tmp_path / "shot.json").frames
    assert np.abs(frame.camera.project(points)[0] - cameras[0].project(points)[0]).max() < 0.01


def test_photographs_of_mixed_shapes_come_back_out_with_their_cameras(scene, tmp_path):
    lenses = [(64, 48, 70.0, 70.0, 30.0, 25.5), (48, 64, 60.0, 61.0, 22.0, 30.0), (80, 40, 50.0, 49.0, 41.0, 19.0)]
    cameras, points = ring(lenses), np.random.default_rng(0).uniform(-1, 1, (10, 3))
    _, cloud = imported(scene, tmp_path, cameras, points)
    shown = np.array([vertex.co for vertex in cloud.data.vertices])
    run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", **PHOTOS)
    for frame, camera in zip(frames_of(tmp_path / "data"), cameras, strict=True):
        assert np.abs(frame.camera.project(shown)[0] - camera.project(points)[0]).max() < 0.01
        assert pixels(tmp_path / "data" / frame.image).shape == (camera.height, camera.width, 4)


def put_photograph(camera, path, rgba):
    background = camera.data.background_images.new()
    background.image = bpy.data.images.load(str(write_picture(path, rgba)))
    return background


@pytest.mark.parametrize(
    ("method", "scale", "corner"),
    [("STRETCH", 1, (0, 0)), ("FIT", 1, (420, 0)), ("CROP", 1, (0, -420)), ("FIT", 0.5, (690, 270))],
)
def test_a_photograph_keeps_its_pixels_and_its_place_in_the_frame(scene, tmp_path, method, scale, corner):
    camera = add_camera()
    camera.data.shift_x = 0.1
    mark(put_photograph(camera, tmp_path / "our render.png", noise(8, 8)).image)
    photograph = put_photograph(camera, tmp_path / "photo é.png", noise(30, 30))
    photograph.frame_method, photograph.scale = method, scale
    photograph.image.pack()
    (tmp_path / "photo é.png").unlink()
    add_camera(name="Bare")
    bpy.context.view_layer.update()
    framed = camera_of(camera, scene)
    run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", **PHOTOS)
    (frame,) = frames_of(tmp_path / "data")
    assert (pixels(tmp_path / "data" / frame.image) == noise(30, 30)).all()
    assert np.allclose(framed.project(frame.camera.unproject(np.zeros(2), np.array(3.0)))[0], corner, atol=0.01)


def test_a_large_photograph_is_scaled_to_the_size_and_a_replaced_one_is_noticed(scene, tmp_path):
    put_photograph(add_camera(), tmp_path / "photo.png", np.full((180, 320, 4), 255))
    blend = save(tmp_path / "scene.blend")
    assert [run_capture(blend, tmp_path / "data", **PHOTOS)["rendered"] for _ in range(2)] == [1, 0]
    write_picture(tmp_path / "photo.png", np.full((180, 320, 4), (10, 128, 200, 255)))
    run_capture(blend, tmp_path / "data", **PHOTOS)
    assert np.array_equal(pixels(tmp_path / "data/train/0001.png"), np.full((56, 100, 4), (10, 128, 200, 255)))


@pytest.mark.parametrize(("fault", "message"), [("none", "No camera has"), ("lost", "missing"), ("turned", "rotated")])
def test_unusable_photographs_are_explained(scene, tmp_path, fault, message):
    camera = add_camera()
    if fault != "none":
        put_photograph(camera, tmp_path / "photo.png", noise(8, 8)).rotation = float(fault == "turned")
    if fault == "lost":
        (tmp_path / "photo.png").unlink()
    with pytest.raises(ViewsmithError, match=message):
        run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", **PHOTOS)
