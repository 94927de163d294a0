"""A box that limits what is rendered or exported."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.atomic import write_json
from viewsmith.exchange.errors import ViewsmithError


@dataclass(frozen=True, eq=False)
class Box:
    """The cube from -1 to 1, like Blender's own, placed by any invertible matrix."""

    world_from_box: NDArray[np.float64]  # [4, 4]

    @property
    def box_from_world(self) -> NDArray[np.float64]:
        return np.linalg.inv(self.world_from_box)

    def contains(self, points: NDArray[np.floating]) -> NDArray[np.bool_]:
        inside = (points - self.world_from_box[:3, 3]) @ self.box_from_world[:3, :3].T
        return np.asarray((np.abs(inside) <= 1).all(axis=-1))


def write_box(path: Path, box: Box) -> None:
    write_json(path, {"world_from_box": box.world_from_box.tolist()})


def read_box(path: Path) -> Box:
    try:
        matrix = np.array(json.loads(path.read_bytes())["world_from_box"], np.float64).reshape(4, 4)
        if not np.isfinite(np.linalg.inv(matrix)).all():
            raise ValueError("its numbers are not finite")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ViewsmithError(
            f"{path} does not describe a box ({error}).",
            'It needs "world_from_box": four rows of four numbers, with no side of zero length.',
        ) from error
    return Box(matrix)
