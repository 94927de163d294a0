"""The files that a rendered frame becomes. Every writer is handed the frame's floats."""

import hashlib
import io
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.names import COLOUR_FOLDER, DEPTH_FOLDER, frame_name, frames_in
from viewsmith.exchange.files.view_table import ViewTable
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.process.requests import NO_DEPTH
from viewsmith.images.convert import straight_rgba
from viewsmith.images.decoding import texts_of_whole_exr
from viewsmith.images.encoding import write_exr, write_float_tiff, write_png
from viewsmith.rendering.linear import far_where_unseen, linear_premultiplied

if TYPE_CHECKING:
    from viewsmith.methods.contract import RenderOutput

_STAMP = "Viewsmith"
_SECONDS = "Viewsmith seconds"
_CONVERSION = "Viewsmith conversion"
_PNG_START = b"\x89PNG"


class Label(NamedTuple):
    """What a frame's files say of their making."""

    stamp: str  # Of the model and the camera.
    seconds: float

    @property
    def texts(self) -> dict[str, str]:
        return {_STAMP: self.stamp, _SECONDS: f"{self.seconds:.4f}"}

    @classmethod
    def among(cls, texts: dict[str, str]) -> "Label | None":
        return cls(texts[_STAMP], float(texts[_SECONDS])) if _STAMP in texts else None


class Planes(NamedTuple):
    """A frame off its device, in the form that one writer wants."""

    rgba: np.ndarray
    depth: NDArray[np.float32] | None


@dataclass(frozen=True, eq=False)
class FrameWriter(ABC):
    """Frames are indexed from 0, and their files are numbered from 1."""

    folder: Path

    BYTES_A_PIXEL: ClassVar[int]  # About what one frame takes while it is written.

    @abstractmethod
    def colour_file(self, index: int) -> Path: ...

    @abstractmethod
    def depth_file(self, index: int) -> Path: ...

    @abstractmethod
    def prepare_folder(self) -> None: ...

    @abstractmethod
    def fetch(self, frame: "RenderOutput") -> Planes:
        """On the rendering thread, so it should do little."""

    @abstractmethod
    def write(self, index: int, planes: Planes, label: Label) -> None:
        """On other threads. The colour comes last, because its label vouches for the depth too."""

    @abstractmethod
    def read_label(self, index: int) -> Label | None:
        """None unless the frame's files are whole, and as this writer would write them."""

    def indices_on_disk(self) -> list[int]:
        first = self.colour_file(0)
        return [number - 1 for number in frames_in(first.parent, first.suffix)]

    def delete(self, index: int) -> None:
        self.depth_file(index).unlink(missing_ok=True)
        self.colour_file(index).unlink(missing_ok=True)


@dataclass(frozen=True, eq=False)
class PngWriter(FrameWriter):
    """Display colour in 8 bits with straight alpha, and depth as TIFF."""

    with_depth: bool = False

    BYTES_A_PIXEL = 32

    def colour_file(self, index: int) -> Path:
        return self.folder / frame_name(index + 1)

    def depth_file(self, index: int) -> Path:
        return self.folder / DEPTH_FOLDER / frame_name(index + 1, ".tif")

    def prepare_folder(self) -> None:
        claim_folder(self.folder, "sequence")
        if self.with_depth:
            self.depth_file(0).parent.mkdir(exist_ok=True)

    def fetch(self, frame: "RenderOutput") -> Planes:
        return Planes(straight_rgba(frame.rgba), frame.depth.cpu().numpy() if self.with_depth else None)

    def write(self, index: int, planes: Planes, label: Label) -> None:
        rgba, depth = planes
        if depth is None:
            self.depth_file(index).unlink(missing_ok=True)
        else:
            write_float_tiff(self.depth_file(index), np.where(rgba[..., 3] > 0, depth, np.float32(NO_DEPTH)))
        write_png(self.colour_file(index), rgba, label.texts)

    def read_label(self, index: int) -> Label | None:
        label = Label.among(_texts_of_whole_png(self.colour_file(index)))
        return label if not self.with_depth or _is_whole_tiff(self.depth_file(index)) else None


@dataclass(frozen=True, eq=False)
class ExrWriter(FrameWriter):
    """Scene-linear, premultiplied colour and depth, as Blender's compositor needs them."""

    view: ViewTable  # The view transform to undo.
    depth_scale: float = 1  # Scene units for each of the field's.

    BYTES_A_PIXEL = 56

    def colour_file(self, index: int) -> Path:
        return self.folder / COLOUR_FOLDER / frame_name(index + 1, ".exr")

    def depth_file(self, index: int) -> Path:
        return self.folder / DEPTH_FOLDER / frame_name(index + 1, ".exr")

    def prepare_folder(self) -> None:
        claim_folder(self.folder, "linear-sequence")
        for file in (self.colour_file(0), self.depth_file(0)):
            file.parent.mkdir(exist_ok=True)

    def fetch(self, frame: "RenderOutput") -> Planes:
        return Planes(frame.rgba.to("cpu", copy=True).numpy(), frame.depth.cpu().numpy())

    def write(self, index: int, planes: Planes, label: Label) -> None:
        assert planes.depth is not None
        texts = label.texts | {_CONVERSION: self._conversion}
        write_exr(self.depth_file(index), "Y", far_where_unseen(planes.depth * np.float32(self.depth_scale)), texts)
        colour = linear_premultiplied(self.view, planes.rgba)
        write_exr(self.colour_file(index), "RGBA", colour.astype(np.float16), texts)

    def read_label(self, index: int) -> Label | None:
        colour, depth = map(texts_of_whole_exr, (self.colour_file(index), self.depth_file(index)))
        return Label.among(colour) if colour == depth and colour.get(_CONVERSION) == self._conversion else None

    @cached_property
    def _conversion(self) -> str:
        numbers = np.array([self.view.scale.toe, self.view.scale.white, self.depth_scale], np.float64)
        return hashlib.sha256(numbers.tobytes() + self.view.display.tobytes()).hexdigest()[:32]


def _texts_of_whole_png(file: Path) -> dict:
    """Empty for a frame that a power cut or a copy has left unfinished."""
    content = file.read_bytes()
    try:
        with Image.open(io.BytesIO(content)) as image:
            if _STAMP in image.info:
                image.verify()
                return dict(image.info)
    except (OSError, SyntaxError, ValueError):
        if _PNG_START.startswith(content[: len(_PNG_START)].rstrip(b"\0")):
            return {}
    raise ViewsmithError(
        f"{file} was made or edited by another program, so it will not be replaced.",
        "Move it away, or choose another folder.",
    )


def _is_whole_tiff(file: Path) -> bool:
    """The tag that makes it a file of floats is the last thing in it."""
    try:
        with warnings.catch_warnings(action="error"), Image.open(file) as image:
            return image.mode == "F"
    except (OSError, Warning):
        return False
