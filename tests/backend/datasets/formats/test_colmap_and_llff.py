import numpy as np
import pycolmap
import pytest
from PIL import Image
from sample_datasets import (
    INTRINSICS,
    assert_same_cameras,
    colmap_dataset,
    colmap_text,
    intrinsics,
    llff_dataset,
    noise,
    orbit,
    refusal,
    save_image,
    true_cameras,
)

from viewsmith.datasets import load_dataset
from viewsmith.datasets.lenses import colmap_camera, distort
from viewsmith.datasets.photos import load_photo
from viewsmith.exchange.camera import Camera


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("entry", ["", "sparse", "sparse/0", "sparse/0/cameras"])
def test_colmap_is_recognised_from_any_of_its_folders_or_files(tmp_path, binary, entry):
    entry += (".bin" if binary else ".txt") * entry.endswith("cameras")
    dataset = load_dataset(colmap_dataset(tmp_path, binary) / entry)
    assert (dataset.format, dataset.warnings) == ("colmap", ())
    assert_same_cameras(dataset.views, true_cameras(3))
    assert dataset.views[1].image == tmp_path / "images/b.png"
    assert (dataset.points.positions.tolist(), dataset.points.colours.tolist()) == ([[0.25, 0.5, 0.75]], [[10, 20, 30]])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.strip().encode(),
        lambda text: text.replace("\n\n", "\n").encode(),
        lambda text: text.replace("\n", " \n\n").replace(" 7 ", "\t7  ").encode(),
    ],
    ids=["bom", "crlf", "stripped", "no-empty-lines", "loose-spacing"],
)
def test_colmap_text_survives_an_editor_and_names_with_spaces(tmp_path, save):
    names = ("a 1 2.png", "b 50%20é.JPG", "sub/c.png")
    colmap_dataset(tmp_path, names=names)
    for file in (tmp_path / "sparse/0").iterdir():
        file.write_bytes(save(file.read_text(encoding="utf-8")))
    views = load_dataset(tmp_path).views
    assert [view.image for view in views] == [tmp_path / "images" / name for name in names]
    assert_same_cameras(views, true_cameras(3))


@pytest.mark.parametrize("name", ["cameras", "images", "points3D", "rigs", "frames"])
def test_a_cut_binary_file_is_refused_by_name(tmp_path, name):
    file = colmap_dataset(tmp_path, binary=True) / f"sparse/0/{name}.bin"
    file.write_bytes(file.read_bytes()[:-3])
    assert f"{name}.bin is cut short" in refusal(tmp_path)


def test_a_rig_of_two_cameras_is_read(tmp_path):
    model = pycolmap.synthesize_dataset(pycolmap.SyntheticDatasetOptions(num_rigs=1, num_cameras_per_rig=2))
    model.write_binary(tmp_path)
    centres = [image.projection_center() for image in sorted(model.images.values(), key=lambda image: image.name)]
    np.testing.assert_allclose([view.camera.position for view in load_dataset(tmp_path).views], centres, atol=1e-9)


def test_unregistered_and_missing_photographs_and_other_models_are_listed(tmp_path):
    colmap_dataset(tmp_path)
    colmap_text(tmp_path / "sparse/1")
    (tmp_path / "images/b.png").rename(tmp_path / "images/extra.png")
    (tmp_path / "images/._a.png").write_bytes(b"\0\5\26\7")
    unregistered, other_models, missing = load_dataset(tmp_path).warnings
    assert unregistered == "Not in the model, and skipped: extra.png."
    assert "separate models" in other_models
    assert missing.endswith("b.png.")


def test_intrinsics_scale_for_each_image_and_axis(tmp_path):
    colmap_dataset(tmp_path)
    save_image(tmp_path / "images/b.png", noise(10, 6))  # A fifth, rounded up and down.
    cameras = [view.camera for view in load_dataset(tmp_path).views]
    assert intrinsics(cameras[0]) == tuple(INTRINSICS.values())
    assert intrinsics(cameras[1]) == pytest.approx((10, 6, 12.5, 11.625, 4.6875, 3.234375))


@pytest.mark.parametrize(("size", "cause"), [((48, 28), "aspect ratio"), ((32, 48), "swapped"), ((16, 24), "swapped")])
def test_an_image_of_another_shape_is_refused_by_name(tmp_path, size, cause):
    save_image(colmap_dataset(tmp_path) / "images/b.png", noise(*size))
    assert "b.png" in refusal(tmp_path)
    assert cause in refusal(tmp_path)


def test_poses_refer_to_stored_pixels_whatever_the_exif_rotation(tmp_path):
    colmap_dataset(tmp_path, names=("a.jpg", "b.jpg"))
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(tmp_path / "images/b.jpg", exif=exif)
    plain, turned = load_dataset(tmp_path).views
    np.testing.assert_array_equal(load_photo(turned).rgba, load_photo(plain).rgba)


MODELS = [name for name in pycolmap.CameraModelId.__members__ if name not in ("INVALID", "EQUIRECTANGULAR")]


@pytest.mark.parametrize("model", MODELS)
def test_every_colmap_lens_projects_as_colmap_does(tmp_path, model):
    random = np.random.default_rng(0)
    reference = pycolmap.Camera.create_from_model_name(1, model, 60, 48, 32)
    reference.params = reference.params + random.uniform(0.01, 0.1, len(reference.params))
    colmap_text(tmp_path, camera=f"{model} 48 32 {' '.join(map(str, reference.params))}")
    view = load_dataset(tmp_path).views[0]
    points = random.uniform(-1, 1, (50, 3))
    in_camera = (points - view.camera.position) @ orbit(3)[0][:3, :3] * (1, -1, -1)
    expected = reference.img_from_cam(in_camera)
    np.testing.assert_allclose(distort(view.camera, view.lens, view.camera.project(points)[0]), expected, atol=1e-7)
    np.testing.assert_allclose(colmap_camera(view.camera, view.lens).img_from_cam(in_camera), expected, atol=1e-7)


def test_a_panoramic_colmap_camera_is_refused_by_name(tmp_path):
    assert "EQUIRECTANGULAR" in refusal(colmap_text(tmp_path, camera="EQUIRECTANGULAR 48 24 48 24"))


def test_llff_axes_and_downscaled_images(tmp_path):
    (llff_dataset(tmp_path) / "images_4/._image000.png").write_bytes(b"\0\5\26\7")
    dataset = load_dataset(tmp_path)
    assert_same_cameras(dataset.views, [Camera(48, 32, 60, 60, 24, 16, pose) for pose in orbit(3)])
    assert (dataset.format, dataset.views[2].name, dataset.views[2].depth_range) == ("llff", "image002.png", (2.5, 6.5))


def test_llff_refuses_to_guess_which_image_has_no_pose(tmp_path):
    save_image(llff_dataset(tmp_path) / "images_4/extra.png")
    assert "has 3 poses" in refusal(tmp_path)


def test_of_two_formats_the_one_that_has_its_images_is_read(tmp_path):
    colmap_text(llff_dataset(tmp_path) / "sparse/0")
    assert load_dataset(tmp_path).format == "llff"
    assert load_dataset(colmap_dataset(tmp_path)).format == "colmap"
