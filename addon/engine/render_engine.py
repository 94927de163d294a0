"""The field as a render engine: F12, Render Animation and the viewport's Rendered mode."""

import time
from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import explain
from viewsmith.exchange.process.requests import NO_DEPTH, cropped

from ..blender.cameras import camera_of
from ..blender.marking import ENGINE
from ..scene.settings import placed_field_of
from .client import shared_client
from .viewport import Viewport

_STRIP_PIXELS = 300_000  # Between strips Blender shows progress, and Esc is heard.


class ViewsmithEngine(bpy.types.RenderEngine):
    bl_idname = ENGINE
    bl_label = "Viewsmith"
    bl_use_eevee_viewport = True
    bl_use_shading_nodes_custom = False

    def update_render_passes(self, scene: Any = None, renderlayer: Any = None) -> None:
        self.register_pass(scene, renderlayer, "Combined", 4, "RGBA", "COLOR")
        if renderlayer.use_pass_z:
            self.register_pass(scene, renderlayer, "Depth", 1, "Z", "VALUE")

    def render(self, depsgraph: Any) -> None:  # type: ignore[override]
        try:
            self._render(depsgraph)
        except Exception as error:
            self.error_set(str(explain(error)))
            self.report({"ERROR"}, str(explain(error)))

    def view_update(self, context: Any, depsgraph: Any) -> None:
        self._viewport().scene_changed()

    def view_draw(self, context: Any, depsgraph: Any) -> None:
        self.update_stats("", self._viewport().draw(context))

    def _viewport(self) -> Viewport:
        # Not in `__init__`, whose arguments differ between Blender's versions.
        viewport: Viewport = self.__dict__.get("viewport") or self.__dict__.setdefault("viewport", Viewport())
        return viewport

    def _render(self, depsgraph: Any) -> None:
        field, client = placed_field_of(depsgraph.scene), shared_client()
        camera = self._bordered_camera(depsgraph)
        rows = max(1, _STRIP_PIXELS // camera.width)
        for top in range(0, camera.height, rows):
            strip = cropped(camera, 0, top, camera.width, min(rows, camera.height - top))
            ticket = client.ask(field, strip)
            while (reply := client.collect(ticket)) is None:
                if self.test_break():
                    return
                time.sleep(0.002)
            pixels = reply.pixels[::-1].reshape(-1, 5)
            depth = np.where(pixels[:, 4] < NO_DEPTH, pixels[:, 4] * field.placement.scale, NO_DEPTH)
            bottom = camera.height - top - strip.height
            result: Any = self.begin_result(0, bottom, strip.width, strip.height, layer=depsgraph.view_layer.name)
            for layer_pass in result.layers[0].passes:
                if layer_pass.name in ("Combined", "Depth"):
                    values = pixels[:, :4] if layer_pass.name == "Combined" else depth
                    layer_pass.rect.foreach_set(values.astype(np.float32).ravel())
            self.end_result(result)
            self.update_progress((top + strip.height) / camera.height)

    def _bordered_camera(self, depsgraph: Any) -> Camera:
        scene = depsgraph.scene_eval
        camera, render = camera_of((self.camera_override or scene.camera).evaluated_get(depsgraph), scene), scene.render
        if not render.use_border:
            return camera
        # Blender multiplies in single precision, and rounds down.
        border = [[render.border_min_x, render.border_min_y], [render.border_max_x, render.border_max_y]]
        corners = np.array(border, np.float32) * np.array([camera.width, camera.height], np.float32)
        (left, bottom), (right, top) = corners.astype(int).tolist()
        return cropped(camera, left, camera.height - top, right - left, top - bottom)


def offer_panels(offered: bool) -> None:
    """Without this, the Output, Camera and other tabs would be empty under our engine."""
    for engines in _engine_sets():
        (engines.add if offered else engines.discard)(ENGINE)


def _engine_sets() -> Iterator[set[str]]:
    for panel in bpy.types.Panel.__subclasses__():
        engines: set[str] = getattr(panel, "COMPAT_ENGINES", set())
        if "BLENDER_RENDER" in engines:
            yield engines
