"""Which transforms JSON files make up a dataset: one for each split, or one for all."""

from pathlib import Path

from viewsmith.datasets.finding import Finder, listed
from viewsmith.datasets.formats.contract import DatasetFormat
from viewsmith.datasets.formats.transforms_reader import read_transforms_dataset
from viewsmith.datasets.formats.transforms_writers import WRITERS
from viewsmith.datasets.model import Dataset
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.transforms import SPLITS, split_file


def find_by_likely_name(folder: Path) -> Path | None:
    """A last resort, such as `base_transforms.json`."""
    files = sorted(file for file in folder.glob("*transforms*.json") if not file.name.startswith("."))
    if len(files) > 1:
        raise ViewsmithError(f"{folder} holds {listed(file.name for file in files)}.", "Choose one of these files.")
    return files[0] if files else None


def _find(folder: Path) -> Path | None:
    _refuse_unfinished(folder)
    return _split_files(folder).get("train") or Finder().beside(folder, "transforms.json")


def _read(file: Path) -> Dataset:
    _refuse_unfinished(file.parent)
    splits = _split_files(file.parent)
    return read_transforms_dataset(splits if file in splits.values() else {"train": file})


def _split_files(folder: Path) -> dict[str, Path]:
    finder = Finder()
    files = {split: file for split in SPLITS if (file := finder.beside(folder, split_file(folder, split).name))}
    return files if "train" in files else {}


def is_capture(folder: Path) -> bool:
    return (folder / ".viewsmith-dataset").exists()


def _refuse_unfinished(folder: Path) -> None:
    if is_capture(folder) and not _split_files(folder):
        raise ViewsmithError(
            f"{folder} is an incomplete capture: it was stopped, or some of its shards have not finished.",
            "Run the same capture again; it keeps the views that are done.",
        )


FORMAT = DatasetFormat(
    title="transforms JSON files",
    find=_find,
    takes=lambda file: file.suffix.lower() == ".json",
    read=_read,
    writers=WRITERS,
)
