"""What can be rendered: the field of a run or of a splat file, in its place in the world."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.files.run_record import read_record
from viewsmith.exchange.options.settings import METHODS
from viewsmith.methods import load_method
from viewsmith.methods.common.space import FieldSpace
from viewsmith.methods.contract import Field, RenderOutput
from viewsmith.runs.checkpoint import read_tensors, reading_checkpoint

_METHOD_OF_SUFFIX = {suffix: name for name, spec in METHODS.items() for suffix in spec.load_suffixes}
_SPLAT_FILE_SIZE = (800, 800)  # That of NeRF-Synthetic, whose camera files are the usual ones without a size.


@dataclass(frozen=True, eq=False)
class Model:
    """A field in its place in the world."""

    field: Field
    space: FieldSpace

    def render(self, camera: Camera) -> RenderOutput:
        frame = self.field.render(self.space.camera(camera))
        return RenderOutput(frame.rgba, frame.depth * self.space.radius)

    def cropped(self, box: Box) -> "Model":
        return replace(self, field=self.field.cropped(self.space.box(box)))


@dataclass(frozen=True)
class ModelSource:
    """Something to render: a run's folder, or a splat file."""

    path: Path
    method: str
    size: tuple[int, int]  # For cameras that state none.
    model_id: str

    @classmethod
    def at(cls, path: Path) -> "ModelSource":
        if (method := _METHOD_OF_SUFFIX.get(path.suffix.lower())) and not path.is_dir():
            with path.open("rb") as file:
                return cls(path, method, _SPLAT_FILE_SIZE, hashlib.file_digest(file, "sha256").hexdigest())
        if path.is_file():
            remedy = f"Name a run's folder, or a splat file ending in {' or '.join(_METHOD_OF_SUFFIX)}."
            raise ViewsmithError(f"{path} cannot be rendered.", remedy)
        record = read_record(path)
        return cls(path, record.method, record.size, record.model_id)

    def load(self, device: torch.device) -> Model:
        return load_run(self.path, device) if self.path.is_dir() else _load_file(self.path, device)


def load_run(run: Path, device: torch.device) -> Model:
    record = read_record(run)
    method = load_method(record.method)
    with reading_checkpoint(run):
        return Model(method.load_field(read_tensors(run, "field"), device), FieldSpace(record.centre, record.radius))


def _load_file(path: Path, device: torch.device) -> Model:
    from viewsmith.methods.splats.files import load_splat_file

    return Model(*load_splat_file(path, device))
