"""What can be rendered: the field of a run or of a splat file, in its place in the world."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.files.run_record import ColourSpace, read_record
from viewsmith.exchange.options.settings import METHODS
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods import load_method
from viewsmith.methods.contract import Field, FileMethod, RenderOutput
from viewsmith.methods.field_space import FieldSpace
from viewsmith.runs.checkpoint import read_tensors, reading_checkpoint
from viewsmith.runs.options import PLAIN, RenderOptions

_METHOD_OF_SUFFIX = {suffix: name for name, spec in METHODS.items() for suffix in spec.load_suffixes}
_SPLAT_FILE_SIZE = (800, 800)  # That of NeRF-Synthetic, whose camera files are the usual ones without a size.


@dataclass(eq=False)
class Model:
    """A field in its place in the world."""

    field: Field
    space: FieldSpace
    colour_space: ColourSpace = "display"
    _crop: tuple[Box, Field] | None = None  # The latest, since a sequence asks for one box throughout

    def render(self, camera: Camera, options: RenderOptions = PLAIN) -> RenderOutput:
        frame = self._field_in(options.box).render(self.space.camera(camera))
        return RenderOutput(frame.rgba, frame.depth * self.space.radius, self.colour_space)

    def _field_in(self, box: Box | None) -> Field:
        if box is None:
            return self.field
        if self._crop is None or self._crop[0] is not box:
            self._crop = box, self.field.cropped(self.space.box(box))
        return self._crop[1]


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

    def load(self, device: ComputeDevice) -> Model:
        if self.path.is_dir():
            return load_run(self.path, device)
        return Model(*cast(FileMethod, load_method(self.method)).load_file(self.path, device))


def load_run(run: Path, device: ComputeDevice) -> Model:
    record = read_record(run)
    method = load_method(record.method)
    with reading_checkpoint(run):
        field = method.load_field(read_tensors(run, "field"), device)
    return Model(field, FieldSpace(record.centre, record.radius), record.colour_space)
