"""Where views stand: around a subject, beside given cameras, or on a mesh. The same scene gives the same views."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.exchange.errors import ViewsmithError

from ..blender.surfaces import Array, Surfaces
from .subject import Subject

NERF_SYNTHETIC_ANGLE = 0.6911112070083618

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_MARGIN = 1.05
_LOWEST_ELEVATION = math.radians(4)
_ATTEMPTS = 200


@dataclass(frozen=True)
class RigContext:
    surfaces: Surfaces
    subject: Subject


def centred_lens(size: tuple[int, int], focal_px: float | None = None) -> Camera:
    """A camera that has yet to be placed. By default its longer side spans NeRF-Synthetic's angle."""
    focal_px = focal_px or max(size) / 2 / math.tan(NERF_SYNTHETIC_ANGLE / 2)
    return Camera(*size, focal_px, focal_px, size[0] / 2, size[1] / 2, np.eye(4))


def orbit(context: RigContext, lens: Camera, count: int, turn: float, *, above_only: bool) -> list[Camera]:
    """A Fibonacci spiral of views that each show the whole subject. Spirals of different `turn` share no view."""
    subject = context.subject
    distance = _MARGIN * subject.radius / math.sin(math.atan(min(lens.width, lens.height) / 2 / lens.fx))
    lowest = math.sin(_LOWEST_ELEVATION) if above_only else -1.0
    rooms = context.surfaces.holders(subject.centre) & subject.backdrops
    cameras = []
    for index in range(count):
        height, azimuth = 1 - (1 - lowest) * (index + 0.5) / count, turn + index * _GOLDEN_ANGLE
        across = math.sqrt(1 - height**2)
        wanted = np.array([across * math.cos(azimuth), across * math.sin(azimuth), height])
        random = np.random.default_rng([index, count, round(turn * 1000)])
        spots = (_before_backdrops(context, way, distance) for way in _ways_near(wanted, lowest, random))
        position = next((spot for spot in spots if context.surfaces.holders(spot) <= rooms), None)
        if position is None:
            raise ViewsmithError(
                "There is no room for views around the subject: they would stand inside other objects.",
                "Select another subject, or use the shot or mesh rig.",
            )
        cameras.append(replace(lens, world_from_camera=look_at(position, subject.centre)))
    return cameras


def _ways_near(wanted: Array, lowest: float, random: np.random.Generator) -> Iterator[Array]:
    """`wanted`, then unit directions that stray ever further from it."""
    for attempt in range(_ATTEMPTS):
        way = wanted + random.normal(size=3) * 0.02 * attempt
        way /= np.linalg.norm(way)
        if way[2] >= lowest:
            yield way


def _before_backdrops(context: RigContext, way: Array, distance: float) -> Array:
    """Behind a wall a view would show only the wall, so it comes closer if that keeps it off the subject."""
    subject = context.subject
    room = 0.9 * context.surfaces.distance_along(subject.centre, way, subject.backdrops)
    return subject.centre + way * (room if subject.radius < room < distance else distance)


def covering_lens(camera: Camera, size: tuple[int, int]) -> Camera:
    """`camera` with a centred lens of `size` that takes in as much, and a little more."""
    focal_px = min(size[0] / camera.width * camera.fx, size[1] / camera.height * camera.fy) / _MARGIN
    return replace(centred_lens(size, focal_px), world_from_camera=camera.world_from_camera)


def beside(context: RigContext, camera: Camera, index: int, turn: float, spread: float) -> Camera:
    """A view that has stepped aside from `camera`, and is centred on what that has in the middle of its frame.

    Successive `index`es fill a disc whose radius is `spread` times the distance to what is seen.
    """
    size = np.array([camera.width, camera.height], np.float64)
    target = camera.unproject(size / 2, np.array(_depth_seen(context, camera)))
    reach = spread * np.linalg.norm(target - camera.position) * math.sqrt(0.05 + 0.95 * (index * math.sqrt(2) % 1))
    azimuth = turn + index * _GOLDEN_ANGLE
    right, up = camera.world_from_camera[:3, :2].T
    step = reach * (math.cos(azimuth) * right + math.sin(azimuth) * up)
    # By crossing no face, it stays as far out of geometry as the artist's camera is.
    step *= min(1.0, 0.6 * context.surfaces.distance_along(camera.position, step))
    pose = look_at(camera.position + step, target, tuple(up))
    return replace(camera, cx=camera.width / 2, cy=camera.height / 2, world_from_camera=pose)


def _depth_seen(context: RigContext, camera: Camera) -> float:
    """A low quantile over the frame, since near things need the closest views."""
    grid = np.stack(np.meshgrid(np.linspace(0.3, 0.7, 3), np.linspace(0.3, 0.7, 3)), -1).reshape(-1, 2)
    rays = camera.unproject(grid * (camera.width, camera.height), np.ones(len(grid))) - camera.position
    depths = np.array([context.surfaces.distance_along(camera.position, ray) for ray in rays])
    depths = depths[np.isfinite(depths) & (depths > 0)]
    to_subject = float(np.linalg.norm(context.subject.centre - camera.position))
    if not len(depths):
        return max(to_subject, context.subject.radius)
    depth = float(np.quantile(depths, 0.35))
    # A small subject slips between the rays, and a step that suits a far sky dome would leave it behind.
    return min(depth, to_subject) if to_subject > context.subject.radius else depth


def along_path(context: RigContext, path: list[Camera], count: int, phase: float) -> list[Camera]:
    """`count` of the cameras in `path`, evenly spread by how far the view has moved and turned."""
    positions, forwards = np.array([[camera.position, camera.forward] for camera in path]).swapaxes(0, 1)
    scale = max(np.median(np.linalg.norm(positions - context.subject.centre, axis=1)), 1e-3 * context.subject.radius)
    moves = np.linalg.norm(np.diff(positions, axis=0), axis=1) / scale + np.linalg.norm(
        np.diff(forwards, axis=0), axis=1
    )
    moves = np.minimum(moves, 0.5)  # A cut is a jump with nothing to see on the way.
    moves += 0.2 * moves.sum() / len(path) + 1e-9  # A camera that lingers is watched closely.
    travelled = np.concatenate([[0], np.cumsum(moves)])
    wanted = (np.arange(count) + phase) / max(count - 1 + 2 * phase, 1) * travelled[-1]
    return [path[round(place)] for place in np.interp(wanted, travelled, np.arange(len(path)))]


def on_faces(context: RigContext, lens: Camera, triangles: Array, centres: Array, count: int) -> list[Camera]:
    """Views on a guide mesh, each as far as can be from those before it.

    `triangles` is [triangles, 3, 3]. `centres` is [faces, 2, 3], a position and a normal each, and is used up first.
    """
    spots = np.concatenate([centres, _scattered(triangles, 8 * count)])
    holders = [context.surfaces.holders(position) for position in spots[:, 0]]
    rooms = {part for part in set().union(*holders) if sum(part in held for held in holders) > 0.75 * len(spots)}
    free = np.flatnonzero([held <= rooms for held in holders])
    if len(free) < count:
        raise ViewsmithError("Most of the rig's mesh lies inside other objects.", "Move it into the open.")
    chosen = spots[free[_farthest_first(spots[free, 0], count, preferred=free < len(centres))]]
    side = -1 if _surrounds_something(context, chosen, triangles.reshape(-1, 3)) else 1
    return [replace(lens, world_from_camera=look_at(position, position + side * normal)) for position, normal in chosen]


def _scattered(triangles: Array, count: int) -> Array:
    random = np.random.default_rng(0)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    picked = random.choice(len(triangles), count, p=areas / areas.sum())
    positions = np.einsum("nc,ncx->nx", random.dirichlet(np.ones(3), count), triangles[picked])
    return np.stack([positions, normals[picked] / areas[picked, None]], axis=1)


def _farthest_first(positions: Array, count: int, preferred: np.ndarray) -> list[int]:
    gaps = np.full(len(positions), np.inf)
    order: list[int] = []
    for _ in range(count):
        unused = preferred & (gaps > 0)
        order.append(int(np.argmax(np.where(unused, gaps, -1) if unused.any() else gaps)))
        gaps = np.minimum(gaps, np.linalg.norm(positions - positions[order[-1]], axis=1))
    return order


def _surrounds_something(context: RigContext, spots: Array, vertices: Array) -> bool:
    """Whether the mesh is a cage whose normals point away from what it holds."""
    low, high = vertices.min(0), vertices.max(0)
    things = np.setdiff1d(np.arange(len(context.surfaces.parts)), list(context.subject.backdrops))
    middles = (context.surfaces.low[things] + context.surfaces.high[things]) / 2
    sizes = np.linalg.norm(context.surfaces.high[things] - context.surfaces.low[things], axis=1)
    held = ((low < middles) & (middles < high)).all(1) & (sizes < np.linalg.norm(high - low))
    return bool(held.any() and np.sum((spots[:, 0] - (low + high) / 2) * spots[:, 1]) > 0)
