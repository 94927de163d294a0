"""Materials, shapes, light and a camera move, for scenes that are built in code."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import bpy

# isort: split
import bmesh  # As a Python module, Blender has these two only once bpy is imported.
from mathutils import Matrix, Vector, noise

Colour = tuple[float, float, float]
Point = Any  # Three numbers, or a Vector.


def paint(name: str, colour: Colour, roughness: float = 0.7, metallic: float = 0.0) -> Any:
    material: Any = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)
    if material.node_tree is None:
        material.use_nodes = True
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (*colour, 1)
    inputs["Roughness"].default_value = roughness
    inputs["Metallic"].default_value = metallic
    return material


def pattern(name: str, texture: str, scale: float, dark: Colour, light: Colour, roughness: float = 0.7) -> Any:
    """A material that blends two colours by a "Noise" texture or, in horizontal stripes, a "Wave"."""
    material = paint(name, light, roughness)
    nodes, links = material.node_tree.nodes, material.node_tree.links
    source, ramp = nodes.new(f"ShaderNodeTex{texture}"), nodes.new("ShaderNodeValToRGB")
    source.inputs["Scale"].default_value = scale
    spread = 0.15
    if texture == "Wave":
        source.bands_direction, spread = "Z", 0.02
    for stop, position, colour in zip(ramp.color_ramp.elements, (-spread, spread), (dark, light), strict=True):
        stop.position, stop.color = 0.5 + position, (*colour, 1)
    links.new(nodes.new("ShaderNodeNewGeometry").outputs["Position"], source.inputs["Vector"])
    links.new(source.outputs["Color" if texture == "Wave" else 0], ramp.inputs[0])
    links.new(ramp.outputs[0], nodes["Principled BSDF"].inputs["Base Color"])
    return material


class Part:
    """Shapes gathered into one object of one material."""

    def __init__(self, scene: bpy.types.Scene, material: Any) -> None:
        self._scene, self._material, self._mesh = scene, material, bmesh.new()

    def __enter__(self) -> "Part":
        return self

    def __exit__(self, *_: object) -> None:
        mesh = bpy.data.meshes.new(self._material.name)
        self._mesh.to_mesh(mesh)
        self._mesh.free()
        mesh.materials.append(self._material)
        mesh.shade_smooth()
        mesh.set_sharp_from_angle(angle=math.radians(17))
        self._scene.collection.objects.link(bpy.data.objects.new(mesh.name, mesh))

    def rod(self, start: Point, end: Point, radius: float, end_radius: float | None = None, sides: int = 32) -> None:
        axis = Vector(end) - Vector(start)
        placed = Matrix.LocRotScale(Vector(start) + axis / 2, axis.to_track_quat("Z", "Y"), None)
        radii: Any = {"radius1": radius, "radius2": radius if end_radius is None else end_radius}
        bmesh.ops.create_cone(self._mesh, cap_ends=True, segments=sides, depth=axis.length, matrix=placed, **radii)

    def box(self, centre: Point, size: Point) -> None:
        bmesh.ops.create_cube(self._mesh, size=1, matrix=Matrix.LocRotScale(centre, None, size))

    def ball(self, centre: Point, radii: Point, *, rough: bool = False) -> None:
        placed = Matrix.LocRotScale(centre, None, radii)
        made = bmesh.ops.create_icosphere(self._mesh, subdivisions=2 if rough else 4, radius=1, matrix=placed)
        for vertex in made["verts"] if rough else []:
            vertex.co += (vertex.co - Vector(centre)) * 0.3 * noise.noise(vertex.co * 9)

    def railing(self, feet: list[Vector], height: float, radius: float) -> None:
        for foot in feet:
            self.rod(foot, foot + up(height), radius, sides=6)
        for left, right in pairwise(feet):
            self.rod(left + up(height), right + up(height), radius, sides=6)


def up(height: float) -> Vector:
    return Vector((0, 0, height))


def around(degrees: float, radius: float, height: float = 0.0) -> Vector:
    return Vector((radius * math.cos(math.radians(degrees)), radius * math.sin(math.radians(degrees)), height))


def light_by_sun(scene: bpy.types.Scene) -> None:
    sunlight: Any = bpy.data.lights.new("Sun", "SUN")
    sunlight.energy, sunlight.color, sunlight.angle = 4.5, (1.0, 0.9, 0.75), 0.1
    sun = bpy.data.objects.new("Sun", sunlight)
    sun.rotation_euler = (math.radians(52), 0, math.radians(-30))
    scene.collection.objects.link(sun)
    sky: Any = bpy.data.worlds.new("Sky")
    if sky.node_tree is None:
        sky.use_nodes = True
    sky.node_tree.nodes["Background"].inputs["Color"].default_value = (0.45, 0.58, 0.8, 1)
    scene.world = sky


def animate_camera(scene: bpy.types.Scene, frames: int, path: Callable[[float], tuple[Vector, Vector]]) -> None:
    """`path` takes the share of the shot that has gone by, and gives the camera's place and what it looks at."""
    camera = scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(camera)
    scene.frame_start, scene.frame_end = 1, frames
    for frame in range(1, frames + 1):
        camera.location, target = path((frame - 1) / max(frames - 1, 1))
        camera.rotation_euler = (camera.location - target).to_track_quat("Z", "Y").to_euler("XYZ")
        camera.keyframe_insert("location", frame=frame)
        camera.keyframe_insert("rotation_euler", frame=frame)
    scene.frame_set(1)
