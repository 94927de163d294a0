"""Opening and saving COLMAP models with pycolmap, which trusts its input.

Given a cut binary file it hangs or invents values. In text it cuts names at a space, and drops images whose
empty second line an editor has removed. So binary files are measured first, and text is read from a tidied copy.
"""

import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from viewsmith.datasets.checks import EXPORT_AGAIN
from viewsmith.datasets.limits import MAX_VIEWS
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.images.extras import import_extra
from viewsmith.images.limits import check_limit

MODEL_FILES = ("cameras", "images", "points3D", "rigs", "frames")
TEST_LIST = "test.txt"  # The names of held-out images, where the reference splat trainer looks for them.

_U32, _U64 = struct.Struct("<I").unpack_from, struct.Struct("<Q").unpack_from
_POSE_BYTES = 7 * 8


def import_pycolmap() -> Any:
    return import_extra("pycolmap", "A COLMAP model")


def open_model(folder: Path, suffix: str) -> Any:
    """A `pycolmap.Reconstruction`."""
    model = import_pycolmap().Reconstruction()
    try:
        if suffix == ".bin":
            _check_lengths(folder)
            model.read_binary(folder)
        else:
            _read_text(model, folder)
        for image in model.images.values():
            image.name = unquote(image.name) if suffix == ".txt" else image.name  # Also proves it is UTF-8.
    except (ValueError, LookupError, RuntimeError) as error:
        raise ViewsmithError(
            f"The COLMAP model in {folder} is damaged, or its files are mismatched ({str(error).strip():.200}).",
            EXPORT_AGAIN,
        ) from error
    check_limit(folder, model.num_images(), MAX_VIEWS, "images")
    return model


def save_model(model: Any, folder: Path, test_list: str = "") -> None:
    """Into `sparse/0`, which is no model until `images.bin` arrives, last."""
    home = folder / "sparse" / "0"
    home.mkdir(parents=True, exist_ok=True)
    (home / "images.bin").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder, ignore_cleanup_errors=True) as scratch:
        model.write_binary(scratch)
        if test_list:
            Path(scratch, TEST_LIST).write_text(test_list, "utf-8")
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == "images.bin"):
            file.replace(home / file.name)


def _read_text(model: Any, folder: Path) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name in MODEL_FILES:
            source, copy = folder / f"{name}.txt", Path(scratch, f"{name}.txt")
            if source.is_file():
                lines = source.read_text("utf-8-sig").replace("\t", " ").splitlines()
                copy.write_text("\n".join(_paired(lines) if name == "images" else lines) + "\n", "utf-8")
            elif name == "points3D":
                copy.touch()
        model.read_text(scratch)


def _paired(lines: list[str]) -> list[str]:
    """Two lines for each image: its pose with its name in one word, and its observations."""
    paired: list[str] = []
    for line in map(str.strip, lines):
        if not line or line.startswith("#"):
            continue
        # Observations are triples that end in a point's id.
        if paired and line.rpartition(" ")[2].lstrip("-").isdigit() and len(line.split()) % 3 == 0:
            paired[-1] = line
        else:
            *pose, name = line.split(maxsplit=9)
            paired += [" ".join([*pose, quote(name)]), ""]
    return paired


def _check_lengths(folder: Path) -> None:
    for name, end_of_record in _RECORD_ENDS.items():
        path = folder / f"{name}.bin"
        if not path.is_file():
            continue
        content = path.read_bytes()
        try:
            end = 8
            for _ in range(_U64(content)[0]):
                end = end_of_record(content, end)
        except (struct.error, ValueError, TypeError, OverflowError):
            end = -1
        if end != len(content):
            raise ViewsmithError(f"{path} is cut short or damaged.", "Copy or export the model again.")


def _camera_end(content: bytes, start: int) -> int:
    pycolmap = import_pycolmap()
    model = pycolmap.CameraModelId(_U32(content, start + 4)[0])
    return start + 24 + 8 * len(pycolmap.Camera.create_from_model_id(1, model, 1.0, 1, 1).params)


def _image_end(content: bytes, start: int) -> int:
    after_name = content.index(0, start + 8 + _POSE_BYTES) + 1
    return after_name + 8 + 24 * _U64(content, after_name)[0]


def _point_end(content: bytes, start: int) -> int:
    return start + 51 + 8 * _U64(content, start + 43)[0]


def _rig_end(content: bytes, start: int) -> int:
    sensors = _U32(content, start + 4)[0]
    end = start + 8 + 8 * min(sensors, 1)
    for _ in range(sensors - 1):
        end += 9 + _POSE_BYTES * struct.unpack_from("?", content, end + 8)[0]
    return end


def _frame_end(content: bytes, start: int) -> int:
    return start + 12 + _POSE_BYTES + 16 * _U32(content, start + 8 + _POSE_BYTES)[0]


_RECORD_ENDS: dict[str, Callable[[bytes, int], int]] = dict(
    zip(MODEL_FILES, (_camera_end, _image_end, _point_end, _rig_end, _frame_end), strict=True)
)
