"""The viewport's Rendered mode."""

import weakref
from typing import Any

import bpy
import gpu
import numpy as np
from gpu_extras.presets import draw_texture_2d

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import explain

from ..blender.redrawing import redraw
from ..scene.settings import placed_field_of
from ..worker.field_client import SharpeningPicture
from .client import shared_client

_POLL_SECONDS = 0.01
_ORTHO_DISTANCE_IN_WIDTHS = 50
_viewports: "weakref.WeakSet[Viewport]" = weakref.WeakSet()


class Viewport:
    def __init__(self) -> None:
        self.picture: SharpeningPicture | None = None
        self._scene_changed = True
        self._view: object = None
        self._problem = ""
        self._drawn: tuple[object, Any] = (None, None)  # Pixels, and their texture.
        _viewports.add(self)

    def scene_changed(self) -> None:
        self._scene_changed = True

    def draw(self, context: Any) -> str:
        """Returns the status line."""
        try:
            self._follow(context)
        except Exception as error:
            self.picture, self._problem = None, str(explain(error))
        if self.picture is None:
            return self._problem
        if self.picture.is_busy and not bpy.app.timers.is_registered(poll_viewports):
            bpy.app.timers.register(poll_viewports)
        if self.picture.pixels is None:
            return "Loading the field"
        self._draw_pixels(self.picture.pixels, context.region)
        return "Sharpening" if self.picture.is_busy else ""

    def poll(self) -> bool:
        """Returns whether there is something new to draw."""
        if (picture := self.picture) is None or not picture.is_busy:
            return False
        before = picture.pixels
        try:
            picture.tick()
        except Exception as error:
            self.picture, self._problem = None, str(explain(error))
        return self.picture is None or picture.pixels is not before

    def _follow(self, context: Any) -> None:
        # A failure stands until the scene changes, or each redraw would start another worker.
        if self._scene_changed or self.picture is not None:
            self._scene_changed = False
            field, client = placed_field_of(context.scene, may_measure=False), shared_client()
            if self.picture is None or (self.picture.field, self.picture.client) != (field, client):
                self.picture, self._view = SharpeningPicture(client, field), None
        region, view = context.region, context.region_data
        seen = (region.width, region.height, np.array(view.perspective_matrix).tobytes())
        if self.picture is not None and seen != self._view:
            self._view = seen
            matrices = np.array(view.window_matrix, float), np.array(view.view_matrix, float)
            self.picture.look(viewport_camera(region.width, region.height, *matrices))

    def _draw_pixels(self, pixels: Any, region: Any) -> None:
        if self._drawn[0] is not pixels:
            flat = np.ascontiguousarray(pixels[::-1, :, :4]).ravel()
            types: Any = gpu.types
            data = types.Buffer("FLOAT", len(flat), flat)
            self._drawn = pixels, types.GPUTexture(pixels.shape[1::-1], format="RGBA16F", data=data)
        gpu.state.blend_set("ALPHA_PREMULT")
        draw_texture_2d(self._drawn[1], (0, 0), region.width, region.height)
        gpu.state.blend_set("NONE")


def viewport_camera(width: int, height: int, clip_from_view: Any, view_from_world: Any) -> Camera:
    """An orthographic view is drawn as a long lens from far away."""
    pose = np.linalg.inv(view_from_world)
    pose[:3, :3] /= np.linalg.norm(pose[:3, :3], axis=0)
    distance, centre = 1.0, -clip_from_view[:2, 2]
    if clip_from_view[3, 3] == 1:
        distance, centre = _ORTHO_DISTANCE_IN_WIDTHS * 2 / clip_from_view[0, 0], clip_from_view[:2, 3]
        pose[:3, 3] += distance * pose[:3, 2]
    fx, fy = (float(clip_from_view[axis, axis] * side / 2 * distance) for axis, side in enumerate((width, height)))
    return Camera(width, height, fx, fy, float(1 + centre[0]) * width / 2, float(1 - centre[1]) * height / 2, pose)


def poll_viewports() -> float | None:
    if [viewport for viewport in _viewports if viewport.poll()]:
        redraw()
    return _POLL_SECONDS if any(viewport.picture and viewport.picture.is_busy for viewport in _viewports) else None


def stop_polling() -> None:
    if bpy.app.timers.is_registered(poll_viewports):
        bpy.app.timers.unregister(poll_viewports)
