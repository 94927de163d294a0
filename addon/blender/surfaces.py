"""What a scene shows, kept as arrays that outlive the depsgraph: bounds, rays, and what a point lies inside."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree
from numpy.typing import NDArray

from .marking import is_marked

Array = NDArray[np.float64]

# Curves, text and metaballs are missing because the depsgraph lists their meshes as well.
_TYPES_WITHOUT_FACES = {"CURVES", "POINTCLOUD", "VOLUME", "GPENCIL", "GREASEPENCIL"}
# Six directions, askew so that they do not run along the edges of a box.
_PROBES = np.array([[0.91, 0.33, 0.25], [-0.29, 0.94, -0.18], [-0.31, 0.11, 0.94]])
_PROBES = np.concatenate([_PROBES, -_PROBES])
_MAX_CROSSINGS = 32
_NO_FACES = np.empty((0, 3), np.int32)


@dataclass(frozen=True, eq=False)
class Shape:
    """Geometry in its own frame, shared by all its instances."""

    vertices: NDArray[np.float32]  # [vertices, 3]
    triangles: NDArray[np.int32]  # [triangles, 3]

    @cached_property
    def corners(self) -> Array:
        return box_corners(self.vertices.min(0), self.vertices.max(0))

    @cached_property
    def tree(self) -> Any:
        return BVHTree.FromPolygons(self.vertices.tolist(), self.triangles.tolist(), all_triangles=True)


@dataclass(frozen=True, eq=False)
class Part:
    """One object, or one instance."""

    owner: str  # The object that the artist would select.
    shape: Shape
    world_from_part: Array  # [4, 4]

    def to_world(self, points: NDArray[np.floating]) -> Array:
        return points @ self.world_from_part[:3, :3].T + self.world_from_part[:3, 3]

    def distance_along(self, origin: Array, direction: Array) -> float:
        """To the first face, in lengths of `direction`; infinite if there is none."""
        along = self._part_from_world[:3, :3] @ direction
        distance = self.shape.tree.ray_cast(self._to_part(origin), along)[3]
        return np.inf if distance is None else distance / float(np.linalg.norm(along))

    def distance_from(self, point: Array) -> float:
        """To the nearest face; infinite if there is none."""
        nearest = self.shape.tree.find_nearest(self._to_part(point))[0]
        return np.inf if nearest is None else float(np.linalg.norm(self.to_world(np.array(nearest)) - point))

    def holds(self, point: Array) -> bool:
        """By a vote, since meshes have holes, overlapping shells and flipped faces."""
        start = self._to_part(point)
        return sum(self._starts_inside(start, direction) for direction in _PROBES) >= len(_PROBES) - 1

    def _starts_inside(self, start: Array, direction: Array) -> bool:
        step = direction * 1e-5 * np.abs(self.shape.corners).max()
        for crossings in range(_MAX_CROSSINGS):
            hit, normal, _, _ = self.shape.tree.ray_cast(start, direction)
            if hit is None:
                break
            if crossings == 0 and direction @ normal > 0:
                return True
            start = np.array(hit) + step
        return crossings % 2 == 1

    @cached_property
    def _part_from_world(self) -> Array:
        return np.linalg.pinv(self.world_from_part)  # An object may be scaled to nothing.

    def _to_part(self, point: Array) -> Array:
        return self._part_from_world[:3, :3] @ (point - self.world_from_part[:3, 3])


class Surfaces:
    """Parts are known by their index."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.corners = np.array([part.to_world(part.shape.corners) for part in parts]).reshape(-1, 8, 3)
        self.low, self.high = self.corners.min(1), self.corners.max(1)  # [parts, 3]

    def distance_along(self, origin: Array, direction: Array, among: Iterable[int] | None = None) -> float:
        """To the first face, in lengths of `direction`; infinite if there is none."""
        indices = np.arange(len(self.parts)) if among is None else np.fromiter(among, int)
        safe = np.where(direction == 0, 1e-30, direction)
        to_low, to_high = (self.low[indices] - origin) / safe, (self.high[indices] - origin) / safe
        enters, leaves = np.minimum(to_low, to_high).max(1), np.maximum(to_low, to_high).min(1)
        crossed = np.flatnonzero(leaves >= np.maximum(enters, 0))
        nearest = np.inf
        for box in crossed[np.argsort(enters[crossed])]:
            if enters[box] >= nearest:
                break
            nearest = min(nearest, self.parts[indices[box]].distance_along(origin, direction))
        return nearest

    def clearance(self, point: Array) -> float:
        """About how far `point` is from any face. A box stands in for a part that is well away from it."""
        gaps = np.linalg.norm(np.maximum(np.maximum(self.low - point, point - self.high), 0), axis=1)
        around = [self.parts[index].distance_from(point) for index in np.flatnonzero(gaps == 0)]
        return float(min([gaps[gaps > 0].min(initial=np.inf), *around]))

    def holders(self, point: Array) -> set[int]:
        """The parts that `point` lies inside."""
        boxed = np.flatnonzero(((self.low <= point) & (point <= self.high)).all(1))
        return {int(index) for index in boxed if self.parts[index].holds(point)}


def read_surfaces(depsgraph: bpy.types.Depsgraph, *, without: str = "") -> Surfaces:
    """From the viewport's depsgraph this is a close guess at what renders, and from the render's it is exact."""
    shapes: dict[int, Shape | None] = {}
    parts = []
    hidden = {without} | (_hidden_from_render(depsgraph.scene) if depsgraph.mode == "VIEWPORT" else set())
    for instance in depsgraph.object_instances:
        obj: Any = instance.object
        owner = (instance.parent if instance.is_instance else obj).original
        if obj.data is None or owner.name in hidden or is_marked(owner):
            continue
        if not (obj.visible_camera and owner.visible_camera):
            continue
        if not instance.is_instance and instance.show_particles and len(hair := hair_points(obj)):
            parts.append(Part(owner.name, Shape(hair, _NO_FACES), np.array(instance.matrix_world, np.float64)))
        if not instance.show_self:
            continue
        key = obj.data.as_pointer()
        if key not in shapes:
            shapes[key] = _shape_of(obj)
        if shape := shapes[key]:
            parts.append(Part(owner.name, shape, np.array(instance.matrix_world, np.float64)))
    return Surfaces(parts)


def mesh_shape(mesh: bpy.types.Mesh) -> Shape:
    vertices = np.empty((len(mesh.vertices), 3), np.float32)
    triangles = np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.vertices.foreach_get("co", vertices.ravel())
    mesh.loop_triangles.foreach_get("vertices", triangles.ravel())
    return Shape(vertices, triangles)


def hair_points(obj: Any) -> NDArray[np.float32]:
    """[points, 3] along the strands of particle hair, which are neither mesh nor instances."""
    systems = [system for system in obj.particle_systems if system.settings.render_type == "PATH"]
    strands = [strand.hair_keys for system in systems for strand in system.particles]
    points = [np.empty((len(keys), 3), np.float32) for keys in strands]
    for keys, strand in zip(strands, points, strict=True):
        keys.foreach_get("co", strand.ravel())
    return np.concatenate([np.empty((0, 3), np.float32), *points])


def box_corners(low: NDArray[np.floating], high: NDArray[np.floating]) -> Array:
    return np.array(list(product(*zip(low, high, strict=True))), np.float64)


def _shape_of(obj: Any) -> Shape | None:
    if obj.type == "MESH":
        return mesh_shape(obj.data) if len(obj.data.polygons) else None
    if obj.type not in _TYPES_WITHOUT_FACES:
        return None
    corners = np.array(obj.bound_box, np.float32)
    return Shape(corners, _NO_FACES) if np.ptp(corners, axis=0).any() else None


def _hidden_from_render(scene: Any) -> set[str]:
    def shown(collection: Any) -> set[str]:
        if collection.hide_render or is_marked(collection):
            return set()
        own = {obj.name for obj in collection.objects if not obj.hide_render}
        return own.union(*map(shown, collection.children))

    return {obj.name for obj in scene.original.objects} - shown(scene.original.collection)
