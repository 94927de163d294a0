"""Finding the subject's cube, which sets field space."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from viewsmith.datasets.model import Photo, Points
from viewsmith.exchange.camera import focus_of
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.methods.common.hull import VisualHull, alpha_above
from viewsmith.methods.field_space import Array, FieldSpace

_PROBES_ACROSS = 48
_HULL_RESOLUTION = 128
_SHARES_OF_VIEWS = (0.75, 0.5, 0.25)


def find_space(photos: list[Photo], points: Points | None) -> tuple[FieldSpace, bool]:
    """The subject's cube, and whether it holds everything that the photos show."""
    if not any(photo.rgba[..., 3].any() for photo in photos):
        raise ViewsmithError(
            "Every training image is completely transparent.", "Check that the cameras see the subject."
        )
    surface = measured = _depth_probes(photos)
    if not len(surface) and points is not None:
        surface = points.positions
    if len(surface) < 8:
        surface = _frustum_probes(photos)
    centre = np.median(surface, axis=0)
    distance = float(np.median([np.linalg.norm(photo.camera.position - centre) for photo in photos]))
    if any(photo.rgba[..., 3].min() == 0 for photo in photos):
        for cube in _candidate_cubes(photos, _cube(centre, 1.5 * distance), measured):
            if all(_holds_all_that_shows(cube, photo) for photo in photos):
                return cube, True
    radius = float(np.percentile(np.abs(surface - centre).max(axis=1), 80))
    return _cube(centre, float(np.clip(radius, 0.3 * distance, 2 * distance)) or 1.0), False


def _cube(centre: Array, radius: float) -> FieldSpace:
    x, y, z = centre.tolist()
    return FieldSpace((x, y, z), radius)


def _shows(photo: Photo, stride: int = 1) -> NDArray[np.bool_]:
    """The pixels that are mostly covered. Fainter ones may lie beside their object, blurred there by the renderer."""
    shows = alpha_above(photo, 127) if stride == 1 else photo.rgba[::stride, ::stride, 3] > 127
    return shows if photo.valid is None else shows & photo.valid[::stride, ::stride]


def _probe_pixels(photo: Photo) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Rows and columns of a sparse grid of the pixels that show something."""
    stride = math.ceil(max(photo.rgba.shape[:2]) / _PROBES_ACROSS)
    rows, columns = np.nonzero(_shows(photo, stride))
    return rows * stride, columns * stride


def _depth_probes(photos: list[Photo]) -> Array:
    probes = [np.empty((0, 3))]
    for photo in photos:
        if photo.depth is not None:
            rows, columns = _probe_pixels(photo)
            depth = photo.depth[rows, columns]
            probes.append(photo.camera.unproject(np.column_stack([columns, rows]) + 0.5, depth)[depth > 0])
    return np.concatenate(probes)


def _frustum_probes(photos: list[Photo]) -> Array:
    """A guess at the surface from the cameras alone: each image, held where the optical axes come closest."""
    cameras = [photo.camera for photo in photos]
    focus, spread = focus_of(cameras)
    depths = np.array([(focus - camera.position) @ camera.forward for camera in cameras])
    depths = np.where(depths > 0.1 * spread, depths, 4 * spread)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 5)] * 2), axis=-1).reshape(-1, 2)
    return np.concatenate(
        [
            camera.unproject(grid * (camera.width, camera.height), np.full(len(grid), depth))
            for camera, depth in zip(cameras, depths, strict=True)
        ]
    )


def _candidate_cubes(photos: list[Photo], search: FieldSpace, measured: Array) -> Iterator[FieldSpace]:
    """Cubes within `search` that may hold the subject: around visual hulls, then around the `measured` surface."""

    def around(low: Array, high: Array) -> FieldSpace:
        return _cube(search.centre + search.radius * (low + high) / 2, float(search.radius * (high - low).max() / 2))

    hull = VisualHull([replace(photo, camera=search.camera(photo.camera)) for photo in photos])
    # Space that few views see is rarely carved, whether or not anything is there, so the tightest hull comes first.
    for share in _SHARES_OF_VIEWS:
        cells = hull.hull_cells(_HULL_RESOLUTION, min_views=max(2, round(share * len(photos))))
        if len(cells) and cells.min() > 0 and cells.max() < _HULL_RESOLUTION - 1:
            yield around(*(index * 2 / _HULL_RESOLUTION - 1 for index in (cells.min(axis=0), cells.max(axis=0) + 1)))
    if len(measured) and np.abs(surface := search.positions(measured)).max() < 1:
        margin = 0.05 * np.ptp(surface, axis=0).max() + 1e-3
        yield around(surface.min(axis=0) - margin, surface.max(axis=0) + margin)


def _holds_all_that_shows(cube: FieldSpace, photo: Photo) -> bool:
    """Whether the ray of every pixel that shows meets the cube, and ends in it where its depth is known.

    A cube's outline is convex, so the ends of each row decide the first part. Depth is also probed between them.
    """
    shows = _shows(photo)
    filled = np.flatnonzero(shows.any(axis=1))
    first, last = shows[filled].argmax(axis=1), shows.shape[1] - 1 - shows[filled, ::-1].argmax(axis=1)
    rows, columns = _probe_pixels(photo)
    rows, columns = np.concatenate([rows, filled, filled]), np.concatenate([columns, first, last])
    camera = cube.camera(photo.camera)
    directions = camera.unproject(np.column_stack([columns, rows]) + 0.5, np.ones(len(rows))) - camera.position
    with np.errstate(divide="ignore", invalid="ignore"):
        walls = [(side - camera.position[:, None]) / np.ascontiguousarray(directions.T) for side in (-1.01, 1.01)]
    enter, leave = np.fmin(*walls).max(axis=0).clip(min=0), np.maximum(*walls).min(axis=0)
    depth = np.zeros(len(rows)) if photo.depth is None else photo.depth[rows, columns] / cube.radius
    return not ((enter > leave) | ((depth > 0) & ((depth < enter) | (depth > leave)))).any()
