"""Telling a scene's subject from its backdrop: the ground, walls and sky dome that no artist would frame."""

from dataclasses import dataclass

import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError

from ..blender.surfaces import Array, Surfaces

_MAX_BACKDROPS = 16
_DWARFING = 1.5  # How many times larger than the whole subject a backdrop is, at least.
_FLATNESS = 0.2  # Thickness by length.
_SKY_DOME = 30  # How many times larger than what it holds.
_PROMINENCE = 0.15  # The share of the frame's width or height that a featured thing spans, at least.
_SPECK = 8  # How many times smaller than the whole a speck is, at least.
_UPWARDS = np.array([[0.01, 0.02, 1], [1, 0.1, 1], [-1, -0.1, 1], [0.1, -1, 1], [-0.1, 1, 1]])
_MAX_VERTICES = 5_000_000  # Beyond this, boxes stand in for vertices.


@dataclass(frozen=True, eq=False)
class Subject:
    centre: Array
    radius: float  # Of the sphere about `centre` that holds all of it.
    backdrops: frozenset[int]  # Parts that views should stay on the subject's side of.
    stands_on_ground: bool


def find_subject(surfaces: Surfaces, camera: Camera | None, chosen: frozenset[str] = frozenset()) -> Subject:
    """`chosen` names the subject's objects. Without any, it is all but the backdrops; `camera` helps to tell."""
    if not surfaces.parts:
        raise ViewsmithError("Nothing in the scene renders.", "Add an object, or enable one for rendering.")
    if chosen:
        members = np.flatnonzero([part.owner in chosen for part in surfaces.parts])
        if not len(members):
            raise ViewsmithError(
                f"The subject ({', '.join(sorted(chosen))}) has nothing that renders.",
                "Select objects with geometry that are enabled for rendering.",
            )
        return _against_the_rest(surfaces, members)
    backdrops = _backdrops(surfaces, camera)
    return _subject(surfaces, np.setdiff1d(np.arange(len(surfaces.parts)), backdrops), backdrops)


def narrowed_to_featured(subject: Subject, surfaces: Surfaces, camera: Camera) -> Subject:
    """What `camera` shows whole and large, if that would be a mere speck in views of all of `subject`.

    That is so in a meadow, in a street, or with a prop parked far away.
    """
    edges = _edges(surfaces.corners)
    solid = edges.min(1) >= _FLATNESS * np.median(edges, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        spans = np.ptp(camera.project(surfaces.corners)[0], axis=1) / (camera.width, camera.height)
    large = np.flatnonzero(solid & (spans.max(1) > _PROMINENCE))
    members = np.array([index for index in large if _shows_whole(camera, surfaces.corners[index])], int)
    if not len(members) or _bounding_sphere(surfaces, members)[1] * _SPECK > subject.radius:
        return subject
    return _against_the_rest(surfaces, members)


def _against_the_rest(surfaces: Surfaces, members: np.ndarray) -> Subject:
    others = np.setdiff1d(np.arange(len(surfaces.parts)), members)
    return _subject(surfaces, members, others[_could_back(surfaces, others, members)])


def _subject(surfaces: Surfaces, members: np.ndarray, backdrops: np.ndarray) -> Subject:
    centre, radius = _bounding_sphere(surfaces, members)
    grounded = np.isfinite(surfaces.distance_along(centre, np.array([0, 0, -1.0]), backdrops))
    return Subject(centre, radius, frozenset(backdrops.tolist()), bool(grounded) or _has_base(surfaces, members))


def _backdrops(surfaces: Surfaces, camera: Camera | None) -> np.ndarray:
    """As many of the largest parts as could all back the rest. What the artist's camera shows whole is subject."""
    by_size = np.argsort(-np.linalg.norm(surfaces.high - surfaces.low, axis=1), kind="stable")
    for count in range(min(_MAX_BACKDROPS, len(by_size) - 1), 0, -1):
        largest, rest = by_size[:count], by_size[count:]
        framed = camera is not None and any(_shows_whole(camera, surfaces.corners[index]) for index in largest)
        if framed or not _could_back(surfaces, largest, rest).all():
            continue
        if not any(_shuts_out(surfaces, part, rest, camera) for part in largest):
            return largest
    return by_size[:0]


def _could_back(surfaces: Surfaces, candidates: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Which candidates dwarf the members, and either are flat or make a stage for them."""
    low, high = surfaces.low[members].min(0), surfaces.high[members].max(0)
    size, middle = float(np.linalg.norm(high - low)), (low + high) / 2
    edges = _edges(surfaces.corners[candidates])
    dwarfing = edges.max(1) > _DWARFING * size
    backing = dwarfing & (edges.min(1) < _FLATNESS * np.median(edges, axis=1))
    for place in np.flatnonzero(dwarfing & ~backing):
        backing[place] = _is_stage(surfaces, candidates[place], middle, size)
    return backing


def _edges(corners: Array) -> Array:
    """[parts, 3], along each part's own axes: a wall may stand askew."""
    return np.linalg.norm(corners[:, [1, 2, 4]] - corners[:, :1], axis=2)


def _is_stage(surfaces: Surfaces, part: int, middle: Array, size: float) -> bool:
    """A room, a dome, a hill or a photographer's sweep lies all beneath a thing and leaves room above it.

    A head does neither for its eyes.
    """
    below = [surfaces.distance_along(middle, way, [part]) for way in -_UPWARDS]
    above = [surfaces.distance_along(middle, way, [part]) for way in _UPWARDS]
    spare = np.minimum(middle - surfaces.low[part], surfaces.high[part] - middle)[:2].min()
    return bool(np.isfinite(below).all() and np.median(above) > size and min(above) > size / 2 and spare > size)


def _shuts_out(surfaces: Surfaces, part: int, rest: np.ndarray, camera: Camera | None) -> bool:
    """Whether `part` is a shell that hides the rest from the artist, and so is the subject itself."""
    low, high = surfaces.low[rest].min(0), surfaces.high[rest].max(0)
    if not surfaces.parts[part].holds((low + high) / 2):
        return False
    if camera is not None:
        return not surfaces.parts[part].holds(camera.position)
    return bool(np.linalg.norm(surfaces.high[part] - surfaces.low[part]) < _SKY_DOME * np.linalg.norm(high - low))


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
