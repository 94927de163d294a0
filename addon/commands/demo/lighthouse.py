"""The demo's scene, a lighthouse on an islet: textures, thin railings, glossy water and brass, a moving camera."""

import random
from typing import Any

import bpy

# isort: split
from mathutils import Vector  # As a Python module, Blender has this only once bpy is imported.

from .modelling import Part, animate_camera, around, light_by_sun, paint, pattern, up

_GROUND = 0.3


def build_demo_scene(scene: Any, size: int, frames: int) -> None:
    """Fill an empty scene."""
    _islet(scene)
    _lighthouse(scene, Vector((-0.12, 0.16, _GROUND)))
    _cottage(scene, Vector((0.36, -0.08, _GROUND)))
    _pines(scene)
    _pier_and_boat(scene)
    light_by_sun(scene)
    animate_camera(scene, frames, _camera_path)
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


def _islet(scene: bpy.types.Scene) -> None:
    with Part(scene, pattern("Plinth", "Wave", 5, (0.1, 0.04, 0.015), (0.2, 0.09, 0.035))) as plinth:
        plinth.rod(up(-0.2), up(-0.03), 1.12, 1.2, sides=96)
    with Part(scene, pattern("Sea", "Noise", 3, (0.0, 0.12, 0.28), (0.01, 0.36, 0.46), roughness=0.22)) as sea:
        sea.rod(up(-0.03), up(0), 1.16, sides=96)
    chance = random.Random(4)
    with Part(scene, pattern("Rocks", "Noise", 7, (0.13, 0.11, 0.1), (0.36, 0.3, 0.24))) as rocks:
        for degrees in range(0, 360, 20):
            width = chance.uniform(0.14, 0.2)
            rocks.ball(around(degrees, chance.uniform(0.6, 0.68), 0.09), (width, width, 0.21), rough=True)
        for degrees in (20, 75, 160, 215):
            rocks.ball(around(degrees, 0.98), (0.09, 0.08, 0.08), rough=True)
    with Part(scene, pattern("Grass", "Noise", 6, (0.05, 0.2, 0.02), (0.25, 0.42, 0.04))) as grass:
        grass.rod(up(0.2), up(_GROUND), 0.7, 0.64)


def _lighthouse(scene: bpy.types.Scene, foot: Vector) -> None:
    gallery = foot + up(0.85)
    with Part(scene, pattern("Tower", "Wave", 0.95, (0.6, 0.015, 0.01), (0.85, 0.82, 0.75), 0.5)) as tower:
        tower.rod(foot, gallery, 0.23, 0.15)
    with Part(scene, paint("Ironwork", (0.02, 0.025, 0.035), 0.5)) as iron:
        iron.rod(gallery, gallery + up(0.04), 0.18, 0.25)
        iron.railing([gallery + around(degrees, 0.24, 0.04) for degrees in range(0, 361, 30)], 0.1, 0.007)
        iron.railing([gallery + around(degrees, 0.125, 0.04) for degrees in range(0, 361, 60)], 0.19, 0.009)
        iron.rod(gallery + up(0.35), gallery + up(0.5), 0.008, sides=6)
        for degrees, height in ((-100, 0.08), (-60, 0.42), (-120, 0.72)):
            iron.box(foot + around(degrees, 0.21 - 0.095 * height, height), (0.06, 0.06, 0.1))
    with Part(scene, paint("Lamp", (1.0, 0.75, 0.2), 0.4)) as lamp:
        lamp.rod(gallery + up(0.04), gallery + up(0.23), 0.1)
    with Part(scene, paint("Brass", (0.9, 0.55, 0.2), 0.28, metallic=1)) as brass:
        brass.ball(gallery + up(0.28), (0.15, 0.15, 0.11))


def _cottage(scene: bpy.types.Scene, foot: Vector) -> None:
    with Part(scene, paint("Walls", (0.85, 0.78, 0.62))) as walls:
        walls.box(foot + up(0.11), (0.3, 0.38, 0.22))
        walls.box(foot + Vector((0.06, 0.1, 0.42)), (0.05, 0.05, 0.16))
        walls.railing([around(degrees, 0.6, _GROUND) for degrees in range(175, 266, 15)], 0.1, 0.009)
    with Part(scene, pattern("Roof", "Wave", 5, (0.35, 0.06, 0.02), (0.6, 0.16, 0.04))) as roof:
        roof.rod(foot + Vector((0, -0.22, 0.32)), foot + Vector((0, 0.22, 0.32)), 0.21, sides=3)
    with Part(scene, paint("Shutters", (0.02, 0.12, 0.35))) as shutters:
        shutters.box(foot + Vector((0, -0.19, 0.08)), (0.09, 0.02, 0.16))
        for along in (-0.09, 0.09):
            shutters.box(foot + Vector((0, along, 0.12)), (0.32, 0.08, 0.08))


def _pines(scene: bpy.types.Scene) -> None:
    with Part(scene, paint("Pines", (0.015, 0.14, 0.05))) as pines:
        for degrees, radius, height in ((50, 0.5, 0.55), (82, 0.56, 0.42), (170, 0.5, 0.48), (218, 0.42, 0.32)):
            for tier in range(3):
                skirt = around(degrees, radius, _GROUND + height * (0.05 + 0.25 * tier))
                pines.rod(skirt, skirt + up(height * 0.45), height * (0.27 - 0.06 * tier), 0, sides=8)


def _pier_and_boat(scene: bpy.types.Scene) -> None:
    with Part(scene, pattern("Pier", "Noise", 9, (0.25, 0.12, 0.04), (0.5, 0.3, 0.12))) as pier:
        for plank in range(6):
            pier.box((0.05, -0.76 - 0.062 * plank, 0.1), (0.22, 0.05, 0.02))
        for side in (-0.06, 0.16):
            pier.railing([Vector((side, -0.8 - 0.14 * post, 0)) for post in range(3)], 0.2, 0.01)
        pier.rod((0.58, -0.8, 0), (0.58, -0.8, 0.46), 0.008, sides=6)
    with Part(scene, paint("Boat", (0.9, 0.45, 0.02), 0.25)) as boat:
        boat.ball((0.58, -0.8, 0.02), (0.19, 0.08, 0.05))
    with Part(scene, paint("Pennant", (0.7, 0.02, 0.02))) as pennant:
        pennant.rod((0.58, -0.8, 0.41), (0.74, -0.8, 0.41), 0.045, 0, sides=4)


def _camera_path(along: float) -> tuple[Vector, Vector]:
    return around(-125 + 120 * along, 3.45 - 0.2 * along, 1.75 + 0.5 * along), up(0.45)
