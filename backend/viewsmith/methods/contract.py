"""What the training loop, rendering and run folders need from a method.

Methods work in field space (see `space`): the callers convert cameras, points and depths.
"""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from viewsmith.datasets.model import Photo, Points
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box

Tensors = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Training views in field space, where the subject fills the cube from -1 to 1."""

    photos: list[Photo]
    points: Points | None
    bounded: bool  # Whether all that the photos show lies in that cube, with transparency around it.
    photographed: bool = False  # Not rendered, so exposure may vary from one photo to the next.
    options: dict[str, str] = field(default_factory=dict)  # From `--option`; only names in `Method.OPTIONS`.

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
    rgba: Tensor  # [height, width, 4], float32, display-encoded, premultiplied
    depth: Tensor  # [height, width], z-depth, the mean weighted by opacity; 0 where nothing is seen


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
    """A module of `viewsmith.methods`."""

    OPTIONS: dict[str, str]  # What each `--option NAME=VALUE` means.

    def check_kernels(self, device: torch.device) -> None:
        """Compile every kernel on a small input; off the CPU, also raise unless the results match the CPU's."""

    def warm_up(self, device: torch.device) -> None:
        """Compile and load what training runs, so that none of that is on its clock."""

    def start(self, data: TrainingSet, budget: Budget, device: torch.device, seed: int) -> Trainer: ...

    def resume(
        self, data: TrainingSet, budget: Budget, device: torch.device, field: Tensors, trainer: Tensors
    ) -> Trainer: ...

    def load_field(self, tensors: Tensors, device: torch.device) -> Field:
        """Raises `ValueError` or `KeyError` if the tensors, which may come from a stranger, are not a field."""
