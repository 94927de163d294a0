"""The three scenes of `refine.py`, each with a shot of 250 frames.

    python benchmarks/refine_scenes.py DIR

They keep Blender's default light paths, denoiser and view transform.
"""

import math
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy

# isort: split
from mathutils import Vector

from viewsmith_addon.commands.demo.modelling import Part, animate_camera, around, light_by_sun, paint, pattern

FRAMES = 250
_COLOURS = ((0.7, 0.05, 0.03), (0.03, 0.2, 0.6), (0.8, 0.55, 0.04), (0.05, 0.4, 0.12), (0.45, 0.08, 0.5))


def hollows(scene: Any) -> None:
    """A cabinet with 18 pigeonholes, twice as deep as wide, and three pots. The camera goes once round it."""
    walls = (-0.6, -0.2, 0.2, 0.6)
    with Part(scene, pattern("Birch", "Noise", 6, (0.55, 0.38, 0.2), (0.85, 0.72, 0.5))) as cabinet:
        for place in walls:
            cabinet.box((place, 0, 0), (0.04, 1.7, 1.23))
            cabinet.box((0, 0, place), (1.23, 1.69, 0.04))
    with Part(scene, pattern("Lining", "Wave", 3, (0.1, 0.3, 0.6), (0.9, 0.9, 0.85))) as lining:
        lining.box((0, 0, 0), (1.2, 0.04, 1.2))
    chance = random.Random(1)
    holes = [(x, side, z) for x in (-0.4, 0, 0.4) for side in (-1, 1) for z in (-0.58, -0.18, 0.22)]
    for index, colour in enumerate(_COLOURS):
        with Part(scene, paint("Toys", colour, 0.5)) as toys:
            for x, side, z in holes[index :: len(_COLOURS)]:
                toys.ball((x + chance.uniform(-0.08, 0.08), side * chance.uniform(0.2, 0.4), z + 0.08), (0.08,) * 3)
                foot = Vector((x + chance.uniform(-0.1, 0.1), side * chance.uniform(0.5, 0.7), z))
                toys.rod(foot, foot + Vector((0, 0, 0.22)), 0.05, 0)
    with Part(scene, pattern("Pots", "Wave", 2.5, (0.5, 0.12, 0.04), (0.85, 0.7, 0.5))) as pots:
        for x, y in ((-0.3, -0.5), (0.28, 0), (-0.2, 0.5)):
            for degrees in range(0, 360, 18):
                stave = Vector((x, y, 0.62)) + around(degrees, 0.17)
                pots.rod(stave, stave + around(degrees, 0.05, 0.4), 0.036, sides=8)
    light_by_sun(scene)
    scene.render.film_transparent = True

    def path(along: float) -> tuple[Vector, Vector]:
        degrees = -130 + 360 * along
        distance = 5.6 - 1.6 * math.sin(math.radians(degrees)) ** 2
        return around(degrees, distance, 0.5 + 2.2 * math.sin(math.pi * along) ** 6), Vector((0, 0, 0.15))

    animate_camera(scene, FRAMES, path)


def interior(scene: Any) -> None:
    """A furnished room, lit by a lamp and a window. The camera walks in, and pans from the sofa to the bookcase."""
    with Part(scene, paint("Walls", (0.75, 0.72, 0.66))) as walls:
        for centre, size in (
            ((0, 0, 2.75), (6, 5, 0.1)),
            ((0, -2.55, 1.35), (6, 0.1, 2.7)),
            ((-3.05, 0, 1.35), (0.1, 5, 2.7)),
            ((3.05, 0, 1.35), (0.1, 5, 2.7)),
            ((0, 2.55, 0.45), (6, 0.1, 0.9)),
            ((0, 2.55, 2.5), (6, 0.1, 0.4)),
            ((-1.9, 2.55, 1.6), (2.2, 0.1, 1.4)),
            ((1.9, 2.55, 1.6), (2.2, 0.1, 1.4)),
        ):
            walls.box(centre, size)
        walls.box((0, 2.55, 1.6), (0.05, 0.05, 1.4))
        walls.box((0, 2.55, 1.7), (1.6, 0.04, 0.05))
    with Part(scene, pattern("Floor", "Noise", 4, (0.2, 0.1, 0.04), (0.4, 0.24, 0.1), 0.4)) as floor:
        floor.box((0, 0, -0.05), (6.2, 5.2, 0.1))
    with Part(scene, pattern("Rug", "Noise", 7, (0.35, 0.03, 0.03), (0.7, 0.55, 0.35), 1)) as rug:
        rug.box((-1.2, 0.6, 0.01), (1.8, 2.2, 0.02))
    with Part(scene, paint("Sofa", (0.04, 0.16, 0.25), 0.9)) as sofa:
        sofa.box((-2.5, 0.6, 0.25), (0.85, 1.9, 0.4))
        sofa.box((-2.85, 0.6, 0.5), (0.25, 1.95, 0.9))
        for y in (-0.4, 1.6):
            sofa.rod((-2.95, y, 0.5), (-2.05, y, 0.5), 0.15)
    _furnish(scene)
    light_by_sun(scene)
    scene.objects["Sun"].rotation_euler.z = math.radians(200)
    lamp: Any = bpy.data.lights.new("Lamp", "AREA")
    lamp.energy, lamp.size = 110, 1.5
    scene.collection.objects.link(bpy.data.objects.new("Lamp", lamp))
    scene.objects["Lamp"].location = (0, 0, 2.65)

    def path(along: float) -> tuple[Vector, Vector]:
        position = Vector((1.2 - 1.6 * math.sin(math.pi * along * 0.8), -2.1 + 1.9 * along, 1.5))
        return position, position + around(150 - 145 * along, 3, -0.6)

    animate_camera(scene, FRAMES, path)
    scene.camera.data.lens = 24


def _furnish(scene: Any) -> None:
    with Part(scene, pattern("Oak", "Noise", 8, (0.25, 0.13, 0.05), (0.42, 0.26, 0.11), 0.35)) as oak:
        for x, y, height, width in ((-1.2, 0.6, 0.42, 0.7), (1.2, 1.5, 0.75, 1.0), (0.4, 1.6, 0.45, 0.4)):
            oak.box((x, y, height), (width, width, 0.04))
            for degrees in range(45, 360, 90):
                foot = Vector((x, y, 0)) + around(degrees, 0.6 * width)
                oak.rod(foot, foot + Vector((0, 0, height)), 0.025, sides=8)
        for shelf in range(6):
            oak.box((2.82, 0.2, 0.1 + 0.4 * shelf), (0.35, 1.8, 0.03))
        for y in (-0.7, 1.1):
            oak.box((2.82, y, 1.06), (0.36, 0.04, 2.12))
    chance = random.Random(2)
    for index, colour in enumerate(_COLOURS):
        with Part(scene, paint("Things", colour, 0.5)) as things:
            for place in range(index, 90, len(_COLOURS)):
                shelf, slot, height = place // 18, (place * 7) % 18, chance.uniform(0.2, 0.33)
                if chance.random() < 0.8:
                    things.box((2.8, -0.58 + 0.092 * slot, 0.115 + 0.4 * shelf + height / 2), (0.22, 0.08, height))
            things.ball(Vector((1.2, 1.5, 0.84)) + around(72 * index, 0.2), (0.07,) * 3)
            things.box((-2.98, -0.5 + 0.55 * index, 1.7), (0.03, 0.4, 0.35 + 0.1 * (index % 3)))


def glossy(scene: Any) -> None:
    """Steel, brass and glaze on a polished slab. The camera swings round them as it closes in."""
    with Part(scene, pattern("Slab", "Noise", 2.5, (0.05, 0.05, 0.06), (0.45, 0.42, 0.38), 0.2)) as slab:
        slab.box((0, 0, -0.05), (30, 30, 0.1))
    with Part(scene, paint("Steel", (0.85, 0.85, 0.88), 0.12, metallic=1)) as steel:
        steel.ball((0, 0, 0.3), (0.3, 0.3, 0.3))
    with Part(scene, paint("Brass", (0.9, 0.6, 0.22), 0.25, metallic=1)) as brass:
        for tier in range(4):
            brass.rod((0.6, 0.3, 0.1 * tier), (0.6, 0.3, 0.1 * tier + 0.09), 0.24 - 0.045 * tier, sides=48)
    with Part(scene, pattern("Glaze", "Wave", 2, (0.02, 0.08, 0.4), (0.85, 0.85, 0.8), 0.08)) as vase:
        vase.ball((-0.5, 0.45, 0.3), (0.26, 0.26, 0.32))
        vase.rod((-0.5, 0.45, 0.55), (-0.5, 0.45, 0.8), 0.07, 0.12)
    for index, colour in enumerate(_COLOURS):
        with Part(scene, paint("Marbles", colour, 0.1)) as marbles:
            marbles.ball(around(190 + 38 * index, 0.52 + 0.08 * (index % 2), 0.08), (0.08,) * 3)
    light_by_sun(scene)

    def path(along: float) -> tuple[Vector, Vector]:
        return around(-160 + 130 * along, 3.2 - 1.6 * along, 1.6 - 0.7 * along), Vector((0, 0.05, 0.25))

    animate_camera(scene, FRAMES, path)


SCENES: dict[str, Callable[[Any], None]] = {"hollows": hollows, "interior": interior, "glossy": glossy}


def save_scene(name: str, path: Path) -> None:
    bpy.ops.wm.read_homefile(use_factory_startup=True, use_empty=True)
    scene: Any = bpy.context.scene
    SCENES[name](scene)
    scene.render.engine = "CYCLES"
    bpy.ops.wm.save_as_mainfile(filepath=str(path.absolute()))


if __name__ == "__main__":
    for name in SCENES:
        save_scene(name, Path(sys.argv[1], f"{name}.blend"))
