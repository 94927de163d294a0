"""COLMAP models, text and binary, read and written through pycolmap."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewsmith.datasets.checks import EXPORT_AGAIN, checked_camera, fit_to_image, in_range
from viewsmith.datasets.finding import Finder, clean_name, listed, photographs
from viewsmith.datasets.formats.colmap_files import MODEL_FILES, TEST_LIST, import_pycolmap, open_model, save_model
from viewsmith.datasets.formats.contract import DatasetFormat, Writer
from viewsmith.datasets.lenses import colmap_camera, fisheye_lens, opencv_lens
from viewsmith.datasets.model import Dataset, Lens, Mask, Points, View
from viewsmith.datasets.points import finite_points
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.images.decoding import image_size

OPENCV_FROM_BLENDER = np.diag([1.0, -1.0, -1.0, 1.0])  # Camera axes; it is its own inverse.

_SUFFIXES = (".bin", ".txt")
_MODEL_FOLDERS = ("", "sparse/0", "sparse", "0", "dense/0/sparse", "dense/sparse", "colmap/sparse/0", "colmap_text")
_WRAPPER_FOLDERS = ("sparse", "colmap", "colmap_text", "colmap_sparse", "text")


def _find(folder: Path) -> Path | None:
    for model in (folder / name for name in _MODEL_FOLDERS):
        for suffix in _SUFFIXES:
            if (model / f"cameras{suffix}").is_file() and (model / f"images{suffix}").is_file():
                return model / f"cameras{suffix}"
    return None


def _read(file: Path) -> Dataset:
    folder = file.parent
    model = open_model(folder, file.suffix.lower())
    views = sorted((_view(folder, image) for image in model.images.values() if image.has_pose), key=lambda v: v.name)
    views, warnings = _with_images(folder, views)
    if (folder / TEST_LIST).is_file():
        held_out = set((folder / TEST_LIST).read_text("utf-8-sig", "replace").splitlines())
        views = [replace(view, split="test") if view.name in held_out else view for view in views]
    if folder.name.isdigit() and (others := _other_models(folder)):
        warnings.append(f"COLMAP made separate models, and only {folder.name} is read. The others: {listed(others)}.")
    return Dataset(folder, "colmap", tuple(views), _points(model), warnings=tuple(warnings))


def _view(folder: Path, image: Any) -> View:
    where = f"{folder}, image {image.name}"
    source = image.camera
    model, parameters = source.model.name, source.params
    if model == "EQUIRECTANGULAR":
        raise ViewsmithError(
            f"{where}: the camera model {model} is not supported.", "Solve the cameras on perspective crops."
        )
    if not in_range(parameters):
        raise ViewsmithError(f"{where}: a camera parameter is not finite, or is too large.", EXPORT_AGAIN)
    camera_from_world = image.cam_from_world()
    camera_from_world.rotation.normalize()
    camera = checked_camera(
        where,
        (source.width, source.height),
        (source.focal_length_x, source.focal_length_y),
        (source.principal_point_x, source.principal_point_y),
        camera_from_world.inverse().matrix() @ OPENCV_FROM_BLENDER,
    )
    lens = _lens(model, parameters[source.extra_params_idxs()].tolist())
    return View(clean_name(image.name), "train", camera, None, lens)


def _lens(model: str, extra: list[float]) -> Lens | None:
    if model in ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV"):
        return opencv_lens(*extra)
    if model == "FULL_OPENCV" and not any(extra[5:]):
        return opencv_lens(*extra[:5])
    if model in ("SIMPLE_FISHEYE", "FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE"):
        return fisheye_lens(*extra)
    return Lens(model.removeprefix("SIMPLE_"), tuple(extra))  # The twin with two focal lengths.


def _points(model: Any) -> Points | None:
    points = [point for _, point in sorted(model.points3D.items())]
    positions = np.array([point.xyz for point in points], np.float64).reshape(-1, 3)
    return finite_points(positions, np.array([point.color for point in points], np.uint8).reshape(-1, 3))


def _other_models(folder: Path) -> list[str]:
    return sorted(other.name for other in folder.parent.iterdir() if other.name.isdigit() and other != folder)


def _with_images(folder: Path, views: list[View]) -> tuple[list[View], list[str]]:
    """The images are in the nearest folder that has any of them."""
    finder = Finder()
    for images in _image_folders(finder, folder):
        paths = [_find_image(finder, images, view.name) for view in views]
        if any(paths):
            break
    else:
        return views, []
    masks = finder.beside(images.parent, "masks")
    for index, (view, path) in enumerate(zip(views, paths, strict=True)):
        if path:
            mask = masks and (finder.file(masks, f"{view.name}.png") or finder.file(masks, _bare(view.name)))
            camera = fit_to_image(view.camera, path, image_size(path))
            views[index] = replace(view, camera=camera, image=path, masks=(Mask(mask),) if mask else ())
    if not images.name.lower().startswith("images"):  # Any other folder may hold pictures of all kinds.
        return views, []
    used = {str(path) for path in paths}
    unregistered = [name for name in photographs(images) if str(images / name) not in used]
    return views, [f"Not in the model, and skipped: {listed(unregistered)}."] if unregistered else []


def _find_image(finder: Finder, images: Path, name: str) -> Path | None:
    """Downscaled copies are often saved under another suffix."""
    return finder.file(images, name) or (finder.file(images, _bare(name)) if "_" in images.name else None)


def _bare(name: str) -> str:
    return name.rpartition(".")[0] or name


def _image_folders(finder: Finder, folder: Path) -> list[Path]:
    roots = [folder]
    while (roots[-1].name.isdigit() and len(roots) == 1) or roots[-1].name in _WRAPPER_FOLDERS:
        roots.append(roots[-1].parent)
    named = [[finder.beside(root, "images"), *finder.smaller_folders(root, "images")] for root in roots]
    return [images for folders in named for images in folders if images] + roots


def _holds_lenses(lenses: list[Lens | None]) -> bool:
    return not any(lens and lens.model == "OPENCV" and lens.coefficients[5] for lens in lenses)


def _write(dataset: Dataset, folder: Path) -> None:
    pycolmap = import_pycolmap()
    model = pycolmap.Reconstruction()
    camera_ids: dict[tuple[Any, ...], int] = {}
    for image_id, view in enumerate(dataset.views, 1):
        camera = colmap_camera(view.camera, view.lens)
        key = (camera.model.name, camera.width, camera.height, *camera.params)
        if key not in camera_ids:
            camera.camera_id = camera_ids[key] = len(camera_ids) + 1
            model.add_camera_with_trivial_rig(camera)
        image = pycolmap.Image(name=Path(view.name).name, camera_id=camera_ids[key], image_id=image_id)
        pose = pycolmap.Rigid3d((view.camera.world_from_camera @ OPENCV_FROM_BLENDER)[:3]).inverse()
        model.add_image_with_trivial_frame(image, pose)
    if dataset.points:
        for position, colour in zip(dataset.points.positions, dataset.points.colours, strict=True):
            model.add_point3D(position, pycolmap.Track(), colour)
    held_out = "".join(f"{Path(view.name).name}\n" for view in dataset.views if view.split == "test")
    save_model(model, folder, held_out)


FORMAT = DatasetFormat(
    title="a COLMAP model",
    find=_find,
    takes=lambda file: file.suffix.lower() in _SUFFIXES and file.stem in MODEL_FILES,
    read=_read,
    yields_without_images=True,  # It knows more than LLFF's file beside it, but LLFF renames its smaller images.
    writers={
        "colmap": Writer(
            index="sparse/0/images.bin",
            write=_write,
            holds_lenses=_holds_lenses,
            mask_name="masks/{name}.png",
            has_validation_split=False,
            has_points_file=False,
        )
    },
)
