"""Run folders: one checkpoint, written atomically, and a lock while it is being trained."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock, Timeout

from viewsmith.datasets.images import for_each_view, load_photo
from viewsmith.datasets.model import Photo, View
from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.box import Box
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import ignore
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
    return list(_running_digests(map(_sample_of, photos)))[-1]


def views_trained_on(digest: str, photos: Iterable[Photo]) -> int:
    """How many of the first photos have this `digest_of`; 0 if none do."""
    return _length_with(digest, map(_sample_of, photos))


def digest_of_files(views: Sequence[View]) -> str:
    """Of every camera and every byte of its image, with nothing decoded. Take it before the images are loaded."""
    return list(_running_digests(_checksums(views)))[-1]


def was_trained_on(record: RunRecord, views: Sequence[View]) -> bool:
    """Whether the run's training views are the first of these. Files that were saved again are judged by pixels."""
    if record.files_digest and _length_with(record.files_digest, _checksums(views)):
        return True
    photos = for_each_view(
        lambda view: load_photo(replace(view, masks=(), depth=None), record.downscale), views, "", ignore
    )
    return views_trained_on(record.dataset_digest, photos) > 0


def _sample_of(photo: Photo) -> bytes:
    return _numbers_of(photo.camera) + photo.rgba[:: max(1, len(photo.rgba) // 32)].tobytes()


def _numbers_of(camera: Camera) -> bytes:
    return camera.pixel_from_world.astype("float32").tobytes()


def _checksums(views: Sequence[View]) -> Iterator[bytes]:
    def checksum(view: View) -> bytes:
        files = [zlib.crc32(file.read_bytes()) for file in (view.image, view.alpha) if file]
        facts = view.camera.width, view.camera.height, view.lens, view.transparent_greys, files
        return _numbers_of(view.camera) + repr(facts).encode()

    return for_each_view(checksum, views, "", ignore)


def _running_digests(parts: Iterable[bytes]) -> Iterator[str]:
    """Of no part, of the first, of the first two, and so on."""
    return (f"{digest:08x}" for digest in accumulate(parts, lambda digest, part: zlib.crc32(part, digest), initial=0))


def _length_with(digest: str, parts: Iterable[bytes]) -> int:
    return next((length for length, found in enumerate(_running_digests(parts)) if found == digest), 0)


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
