"""The demo's scene, a lighthouse on an islet: textures, thin railings, glossy water and brass, a moving camera."""

import math
import random
from itertools import pairwise
from typing import Any

import bpy

# isort: split
import bmesh  # As a Python module, Blender has these two only once bpy is imported.
from mathutils import Matrix, Vector, noise

Colour = tuple[float, float, float]
Point = Any  # Three numbers, or a Vector.
_GROUND = 0.3


def build_demo_scene(scene: Any, size: int, frames: int) -> None:
    """Fill an empty scene."""
    _islet(scene)
    _lighthouse(scene, Vector((-0.12, 0.16, _GROUND)))
    _cottage(scene, Vector((0.36, -0.08, _GROUND)))
    _pines(scene)
    _pier_and_boat(scene)
    _light(scene)
    _camera(scene, frames)
    scene.render.engine = "CYCLES"
    scene.cycles.samples, scene.cycles.max_bounces = 16, 3
    scene.cycles.caustics_reflective = scene.cycles.caustics_refractive = False
    scene.render.film_transparent = True
    scene.render.resolution_x = scene.render.resolution_y = size
    scene.render.resolution_percentage = 100


def show_through_camera() -> None:
    """So that the saved file opens on its result."""
    spaces: Any = (area.spaces[0] for screen in bpy.data.screens for area in screen.areas if area.type == "VIEW_3D")
    for space in spaces:
        space.region_3d.view_perspective, space.show_region_ui = "CAMERA", True


def _paint(name: str, colour: Colour, roughness: float = 0.7, metallic: float = 0.0) -> Any:
    material: Any = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)
    if material.node_tree is None:
        material.use_nodes = True
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (*colour, 1)
    inputs["Roughness"].default_value = roughness
    inputs["Metallic"].default_value = metallic
    return material


def _pattern(name: str, texture: str, scale: float, dark: Colour, light: Colour, roughness: float = 0.7) -> Any:
    """A material that blends two colours by a "Noise" texture or, in horizontal stripes, a "Wave"."""
    material = _paint(name, light, roughness)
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


class _Part:
    """Shapes gathered into one object of one material."""

    def __init__(self, scene: bpy.types.Scene, material: Any) -> None:
        self._scene, self._material, self._mesh = scene, material, bmesh.new()

    def __enter__(self) -> "_Part":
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
            self.rod(foot, foot + _up(height), radius, sides=6)
        for left, right in pairwise(feet):
            self.rod(left + _up(height), right + _up(height), radius, sides=6)


def _up(height: float) -> Vector:
    return Vector((0, 0, height))


def _around(degrees: float, radius: float, height: float = 0.0) -> Vector:
    return Vector((radius * math.cos(math.radians(degrees)), radius * math.sin(math.radians(degrees)), height))


def _islet(scene: bpy.types.Scene) -> None:
    with _Part(scene, _pattern("Plinth", "Wave", 5, (0.1, 0.04, 0.015), (0.2, 0.09, 0.035))) as plinth:
        plinth.rod(_up(-0.2), _up(-0.03), 1.12, 1.2, sides=96)
    with _Part(scene, _pattern("Sea", "Noise", 3, (0.0, 0.12, 0.28), (0.01, 0.36, 0.46), roughness=0.22)) as sea:
        sea.rod(_up(-0.03), _up(0), 1.16, sides=96)
    chance = random.Random(4)
    with _Part(scene, _pattern("Rocks", "Noise", 7, (0.13, 0.11, 0.1), (0.36, 0.3, 0.24))) as rocks:
        for degrees in range(0, 360, 20):
            width = chance.uniform(0.14, 0.2)
            rocks.ball(_around(degrees, chance.uniform(0.6, 0.68), 0.09), (width, width, 0.21), rough=True)
        for degrees in (20, 75, 160, 215):
            rocks.ball(_around(degrees, 0.98), (0.09, 0.08, 0.08), rough=True)
    with _Part(scene, _pattern("Grass", "Noise", 6, (0.05, 0.2, 0.02), (0.25, 0.42, 0.04))) as grass:
        grass.rod(_up(0.2), _up(_GROUND), 0.7, 0.64)


def _lighthouse(scene: bpy.types.Scene, foot: Vector) -> None:
    gallery = foot + _up(0.85)
    with _Part(scene, _pattern("Tower", "Wave", 0.95, (0.6, 0.015, 0.01), (0.85, 0.82, 0.75), 0.5)) as tower:
        tower.rod(foot, gallery, 0.23, 0.15)
    with _Part(scene, _paint("Ironwork", (0.02, 0.025, 0.035), 0.5)) as iron:
        iron.rod(gallery, gallery + _up(0.04), 0.18, 0.25)
        iron.railing([gallery + _around(degrees, 0.24, 0.04) for degrees in range(0, 361, 30)], 0.1, 0.007)
        iron.railing([gallery + _around(degrees, 0.125, 0.04) for degrees in range(0, 361, 60)], 0.19, 0.009)
        iron.rod(gallery + _up(0.35), gallery + _up(0.5), 0.008, sides=6)
        for degrees, height in ((-100, 0.08), (-60, 0.42), (-120, 0.72)):
            iron.box(foot + _around(degrees, 0.21 - 0.095 * height, height), (0.06, 0.06, 0.1))
    with _Part(scene, _paint("Lamp", (1.0, 0.75, 0.2), 0.4)) as lamp:
        lamp.rod(gallery + _up(0.04), gallery + _up(0.23), 0.1)
    with _Part(scene, _paint("Brass", (0.9, 0.55, 0.2), 0.28, metallic=1)) as brass:
        brass.ball(gallery + _up(0.28), (0.15, 0.15, 0.11))


def _cottage(scene: bpy.types.Scene, foot: Vector) -> None:
    with _Part(scene, _paint("Walls", (0.85, 0.78, 0.62))) as walls:
        walls.box(foot + _up(0.11), (0.3, 0.38, 0.22))
        walls.box(foot + Vector((0.06, 0.1, 0.42)), (0.05, 0.05, 0.16))
        walls.railing([_around(degrees, 0.6, _GROUND) for degrees in range(175, 266, 15)], 0.1, 0.009)
    with _Part(scene, _pattern("Roof", "Wave", 5, (0.35, 0.06, 0.02), (0.6, 0.16, 0.04))) as roof:
        roof.rod(foot + Vector((0, -0.22, 0.32)), foot + Vector((0, 0.22, 0.32)), 0.21, sides=3)
    with _Part(scene, _paint("Shutters", (0.02, 0.12, 0.35))) as shutters:
        shutters.box(foot + Vector((0, -0.19, 0.08)), (0.09, 0.02, 0.16))
        for along in (-0.09, 0.09):
            shutters.box(foot + Vector((0, along, 0.12)), (0.32, 0.08, 0.08))


def _pines(scene: bpy.types.Scene) -> None:
    with _Part(scene, _paint("Pines", (0.015, 0.14, 0.05))) as pines:
        for degrees, radius, height in ((50, 0.5, 0.55), (82, 0.56, 0.42), (170, 0.5, 0.48), (218, 0.42, 0.32)):
            for tier in range(3):
                skirt = _around(degrees, radius, _GROUND + height * (0.05 + 0.25 * tier))
                pines.rod(skirt, skirt + _up(height * 0.45), height * (0.27 - 0.06 * tier), 0, sides=8)


def _pier_and_boat(scene: bpy.types.Scene) -> None:
    with _Part(scene, _pattern("Pier", "Noise", 9, (0.25, 0.12, 0.04), (0.5, 0.3, 0.12))) as pier:
        for plank in range(6):
            pier.box((0.05, -0.76 - 0.062 * plank, 0.1), (0.22, 0.05, 0.02))
        for side in (-0.06, 0.16):
            pier.railing([Vector((side, -0.8 - 0.14 * post, 0)) for post in range(3)], 0.2, 0.01)
        pier.rod((0.58, -0.8, 0), (0.58, -0.8, 0.46), 0.008, sides=6)
    with _Part(scene, _paint("Boat", (0.9, 0.45, 0.02), 0.25)) as boat:
        boat.ball((0.58, -0.8, 0.02), (0.19, 0.08, 0.05))
    with _Part(scene, _paint("Pennant", (0.7, 0.02, 0.02))) as pennant:
        pennant.rod((0.58, -0.8, 0.41), (0.74, -0.8, 0.41), 0.045, 0, sides=4)


def _light(scene: bpy.types.Scene) -> None:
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


def _camera(scene: bpy.types.Scene, frames: int) -> None:
    camera = scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(camera)
    scene.frame_start, scene.frame_end = 1, frames
    for frame in range(1, frames + 1):
        along = (frame - 1) / max(frames - 1, 1)
        camera.location = _around(-125 + 120 * along, 3.45 - 0.2 * along, 1.75 + 0.5 * along)
        camera.rotation_euler = (camera.location - _up(0.45)).to_track_quat("Z", "Y").to_euler("XYZ")
        camera.keyframe_insert("location", frame=frame)
        camera.keyframe_insert("rotation_euler", frame=frame)
    scene.frame_set(1)
