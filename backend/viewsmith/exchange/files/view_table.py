"""A view transform as a table, and its inverse.

A field holds display colours. Whatever Blender will tone-map needs the scene-linear colours that they came from.
Measuring the transform, and not naming it, takes in looks, exposure, curves and a studio's own configuration.
"""

import itertools
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.versions import require_version

Colours = NDArray[np.float32]  # [..., 3]

VERSION = 1
SIDE = 49
_INVERSE_SIDE = 33
_NEWTON_STEPS = 14


@dataclass(frozen=True)
class LogScale:
    """Spreads scene-linear values from 0 to `white` over codes from 0 to 1, evenly in stops above `toe`."""

    toe: float
    white: float

    @property
    def growth(self) -> float:
        return float(np.log1p(self.white / self.toe))

    def linear(self, code: Colours) -> Colours:
        return np.multiply(self.toe, np.expm1(self.growth * code))


@dataclass(frozen=True, eq=False)
class ViewTable:
    scale: LogScale
    display: Colours  # [SIDE, SIDE, SIDE, 3]: what the view shows for `scale.linear(lattice(SIDE))`

    @cached_property
    def code_from_display(self) -> Colours:
        """The inverse table, by damped Newton steps. A colour that the view cannot show gets the nearest."""
        target = lattice(_INVERSE_SIDE).reshape(-1, 3)
        greys = np.einsum("iiic->ic", self.display).mean(axis=1)
        code = np.interp(target, greys, np.linspace(0, 1, len(greys))).astype(np.float32)
        for step in range(_NEWTON_STEPS):
            shown, slope = _interpolate(self.display, code)
            downhill = np.einsum("nij,ni->nj", slope, target - shown)
            slope *= ~((code <= 0) & (downhill < 0) | (code >= 1) & (downhill > 0))[:, None]  # Held at a bound.
            damped = slope.swapaxes(1, 2) @ slope + np.eye(3, dtype=np.float32) * 0.3 * 0.5**step
            change = np.linalg.solve(damped, slope.swapaxes(1, 2) @ (target - shown)[..., None])[..., 0]
            code = np.clip(code + np.clip(change, -0.08, 0.08), 0, 1)
        return code.reshape(*[_INVERSE_SIDE] * 3, 3)

    def linear_from_display(self, colours: Colours) -> Colours:
        code, _ = _interpolate(self.code_from_display, np.clip(colours, 0, 1).reshape(-1, 3))
        return self.scale.linear(code).reshape(colours.shape)

    def save(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, version=VERSION, scale=[self.scale.toe, self.scale.white], display=self.display)

    @classmethod
    def load(cls, path: Path) -> "ViewTable":
        try:
            with np.load(path, allow_pickle=False) as stored:
                require_version(path, stored["version"].item(), VERSION)
                return cls(LogScale(*map(float, stored["scale"])), stored["display"].reshape(SIDE, SIDE, SIDE, 3))
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ViewsmithError(f"{path} is damaged.", "Delete it.") from error


def lattice(side: int) -> Colours:
    """[side, side, side, 3]: the unit cube's points, indexed by red, green and blue."""
    steps = np.linspace(0, 1, side, dtype=np.float32)
    return np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=-1)


def _interpolate(table: Colours, points: Colours) -> tuple[Colours, NDArray[np.float32]]:
    """Trilinear values [points, 3], and their slopes [points, value, axis]."""
    cells = len(table) - 1
    corner = np.minimum((points * cells).astype(np.intp), cells - 1)
    fraction = (points * cells - corner).astype(np.float32)
    strides = np.array([len(table) ** 2, len(table), 1])
    first = corner @ strides
    values, slopes = np.zeros((len(points), 3), np.float32), np.zeros((3, len(points), 3), np.float32)
    for far in itertools.product((0, 1), repeat=3):
        entry = table.reshape(-1, 3).take(first + strides @ far, axis=0)
        weights = [fraction[:, axis, None] if far[axis] else 1 - fraction[:, axis, None] for axis in range(3)]
        values += entry * (weights[0] * weights[1] * weights[2])
        for axis in range(3):
            slopes[axis] += entry * (weights[axis - 1] * weights[axis - 2] * (cells if far[axis] else -cells))
    return values, slopes.transpose(1, 2, 0)
