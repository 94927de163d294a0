"""The PLY file of 3D Gaussian Splatting, as the reference trainer and its successors write it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.ply import Vertices, pieces_of, read_vertices, write_vertices

PLY_COMMENT = "Exported by Viewsmith"
DILATION = 0.3  # Square pixels that rasterisers add to every splat's variance
BASE_FUNCTION = 0.28209479177387814  # The harmonic of degree 0

_DILATION_SCALE = "viewsmith_focus_1"
_POSITION = ["x", "y", "z"]
_NORMAL = ["nx", "ny", "nz"]
_BASE = ["f_dc_0", "f_dc_1", "f_dc_2"]
_RGB = ["red", "green", "blue"]
_SCALE = ["scale_0", "scale_1", "scale_2"]
_ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
_FLATNESS = 10.0  # The discs of 2D Gaussian Splatting get a third log scale this far below their others.


class DilationScale(NamedTuple):
    """The sampling rates at which the splats need just `DILATION`, which give its width in the world."""

    x: float  # The subject's centre
    y: float
    z: float
    radius: float
    least_sampling_rate: float  # Pixels to a radius, at the subject
    most_sampling_rate: float


@dataclass(frozen=True, eq=False)
class Splats:
    positions: NDArray[np.float64]  # [splats, 3]
    log_scales: NDArray[np.float32]  # [splats, 3]
    quaternions: NDArray[np.float32]  # [splats, 4], wxyz, of any length
    opacity_logits: NDArray[np.float32]  # [splats]
    harmonics: NDArray[np.float32]  # [splats, 1, 4, 9 or 16, 3]; they sum to the display colour less 0.5
    dilation_scale: DilationScale | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Splats":
        return replace(self, **{name: array[chosen] for name, array in self.arrays.items()})

    def with_baked_dilation(self) -> "Splats":
        """For renderers that add no dilation, or that draw the splats much larger."""
        if (scale := self.dilation_scale) is None:
            return self
        log_variance = np.float32(np.log(DILATION * (scale.radius / scale.most_sampling_rate) ** 2))
        log_scales = np.divide(np.logaddexp(2 * self.log_scales, log_variance), 2)
        return replace(self, log_scales=log_scales, dilation_scale=None)

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if name != "dilation_scale"}

    @property
    def opacities(self) -> NDArray[np.float32]:
        return np.add(0.5, 0.5 * np.tanh(self.opacity_logits / 2))

    @property
    def base_colours(self) -> NDArray[np.float32]:
        return 0.5 + BASE_FUNCTION * self.harmonics[:, 0]

    @property
    def unit_quaternions(self) -> NDArray[np.float32]:
        lengths = np.linalg.norm(self.quaternions, axis=1, keepdims=True)
        return np.where(lengths > 1e-15, self.quaternions / lengths.clip(min=1e-15), np.array([1, 0, 0, 0], np.float32))

    @property
    def tolerance(self) -> float:
        """How far a position may be rounded without showing: a tenth of a typical splat's longest axis."""
        return 0.1 * float(np.exp(np.median(self.log_scales.max(axis=1)))) if len(self) else np.inf


def write_splats(path: Path, splats: Splats) -> None:
    rest = 3 * splats.harmonics.shape[1] - 3
    names = [*_NORMAL, *_BASE, *_rest_names(rest), "opacity", *_SCALE, *_ROTATION]
    # Single precision would lose the detail of a small scene far from the origin.
    rounding = np.abs(splats.positions - splats.positions.astype(np.float32))
    kind = "f8" if len(splats) and np.median(rounding.max(axis=1)) > splats.tolerance / 4 else "f4"
    parts: dict[str, NDArray[Any]] = {
        "position": splats.positions,
        "normal": np.broadcast_to(np.float32(0), (len(splats), 3)),
        "base": splats.harmonics[:, 0],
        "rest": splats.harmonics[:, 1:].transpose(0, 2, 1),
        "opacity": splats.opacity_logits,
        "scale": splats.log_scales,
        "rotation": splats.unit_quaternions,
    }
    rows = np.empty(
        len(splats), [(name, kind if name == "position" else "f4", part.shape[1:]) for name, part in parts.items()]
    )
    for piece in pieces_of(len(splats)):
        for name, part in parts.items():
            rows[name][piece] = part[piece]
    fields = [(name, kind) for name in _POSITION] + [(name, "f4") for name in names]
    dilation_scale = (
        [] if splats.dilation_scale is None else [" ".join([_DILATION_SCALE, *map(str, splats.dilation_scale)])]
    )
    write_vertices(path, rows.view(fields), [PLY_COMMENT, *dilation_scale])


def read_splats(path: Path) -> Splats:
    """Splats with a number that is not finite are left out, as no renderer could draw them."""
    vertices = read_vertices(path)
    _check_properties(path, vertices.names)
    log_scales = vertices.columns([name for name in _SCALE if name in vertices.names], np.float32)
    if log_scales.shape[1] == 2:
        log_scales = np.column_stack([log_scales, log_scales.min(axis=1) - _FLATNESS])
    splats = Splats(
        vertices.columns(_POSITION, np.float64),
        log_scales.clip(min=-50),  # Some trainers write the logarithm of 0, and the logit of 1.
        vertices.columns(_ROTATION, np.float32),
        vertices.columns(["opacity"], np.float32)[:, 0].clip(-50, 50),
        _read_harmonics(path, vertices),
        _read_focus(vertices),
    )
    finite = [np.isfinite(array).all(axis=tuple(range(1, array.ndim))) for array in splats.arrays.values()]
    return splats if np.all(finite) else splats[np.logical_and.reduce(finite)]


def _read_focus(vertices: Vertices) -> DilationScale | None:
    for comment in vertices.comments:
        if comment.startswith(f"{_DILATION_SCALE} "):
            with suppress(ValueError, TypeError):
                dilation_scale = DilationScale(*map(float, comment.split()[1:]))
                if np.isfinite(dilation_scale).all() and min(dilation_scale[3:]) > 0:
                    return dilation_scale
    return None


def _rest_names(count: int) -> list[str]:
    return [f"f_rest_{index}" for index in range(count)]


def _check_properties(path: Path, names: tuple[str, ...]) -> None:
    if "packed_position" in names:
        raise ViewsmithError(f"{path} is a compressed PLY.", "Export it again as a plain, uncompressed splat PLY.")
    colour = _RGB if "f_dc_0" not in names and "red" in names else _BASE
    if missing := [name for name in (*_POSITION, *colour, "opacity", *_SCALE[:2], *_ROTATION) if name not in names]:
        raise ViewsmithError(
            f"{path} is not a splat file: it lacks {', '.join(missing)}.",
            "Choose the PLY that a splat trainer wrote, not a mesh or a plain point cloud.",
        )


def _read_harmonics(path: Path, vertices: Vertices) -> NDArray[np.float32]:
    found = {name for name in vertices.names if name.startswith("f_rest_")}
    if len(found) not in (0, 9, 24, 45) or found != set(_rest_names(len(found))):
        raise ViewsmithError(
            f"{path} has {len(found)} f_rest properties, where harmonics up to degree 3 take 0, 9, 24 or 45 in a row.",
            "Export it again with harmonics of degree 3 or less.",
        )
    by_function = (
        np.reshape(_rest_names(len(found)), (3, len(found) // 3)).T.ravel().tolist()
    )  # The file has them by channel.
    has_base = "f_dc_0" in vertices.names
    harmonics = vertices.columns([*(_BASE if has_base else _RGB), *by_function], np.float32)
    if not has_base:
        white = 255 if vertices.rows.dtype["red"].kind in "iu" else 1
        harmonics[:, :3] = (harmonics[:, :3] / white - 0.5) / BASE_FUNCTION
    return harmonics.reshape(len(harmonics), 1 + len(found) // 3, 3)
