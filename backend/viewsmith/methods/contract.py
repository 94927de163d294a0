"""What the training loop, rendering and run folders need from a method.

Methods work in field space (see `space`): the callers convert cameras, points and depths.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from torch import Tensor

from viewsmith.datasets.model import Photo, Points
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.files.run_record import ColourSpace
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods.field_space import FieldSpace

Tensors = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Training views in field space, where the subject fills the cube from -1 to 1."""

    photos: list[Photo]
    points: Points | None
    bounded: bool  # Whether all that the photos show lies in that cube, with transparency around it.
    photographed: bool = False  # Not rendered, so exposure may vary from one photo to the next.
    options: dict[str, str] = field(default_factory=dict)  # From `--option`; only names in `Method.OPTIONS`.
    colour_space: ColourSpace = "display"

    @cached_property
    def cameras(self) -> list[Camera]:
        """By view: where training looks from."""
        return [photo.camera for photo in self.photos]

    @property
    def is_opaque(self) -> bool:
        """Whether no photo has transparency, judged by a sparse grid of pixels."""
        return all(photo.rgba[::8, ::8, 3].all() for photo in self.photos)


@dataclass(frozen=True)
class Budget:
    """What training may use. Exactly one of `seconds` and `steps` is set."""

    seconds: float | None = None
    steps: int | None = None
    memory_share: float = 1.0  # Of the usual batch or number of splats; it is lowered after memory has run out.


@dataclass(frozen=True, eq=False)
class RenderOutput:
    rgba: Tensor  # [height, width, 4], float32, premultiplied
    depth: Tensor  # [height, width], z-depth, the mean weighted by opacity; 0 where nothing is seen
    colour_space: ColourSpace = "display"


class Field(Protocol):
    def render(self, camera: Camera) -> RenderOutput: ...

    def cropped(self, box: Box) -> "Field":
        """For rendering only: this field with nothing outside `box`."""

    def tensors(self) -> Tensors:
        """All that `Method.load_field` needs."""


class Trainer(Protocol):
    @property
    def field(self) -> Field:
        """The model as it stands."""

    def step(self, progress: float) -> Tensor:
        """One update, `progress` (0 to 1) of the way through the schedule. Returns the batch's mean squared error."""

    def tensors(self) -> Tensors:
        """What an exact resume needs beyond the field's tensors: optimiser, counters, random state."""


class Method(Protocol):
    """The module `method` of a package of `viewsmith.methods`. Its `MethodSpec` says what else it is."""

    OPTIONS: dict[str, str]  # What each `--option NAME=VALUE` means.

    def warm_up(self, device: ComputeDevice) -> None:
        """Compile and load what training runs, so that none of that is on its clock."""

    def start(self, data: TrainingSet, budget: Budget, device: ComputeDevice, seed: int) -> Trainer: ...

    def resume(
        self, data: TrainingSet, budget: Budget, device: ComputeDevice, field: Tensors, trainer: Tensors
    ) -> Trainer: ...

    def load_field(self, tensors: Tensors, device: ComputeDevice) -> Field:
        """Raises `ValueError` or `KeyError` if the tensors, which may come from a stranger, are not a field."""


class GrowingMethod(Method, Protocol):
    """One that `can_add_views`."""

    def extend(
        self, data: TrainingSet, budget: Budget, device: ComputeDevice, field: Tensors, stored: Tensors, *, afresh: bool
    ) -> Trainer:
        """Resume a run that has seen only the first of the photos. `afresh` gives it a whole new schedule."""


class FileMethod(Method, Protocol):
    """One with `load_suffixes`."""

    def load_file(self, path: Path, device: ComputeDevice) -> tuple[Field, FieldSpace]: ...
