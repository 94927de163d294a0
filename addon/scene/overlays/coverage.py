"""The poorly covered surface in the viewport, as one object of small red marks."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.files.ply import read_vertices

from ...blender.marking import (
    COVERAGE,
    is_marked,
    mark,
)
from .guides import Guide

_GUIDE = Guide("Viewsmith Coverage", COVERAGE)
_MOST_MARKS = 4000
_MARK_SIZE = 0.006  # Of the extent of them all
_RED = (1.0, 0.05, 0.0, 1.0)
_CORNERS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
_FACES = np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])

hide, is_shown = _GUIDE.hide, _GUIDE.is_shown


def show(scene: bpy.types.Scene, file: Path) -> int:
    """Returns the number of points in `file`."""
    poor = read_vertices(file).columns("xyz", np.float64)
    points = poor[:: len(poor) // _MOST_MARKS + 1]
    extent = np.linalg.norm(np.ptp(np.quantile(points, [0.05, 0.95], axis=0), axis=0)) if len(points) else 0
    corners = points[:, None] + _CORNERS * _MARK_SIZE * (extent or 1)
    faces = _FACES + len(_CORNERS) * np.arange(len(points))[:, None, None]
    marks = _GUIDE.show(scene, corners.reshape(-1, 3), faces=faces.reshape(-1, 3))
    marks.color = _RED
    marks.data.materials.append(_material())
    return len(poor)


def _material() -> Any:
    ours = (each for each in bpy.data.materials if each.name.startswith(_GUIDE.name) and is_marked(each))
    material: Any = next(ours, None) or bpy.data.materials.new(_GUIDE.name)
    material.diffuse_color = _RED
    if material.node_tree and (shader := material.node_tree.nodes.get("Principled BSDF")):
        shader.inputs["Base Color"].default_value = _RED
    mark(material)
    return material
