"""Run folders: one checkpoint, written atomically, and a lock while it is being trained."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock, Timeout

from viewsmith.datasets.model import Photo
from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.box import Box
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.run_record import CHECKPOINT_FILE, RunRecord, damaged, read_record
from viewsmith.methods import load_method
from viewsmith.methods.contract import Field, Frame, Tensors, Trainer
from viewsmith.methods.space import FieldSpace

_SPLAT_FILE_SIZE = (800, 800)  # That of NeRF-Synthetic, whose camera files are the usual ones without a size.


@dataclass(frozen=True, eq=False)
class Model:
    """A field in its place in the world."""

    field: Field
    space: FieldSpace

    def render(self, camera: Camera) -> Frame:
        frame = self.field.render(self.space.camera(camera))
        return Frame(frame.rgba, frame.depth * self.space.radius)

    def cropped(self, box: Box) -> "Model":
        return replace(self, field=self.field.cropped(self.space.box(box)))


@dataclass(frozen=True)
class Source:
    """Something to render: a run's folder, or a splat file."""

    path: Path
    method: str
    size: tuple[int, int]  # For cameras that state none.
    model_id: str

    @classmethod
    def at(cls, path: Path) -> "Source":
        if path.suffix.lower() == ".ply" and not path.is_dir():
            with path.open("rb") as file:
                return cls(path, "splats", _SPLAT_FILE_SIZE, hashlib.file_digest(file, "sha256").hexdigest())
        if path.is_file():
            raise ViewsmithError(f"{path} cannot be rendered.", "Name a run's folder, or a splat file ending in .ply.")
        record = read_record(path)
        return cls(path, record.method, record.size, record.model_id)

    def load(self, device: torch.device) -> Model:
        if self.path.is_dir():
            return load_run(self.path, device)
        from viewsmith.methods.splats.files import load_splat_file

        return Model(*load_splat_file(self.path, device))


def load_run(run: Path, device: torch.device) -> Model:
    record = read_record(run)
    method = load_method(record.method)
    with reading_checkpoint(run):
        return Model(method.load_field(read_tensors(run, "field"), device), FieldSpace(record.centre, record.radius))


@contextmanager
def reading_checkpoint(run: Path) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise damaged(run, error) from error


def read_tensors(run: Path, part: str) -> Tensors:
    """The "field" or "trainer" part of a checkpoint, on the CPU."""
    prefix = f"{part}."
    with safetensors.safe_open(run / CHECKPOINT_FILE, "pt") as file:
        # Copies, because Windows cannot replace a file that is still mapped.
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        tensors = {name.removeprefix(prefix): file.get_tensor(name).clone() for name in names}
    if part == "field" and not are_finite(tensors):
        raise ValueError("its numbers are not finite")
    return tensors


def are_finite(tensors: Tensors) -> bool:
    return all(tensor.sum().isfinite() for tensor in tensors.values())


def digest_of(photos: Iterable[Photo]) -> str:
    """Of every camera and a few rows of every image."""
    digest = 0
    for photo in photos:
        digest = zlib.crc32(photo.camera.pixel_from_world.astype("float32").tobytes(), digest)
        digest = zlib.crc32(photo.rgba[:: max(1, len(photo.rgba) // 32)].tobytes(), digest)
    return f"{digest:08x}"


def other_views(dataset: Path, run: Path) -> ViewsmithError:
    return ViewsmithError(
        f"The training views in {dataset} are not those that {run} was trained on.",
        "Use the dataset as it was then, or train a new run.",
    )


def save_checkpoint(run: Path, record: RunRecord, trainer: Trainer) -> None:
    parts = {"field": trainer.field.tensors(), "trainer": trainer.tensors()}
    tensors = {
        f"{part}.{name}": tensor.detach().cpu().contiguous()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    with replacing(run / CHECKPOINT_FILE, durable=True) as partial:
        # Not `save_file`: Python's own write reports a full disk as such, and honours the user's umask.
        partial.write_bytes(safetensors.torch.save(tensors, record.metadata()))


@contextmanager
def holding_run(run: Path) -> Iterator[None]:
    """Be the only job that trains in this folder. The system frees the lock if the process dies."""
    claim_folder(run, "run")
    try:
        lock = FileLock(run / ".lock").acquire(blocking=False)
    except Timeout:
        raise ViewsmithError(f"Another job is training in {run}.", "Wait for it, or choose another folder.") from None
    with lock:
        for abandoned in run.glob(f".{CHECKPOINT_FILE}.*.partial"):
            abandoned.unlink()
        yield
