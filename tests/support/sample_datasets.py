"""Small datasets in other tools' formats, written without the product's writers."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from viewsmith.datasets import load_dataset
from viewsmith.exchange.camera import Camera, look_at
from viewsmith.exchange.errors import ViewsmithError

INTRINSICS = {"w": 48, "h": 32, "fl_x": 60.0, "fl_y": 62.0, "cx": 22.5, "cy": 17.25}


def orbit(count, elevation=1.0):
    angles = np.arange(count) * 2 * np.pi / count
    return [look_at(np.array([4 * np.cos(a), 4 * np.sin(a), elevation]), np.zeros(3)) for a in angles]


def true_cameras(count):
    return [Camera(*INTRINSICS.values(), pose) for pose in orbit(count)]


def noise(width=48, height=32, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def save_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise() if pixels is None else pixels).save(path, **options)
    return path


def transforms_content(names, **top):
    poses = orbit(len(names))
    frames = [{"file_path": name, "transform_matrix": pose.tolist()} for name, pose in zip(names, poses, strict=True)]
    return {key: value for key, value in (INTRINSICS | top).items() if value is not None} | {"frames": frames}


def write_content(folder, content, name="transforms.json"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(content, indent=1), encoding="utf-8")
    return folder


def transforms_dataset(folder, count=3, frame=None, **top):
    """`frame` is merged into the first frame. A top-level key that is None is left out."""
    content = transforms_content([f"images/{index}.png" for index in range(count)], **top)
    content["frames"][0] |= frame or {}
    for index in range(count):
        save_image(folder / f"images/{index}.png", noise(seed=index))
    return write_content(folder, content)


def colmap_text(folder, names=("a.png", "b.png", "c.png"), camera="PINHOLE 48 32 60 62 22.5 17.25"):
    """Ids are unordered and gappy, and only the first image sees the one point."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cameras.txt").write_text(f"# Cameras\n7 {camera}\n")
    lines = ["# Images"]
    for index, (name, pose) in enumerate(zip(names, orbit(len(names)), strict=True)):
        rotation = (pose[:3, :3] * (1, -1, -1)).T
        x, y, z, w = Rotation.from_matrix(rotation).as_quat()
        numbers = " ".join(map(str, [w, x, y, z, *(-rotation @ pose[:3, 3])]))
        lines += [f"{90 - 3 * index} {numbers} 7 {name}", "" if index else "1 2 -1 22.5 17.25 5"]
    (folder / "images.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / "points3D.txt").write_text("5 0.25 0.5 0.75 10 20 30 0.1 90 1\n")
    return folder


def colmap_dataset(folder, binary=False, **options):
    model = colmap_text(folder / "sparse/0", **options)
    for name in options.get("names", ("a.png", "b.png", "c.png")):
        save_image(folder / "images" / name)
    if binary:
        import pycolmap

        pycolmap.Reconstruction(model).write_binary(model)
        for file in model.glob("*.txt"):
            file.unlink()
    return folder


def llff_dataset(folder, count=3):
    """The poses describe images four times as large."""
    rows = []
    for index, pose in enumerate(orbit(count)):
        right, up, back, position = pose[:3].T
        rows.append([*np.column_stack([-up, right, back, position, (128, 192, 240)]).flat, 2.5, 6.5])
        save_image(folder / f"images_4/image{index:03}.png", noise(seed=index))
    np.save(folder / "poses_bounds.npy", np.array(rows))
    return folder


def intrinsics(camera):
    return camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy


def assert_same_cameras(views, cameras):
    assert len(views) == len(cameras)
    for view, camera in zip(views, cameras, strict=True):
        assert intrinsics(view.camera) == pytest.approx(intrinsics(camera), abs=1e-9)
        np.testing.assert_allclose(view.camera.world_from_camera, camera.world_from_camera, rtol=0, atol=1e-8)


def refusal(path):
    with pytest.raises(ViewsmithError) as caught:
        load_dataset(path)
    return str(caught.value)
