"""Recognising a dataset from a folder or a file, and the rules that hold for every format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from viewsmith.datasets.finding import Finder, is_photograph, listed
from viewsmith.datasets.formats.colmap import find_model, read_colmap
from viewsmith.datasets.formats.colmap_files import MODEL_FILES
from viewsmith.datasets.formats.llff import POSES_FILE, read_llff
from viewsmith.datasets.formats.transforms_reader import read_transforms_dataset
from viewsmith.datasets.model import Dataset, View
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.transforms import SPLITS, split_file

HOLD_OUT_EVERY = 8
_FORMATS = "Choose a folder with transforms JSON files, a COLMAP model or LLFF's poses_bounds.npy."


def load_dataset(path: Path) -> Dataset:
    """Cameras, points and the places of the images. Only the images' headers are read."""
    path = Path(path).absolute()
    if not path.exists():
        raise ViewsmithError(f"{path} does not exist.", _FORMATS)
    dataset = _read_folder(path) if path.is_dir() else _read_file(path)
    if not dataset.views:
        raise ViewsmithError(f"{dataset.path} lists no views.", "Export the dataset again, with its cameras.")
    warnings = list(dataset.warnings)
    views = _hold_out(_without_repeats(dataset, warnings))
    missing = [view.name for view in views if view.image is None]
    if missing:
        warnings.append(f"{len(missing):,} of {len(views):,} views have no image and are skipped: {listed(missing)}.")
    return replace(dataset, path=path, views=tuple(views), warnings=tuple(warnings))


def _read_file(path: Path) -> Dataset:
    suffix = path.suffix.lower()
    if suffix == ".json":
        splits = _split_files(path.parent)
        if path in splits.values():
            return read_transforms_dataset(splits)
        _refuse_unfinished(path.parent)
        return read_transforms_dataset({"train": path})
    if suffix == ".npy":
        return read_llff(path)
    if suffix in (".bin", ".txt") and path.stem in MODEL_FILES:
        return read_colmap(path.parent, suffix)
    if suffix == ".zip":
        raise ViewsmithError(f"{path} is an archive.", "Unpack it, and choose the folder.")
    raise ViewsmithError(f"{path} is not a dataset: it holds no cameras.", _FORMATS)


def _read_folder(folder: Path) -> Dataset:
    if splits := _split_files(folder):
        return read_transforms_dataset(splits)
    _refuse_unfinished(folder)
    finder = Finder()
    if file := finder.beside(folder, "transforms.json"):
        return _read_file(file)
    llff = finder.beside(folder, POSES_FILE)
    if model := find_model(folder):
        dataset = read_colmap(*model)
        # COLMAP knows more, but LLFF's downscaled images have new names.
        if llff and not dataset.usable("train") and (other := read_llff(llff)).usable("train"):
            return other
        return dataset
    if llff:
        return read_llff(llff)
    if _is_capture(folder / "dataset"):  # A project folder.
        return _read_folder(folder / "dataset")
    files = sorted(file for file in folder.glob("*transforms*.json") if not file.name.startswith("."))
    if len(files) == 1:
        return _read_file(files[0])
    if files:
        raise ViewsmithError(f"{folder} holds {listed(file.name for file in files)}.", "Choose one of these files.")
    if any(is_photograph(file.name) for file in [*folder.iterdir(), *folder.glob("images/*")]):
        raise ViewsmithError(f"{folder} holds photographs but no cameras.", "Solve them with `viewsmith poses`.")
    raise ViewsmithError(f"{folder} is not a dataset: it holds no cameras.", _FORMATS)


def _split_files(folder: Path) -> dict[str, Path]:
    finder = Finder()
    files = {split: file for split in SPLITS if (file := finder.beside(folder, split_file(folder, split).name))}
    return files if "train" in files else {}


def _is_capture(folder: Path) -> bool:
    return (folder / ".viewsmith-dataset").exists()


def _refuse_unfinished(folder: Path) -> None:
    if _is_capture(folder) and not _split_files(folder):
        raise ViewsmithError(
            f"{folder} is an incomplete capture: it was stopped, or some of its shards have not finished.",
            "Run the same capture again; it keeps the views that are done.",
        )


def _without_repeats(dataset: Dataset, warnings: list[str]) -> list[View]:
    """An image counts once. Datasets often repeat a split's frames only to give a loader all three files."""
    kept: dict[Path | str, View] = {}
    leaked = []
    for view in sorted(dataset.views, key=lambda view: ("train", "test", "val").index(view.split)):
        first = kept.setdefault(view.image or view.name, view)
        if first is view:
            continue
        if view.image and not np.allclose(first.camera.world_from_camera, view.camera.world_from_camera, 1e-9, 1e-5):
            raise ViewsmithError(
                f"{dataset.path} gives the image {view.image} two poses, as {first.name} and {view.name}.",
                "Remove one of the two frames.",
            )
        if first.split == "train" != view.split:
            leaked.append(view.name)
    if leaked:
        warnings.append(f"Listed for training too, and so not used for scores: {listed(dict.fromkeys(leaked))}.")
    return [view for view in dataset.views if kept[view.image or view.name] is view]


def _hold_out(views: list[View]) -> list[View]:
    """Without a test split, every 8th view by name becomes one, starting with the first as published results do."""
    present = [view for view in views if view.image] or views
    training = sorted((view for view in present if view.split == "train"), key=lambda view: view.name)
    if len(training) < 2 or any(view.split == "test" for view in present):
        return views
    held_out = set(training[::HOLD_OUT_EVERY])
    return [replace(view, split="test") if view in held_out else view for view in views]
