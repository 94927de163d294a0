"""The rig in the viewport, as one wire object."""

import bpy
import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.options.capture import CaptureSettings

from ...blender.cameras import viewport_depsgraph
from ...blender.marking import RIG_PREVIEW
from ...blender.surfaces import Array, read_surfaces
from ...rigs.planning import plan_views, read_rig_inputs
from .guides import Guide

_GUIDE = Guide("Viewsmith Rig", RIG_PREVIEW)
# A pyramid from the camera to its frame, and a triangle on top to show which way is up.
_OUTLINE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0.5, -0.3]])
_EDGES = np.array([[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1], [1, 5], [2, 5]])

hide_rig, is_shown = _GUIDE.hide, _GUIDE.is_shown


def show_rig(scene: bpy.types.Scene, settings: CaptureSettings) -> int:
    """Draw the views that `settings` would capture, in place of any earlier preview. Returns their number."""
    inputs = read_rig_inputs(scene, settings)
    surfaces = read_surfaces(viewport_depsgraph(scene), without=settings.guide)
    cameras = [camera for split in plan_views(settings, inputs, surfaces).values() for camera in split]
    length = drawing_size(cameras)
    vertices = np.concatenate([_pyramid(camera, length) for camera in cameras])
    edges = _EDGES + (len(_OUTLINE) + 1) * np.arange(len(cameras))[:, None, None]
    _GUIDE.show(scene, vertices, edges.reshape(-1, 2))
    return len(cameras)


def drawing_size(cameras: list[Camera]) -> float:
    """How long to draw these cameras, so that they show without hiding each other."""
    extent = float(np.linalg.norm(np.ptp([camera.position for camera in cameras], axis=0)))
    return 0.25 * extent / np.sqrt(len(cameras) + 16) or 1.0


def _pyramid(camera: Camera, length: float) -> Array:
    frame = camera.unproject(_OUTLINE * (camera.width, camera.height), np.full(len(_OUTLINE), length))
    return np.vstack([camera.position, frame])
