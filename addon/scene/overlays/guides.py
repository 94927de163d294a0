"""Meshes that are only there to be looked at in the viewport. A scene has at most one of each kind."""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from ...blender.marking import mark


@dataclass(frozen=True)
class Guide:
    name: str
    key: str  # The custom property by which it is found, whatever it is renamed to

    def show(self, scene: bpy.types.Scene, vertices: np.ndarray, edges: Any = (), faces: Any = ()) -> Any:
        """In place of any earlier one. Returns the object."""
        self.hide(scene)
        mesh = bpy.data.meshes.new(self.name)
        mesh.from_pydata(*(np.asarray(part).tolist() for part in (vertices, edges, faces)))
        guide = bpy.data.objects.new(mesh.name, mesh)
        guide.hide_render = guide.hide_select = True
        guide[self.key] = True
        mark(guide)
        scene.collection.objects.link(guide)
        return guide

    def hide(self, scene: bpy.types.Scene) -> None:
        for guide in self._objects(scene):
            bpy.data.meshes.remove(guide.data)  # Its object goes with it.

    def is_shown(self, scene: bpy.types.Scene) -> bool:
        return bool(self._objects(scene))

    def _objects(self, scene: Any) -> list[Any]:
        return [obj for obj in scene.objects if obj.get(self.key)]
