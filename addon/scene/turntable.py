"""A camera that circles the subject once over the scene's frame range."""

import math
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.camera import Camera, focus_of, look_at
from viewsmith.exchange.errors import ViewsmithError

from ..blender.cameras import camera_of, shot_frames, viewport_depsgraph
from ..blender.marking import mark
from ..blender.surfaces import Array, read_surfaces
from ..rigs.subject import find_subject

_ELEVATION = math.radians(25)
_MARGIN = 1.05


def camera_may_move(scene: Any) -> bool:
    """A quick look, for the panel: nothing is played."""
    obj = scene.camera
    while obj is not None:
        if obj.animation_data or obj.constraints or getattr(obj.data, "animation_data", None):
            return True
        obj = obj.parent
    return _has_cuts(scene)


def add_turntable(scene: Any, chosen: frozenset[str], photographed_from: list[Camera]) -> None:
    """It becomes the active camera. With `photographed_from`, it goes where an imported dataset's cameras were."""
    if _has_cuts(scene):
        raise ViewsmithError(
            "Markers choose this scene's cameras, and would overrule a turntable.", "Unbind them first."
        )
    if photographed_from:
        centre, radius = _common_target(photographed_from), 0.0
    else:
        subject = find_subject(read_surfaces(viewport_depsgraph(scene)), None, chosen)
        centre, radius = subject.centre, subject.radius
    pivot = bpy.data.objects.new("Viewsmith Turntable", None)
    camera: Any = bpy.data.objects.new("Viewsmith Turntable Camera", bpy.data.cameras.new("Viewsmith Turntable"))
    for obj in (pivot, camera):
        mark(obj)
        scene.collection.objects.link(obj)
    lens = camera_of(camera, scene)
    if photographed_from:
        offsets = np.array([each.position - centre for each in photographed_from])
        reach, height = np.median(np.linalg.norm(offsets[:, :2], axis=1)), np.median(offsets[:, 2])
        camera.data.lens *= _half_view(lens) / _half_view(photographed_from[0])
    else:
        distance = _MARGIN * radius / math.sin(math.atan(_half_view(lens)))
        reach, height = distance * math.cos(_ELEVATION), distance * math.sin(_ELEVATION)
    camera.parent, pivot.location = pivot, tuple(centre)
    camera.matrix_basis = look_at(np.array([0, -reach, height]), np.zeros(3)).T.tolist()
    camera.data.clip_start, camera.data.clip_end = math.hypot(reach, height) / 100, math.hypot(reach, height) * 100
    frames = shot_frames(scene)
    for index, frame in enumerate(frames):
        pivot.rotation_euler.z = math.tau * index / len(frames)  # The last frame leads into the first.
        pivot.keyframe_insert("rotation_euler", index=2, frame=frame)
    pivot.rotation_euler.z = math.tau * min(max(scene.frame_current - frames[0], 0), len(frames) - 1) / len(frames)
    scene.camera = camera


def _has_cuts(scene: Any) -> bool:
    return any(marker.camera for marker in scene.timeline_markers)


def _half_view(camera: Camera) -> float:
    """The tangent of half the narrower angle of view."""
    return min(camera.width / camera.fx, camera.height / camera.fy) / 2


def _common_target(cameras: list[Camera]) -> Array:
    """The point nearest to all their lines of sight."""
    across = np.array([np.eye(3) - np.outer(camera.forward, camera.forward) for camera in cameras])
    if np.linalg.eigvalsh(across.mean(axis=0))[0] < 0.1:
        raise ViewsmithError(
            "The dataset's cameras all face one way, so a turntable would show what none of them saw.",
            "Animate a camera among them.",
        )
    return focus_of(cameras)[0]
