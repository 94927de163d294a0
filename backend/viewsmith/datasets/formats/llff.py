"""LLFF's `poses_bounds.npy`."""

from pathlib import Path

import numpy as np

from viewsmith.datasets.checks import EXPORT_AGAIN, checked_camera, fit_to_image
from viewsmith.datasets.finding import Finder, photographs
from viewsmith.datasets.formats.contract import DatasetFormat
from viewsmith.datasets.limits import MAX_MAGNITUDE, MAX_VIEWS
from viewsmith.datasets.model import Dataset, View
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.images.decoding import image_size
from viewsmith.images.limits import check_limit

_POSES_FILE = "poses_bounds.npy"


def _read(path: Path) -> Dataset:
    rows = _read_rows(path)
    images = _images(path, len(rows))
    views = []
    for index, row in enumerate(rows):
        image = images[index] if images else None
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        pose = np.column_stack([right, -down, back, position])
        camera = checked_camera(
            f"{path}, row {index + 1}", (width, height), (focal, focal), (width / 2, height / 2), pose
        )
        if image:
            camera = fit_to_image(camera, image, image_size(image))
        near, far = row[15:].tolist()
        depth_range = (near, far) if 0 < near < far < MAX_MAGNITUDE else None
        views.append(View(image.name if image else f"{index:05}", "train", camera, image, depth_range=depth_range))
    return Dataset(path, "llff", tuple(views))


def _read_rows(path: Path) -> np.ndarray:
    try:
        rows = np.load(path, mmap_mode="r", allow_pickle=False)
        if rows.ndim != 2 or rows.shape[1] != 17 or rows.dtype.kind != "f":
            raise ValueError(f"it holds {rows.dtype} of shape {rows.shape}")
    except Exception as error:  # NumPy's header parser raises many kinds.
        raise ViewsmithError(f"{path} is not LLFF's table of 17 numbers a view ({error}).", EXPORT_AGAIN) from error
    check_limit(path, len(rows), MAX_VIEWS, "views")
    return np.array(rows, np.float64)


def _images(path: Path, count: int) -> list[Path]:
    """Only their order ties images to poses, so a folder serves only if the counts agree."""
    finder = Finder()
    folders = filter(None, [finder.beside(path.parent, "images"), *finder.smaller_folders(path.parent, "images")])
    choices = [[folder / name for name in photographs(folder) if "/" not in name] for folder in folders]
    choices = [images for images in choices if images]
    for images in choices:
        if len(images) == count:
            return images
    if choices:
        raise ViewsmithError(
            f"{path} has {count} poses and {choices[0][0].parent} has {len(choices[0])} images, "
            "so nothing tells which belong together.",
            "Remove the photographs that did not register, or use the COLMAP model.",
        )
    return []


FORMAT = DatasetFormat(
    title=f"LLFF's {_POSES_FILE}",
    find=lambda folder: Finder().beside(folder, _POSES_FILE),
    takes=lambda file: file.suffix.lower() == ".npy",
    read=_read,
)
