"""Blender's cameras as exact pinholes, and back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix
from numpy.typing import NDArray

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.capture import MIN_SIDE_PX

from .marking import is_marked

_REFUSED_TYPES = {"ORTHO": "orthographic", "PANO": "panoramic"}
_LENS_RANGE_MM = (1.0, 5000.0)


def render_size(scene: bpy.types.Scene) -> tuple[int, int]:
    """Blender rounds the scaled resolution down."""
    render = scene.render
    width, height = (side * render.resolution_percentage // 100 for side in (render.resolution_x, render.resolution_y))
    return max(width, 1), max(height, 1)


def with_longer_side(camera: Camera, pixels: int) -> Camera:
    """The same framing, on a grid that Blender can render."""
    scale = pixels / max(camera.width, camera.height)
    return camera.resized(*(max(MIN_SIDE_PX, round(side * scale)) for side in (camera.width, camera.height)))


def camera_of(obj: bpy.types.Object, scene: bpy.types.Scene) -> Camera:
    """What `obj` sees now, at the scene's render size. Pass an evaluated object, or update the view layer first."""
    return camera_on_grid(obj, render_size(scene), scene.render.pixel_aspect_y / scene.render.pixel_aspect_x)


def camera_on_grid(obj: bpy.types.Object, size: tuple[int, int], pixel_height: float = 1.0) -> Camera:
    """What `obj` sees on a grid of `size` pixels, each `pixel_height` times as high as it is wide."""
    lens = _perspective_lens(obj)
    width, height = size
    fit = lens.sensor_fit
    sensor_mm = lens.sensor_height if fit == "VERTICAL" else lens.sensor_width
    # The side that the sensor spans, in pixel widths. Shifts are fractions of it too.
    span = {"HORIZONTAL": width, "VERTICAL": height * pixel_height, "AUTO": max(width, height * pixel_height)}[fit]
    fx = lens.lens / sensor_mm * span
    cx, cy = width / 2 - lens.shift_x * span, height / 2 + lens.shift_y * span / pixel_height
    return Camera(width, height, fx, fx / pixel_height, cx, cy, _rigid_pose(obj))


def pose_camera(obj: bpy.types.Object, camera: Camera) -> None:
    """Make the parentless `obj` see what `camera` sees, once `set_render_grid` has given the scene its pixels."""
    lens: Any = obj.data
    lens.type, lens.sensor_fit = "PERSP", "HORIZONTAL"
    lens.lens = float(np.clip(36 * camera.fx / camera.width, *_LENS_RANGE_MM))
    lens.sensor_width = lens.lens * camera.width / camera.fx
    lens.shift_x = 0.5 - camera.cx / camera.width
    lens.shift_y = (camera.cy - camera.height / 2) / camera.width * camera.fx / camera.fy
    # Euler angles lose precision near a quarter turn.
    obj.rotation_mode = "QUATERNION"
    obj.matrix_world = Matrix(camera.world_from_camera.tolist())


def set_render_grid(scene: bpy.types.Scene, camera: Camera) -> None:
    render, pixel_height = scene.render, camera.fx / camera.fy
    render.resolution_x, render.resolution_y, render.resolution_percentage = camera.width, camera.height, 100
    render.pixel_aspect_x, render.pixel_aspect_y = max(1, 1 / pixel_height), max(1, pixel_height)


def shot_frames(scene: bpy.types.Scene) -> range:
    """Every frame of the shot, whatever the frame step."""
    return range(scene.frame_start, scene.frame_end + 1)


def shot_cameras(scene: bpy.types.Scene, frames: Sequence[int] | None = None) -> list[Camera]:
    """The active camera at each frame (by default `shot_frames`), following marker cuts, at the render size.

    This plays the scene through, which takes time and drops unkeyed changes to animated values: from a window, prefer
    the background command `shot`.
    """
    with _keeping_frame_and_camera(scene):
        return [camera_of(obj, scene) for obj in play_shot(scene, shot_frames(scene) if frames is None else frames)]


def play_shot(scene: bpy.types.Scene, frames: Sequence[int]) -> Iterator[bpy.types.Object]:
    """Go to each frame in turn, and yield its evaluated camera."""
    for frame in frames:
        scene.frame_set(frame)  # Also follows the markers.
        if scene.camera is None:
            raise ViewsmithError(
                f'Scene "{scene.name}" has no active camera.',
                "Add a camera, and choose it under Scene Properties > Scene > Camera.",
            )
        yield scene.camera.evaluated_get(viewport_depsgraph(scene))


def scene_cameras(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """The artist's cameras, evaluated and in order of name. One that is disabled for rendering is left out."""
    depsgraph = viewport_depsgraph(scene)
    cameras = [
        obj.evaluated_get(depsgraph)
        for obj in sorted(depsgraph.view_layer.objects, key=lambda obj: obj.name)
        if obj.type == "CAMERA" and not obj.hide_render and not is_marked(obj)
    ]
    if not cameras:
        raise ViewsmithError(f'Scene "{scene.name}" has no cameras of its own.', "Add some, or choose another rig.")
    return cameras


def viewport_depsgraph(scene: bpy.types.Scene) -> bpy.types.Depsgraph:
    layer = bpy.context.view_layer if bpy.context.scene == scene else scene.view_layers[0]
    with bpy.context.temp_override(scene=scene, view_layer=layer):
        return bpy.context.evaluated_depsgraph_get()


@contextmanager
def _keeping_frame_and_camera(scene: bpy.types.Scene) -> Iterator[None]:
    frame, subframe, camera = scene.frame_current, scene.frame_subframe, scene.camera
    try:
        yield
    finally:
        scene.frame_set(frame, subframe=subframe)
        scene.camera = camera


def _perspective_lens(obj: Any) -> bpy.types.Camera:
    if obj.type != "CAMERA":
        raise ViewsmithError(f'"{obj.name}" acts as a camera but is not one.', "Make a real camera the active one.")
    if obj.data.type != "PERSP":
        raise ViewsmithError(
            f'Camera "{obj.name}" is {_REFUSED_TYPES.get(obj.data.type, "a custom camera")}, and Viewsmith works with '
            "perspective cameras only.",
            "Set its type to Perspective in the camera's Lens panel.",
        )
    return obj.data


def _rigid_pose(obj: bpy.types.Object) -> NDArray[np.float64]:
    """Blender renders without a camera's scale, but would mirror or skew the picture with it."""
    pose = np.array(obj.matrix_world, np.float64)
    axes = pose[:3, :3] / np.maximum(np.linalg.norm(pose[:3, :3], axis=0), 1e-30)
    if np.linalg.det(axes) < 0 or not np.allclose(axes.T @ axes, np.eye(3), atol=1e-5):
        raise ViewsmithError(
            f'Camera "{obj.name}" is mirrored, skewed or flattened by its own scale or by that of a parent.',
            "Give the camera a positive scale, and its parents the same positive scale on every axis.",
        )
    left, _, right = np.linalg.svd(axes)
    pose[:3, :3] = left @ right
    return pose
