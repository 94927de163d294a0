"""Telling a scene's subject from its backdrop: the ground, walls and sky dome that no artist would frame."""

from dataclasses import dataclass

import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError

from .surfaces import Array, Surfaces

_MAX_BACKDROPS = 16
_DWARFING = 1.5  # How many times larger than the whole subject a backdrop is, at least.
_FLATNESS = 0.2  # Thickness by length.
_MAX_VERTICES = 5_000_000  # Beyond this, boxes stand in for vertices.


@dataclass(frozen=True, eq=False)
class Subject:
    centre: Array
    radius: float  # Of the sphere about `centre` that holds all of it.
    backdrops: frozenset[int]  # Parts that views should stay on the subject's side of.
    stands_on_ground: bool


def find_subject(surfaces: Surfaces, camera: Camera | None, chosen: frozenset[str] = frozenset()) -> Subject:
    """`chosen` names the subject's objects. Without any, it is all but the backdrops, of which `camera` gives a hint."""
    if not surfaces.parts:
        raise ViewsmithError("Nothing in the scene renders.", "Add an object, or enable one for rendering.")
    everything = np.arange(len(surfaces.parts))
    if chosen:
        members = np.flatnonzero([part.owner in chosen for part in surfaces.parts])
        if not len(members):
            raise ViewsmithError(
                f"The subject ({', '.join(sorted(chosen))}) has nothing that renders.",
                "Select objects with geometry that are enabled for rendering.",
            )
        others = np.setdiff1d(everything, members)
        backdrops = others[_could_back(surfaces, others, members)]
    else:
        backdrops = _backdrops(surfaces, camera)
        members = np.setdiff1d(everything, backdrops)
    centre, radius = _bounding_sphere(surfaces, members)
    grounded = np.isfinite(surfaces.distance_along(centre, np.array([0, 0, -1.0]), backdrops))
    return Subject(centre, radius, frozenset(backdrops.tolist()), bool(grounded) or _has_base(surfaces, members))


def _backdrops(surfaces: Surfaces, camera: Camera | None) -> np.ndarray:
    """As many of the largest parts as could all back the rest. What the artist's camera shows whole is subject."""
    by_size = np.argsort(-np.linalg.norm(surfaces.high - surfaces.low, axis=1), kind="stable")
    for count in range(min(_MAX_BACKDROPS, len(by_size) - 1), 0, -1):
        largest, rest = by_size[:count], by_size[count:]
        framed = camera is not None and any(_shows_whole(camera, surfaces.corners[index]) for index in largest)
        if not framed and _could_back(surfaces, largest, rest).all():
            return largest
    return by_size[:0]


def _could_back(surfaces: Surfaces, candidates: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Which candidates dwarf the members, and either are flat or reach all around them."""
    low, high = surfaces.low[members].min(0), surfaces.high[members].max(0)
    size, middle = np.linalg.norm(high - low), (low + high) / 2
    own_low, own_high = surfaces.low[candidates], surfaces.high[candidates]
    corners = surfaces.corners[candidates]
    edges = np.linalg.norm(corners[:, [1, 2, 4]] - corners[:, :1], axis=2)  # Its own axes: a wall may stand askew.
    flat = edges.min(1) < _FLATNESS * np.median(edges, axis=1)
    around = ((own_low <= middle) & (middle <= own_high)).all(1)
    # A solid block of ground may be neither, but then it is far larger.
    beneath = ((own_low <= low - size) & (high + size <= own_high))[:, :2].all(1) & (edges.max(1) > 20 * size)
    return (edges.max(1) > _DWARFING * size) & (flat | around | beneath)


def _shows_whole(camera: Camera, corners: Array) -> bool:
    with np.errstate(divide="ignore", invalid="ignore"):
        pixels, depths = camera.project(corners)
    from_middle = np.abs(pixels / (camera.width, camera.height) - 0.5)
    return bool((depths > 0).all() and (from_middle < 0.7).all())  # A box sticks out further than what it holds.


def _bounding_sphere(surfaces: Surfaces, members: np.ndarray) -> tuple[Array, float]:
    parts = [surfaces.parts[index] for index in members]
    if sum(len(part.shape.vertices) for part in parts) <= _MAX_VERTICES:
        points = np.concatenate([part.to_world(part.shape.vertices) for part in parts])
    else:
        points = surfaces.corners[members].reshape(-1, 3)
    centre = (points.min(0) + points.max(0)) / 2
    radius = float(np.linalg.norm(points - centre, axis=1).max())
    if not 0 < radius < np.inf:
        raise ViewsmithError("The subject has no size, or no finite size.", "Check the scale of its objects.")
    return centre, radius


def _has_base(surfaces: Surfaces, members: np.ndarray) -> bool:
    """Whether the others stand on one flat part, such as a small floor or a tray."""
    low, high = surfaces.low[members], surfaces.high[members]
    extents, whole = high - low, high.max(0) - low.min(0)
    flat = extents[:, 2] < _FLATNESS * extents[:, :2].min(1)
    wide = (extents[:, :2] > 0.8 * whole[:2]).all(1)
    return bool((flat & wide & (high[:, 2] < low[:, 2].min() + whole[2] / 2)).any())
