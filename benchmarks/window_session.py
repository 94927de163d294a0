"""An artist's first session, played in a real Blender window: it takes screenshots, and times the add-on's timers.

    VIEWSMITH_PYTHON=$PWD/.venv/bin/python BLENDER_USER_RESOURCES=$(mktemp -d) \\
    xvfb-run -s "-screen 0 1400x1000x24" blender --factory-startup --enable-event-simulate -p 0 0 1400 1000 \\
        --python benchmarks/window_session.py -- dist/viewsmith-0.1.0.zip OUT splats

It installs the zip, and finds each button by moving the pointer over the sidebar until Blender names its operator.
"""

import importlib
import os
import statistics
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import bpy
import numpy as np

Script = Iterator[float]  # Yields the seconds to wait.
blender: Any = bpy
ZIP, OUT, METHOD = Path(sys.argv[-3]).absolute(), Path(sys.argv[-2]).absolute(), sys.argv[-1]


def addon(module: str) -> Any:
    return importlib.import_module(f"bl_ext.user_default.viewsmith.{module}")


class Artist:
    def __init__(self) -> None:
        self.window = blender.context.window_manager.windows[0]
        self.area = next(area for area in self.window.screen.areas if area.type == "VIEW_3D")
        self.sidebar = next(region for region in self.area.regions if region.type == "UI")

    def send(self, kind: str, value: str, x: int, y: int) -> Script:
        self.window.event_simulate(kind, value, x=x, y=y)
        yield 0.01

    def press(self, operator: str, share: float = 0.7) -> Script:
        """`share` says how far across the sidebar the button lies."""
        for y in range(self.sidebar.y + self.sidebar.height - 40, self.sidebar.y, -18):
            x = self.sidebar.x + int(share * self.sidebar.width)
            for nudge in (1, 0):  # The first move only leaves the button before.
                yield from self.send("MOUSEMOVE", "NOTHING", x + nudge, y)
            if f"bpy.ops.{operator}(" in self._operator_under_pointer():
                yield from self.send("LEFTMOUSE", "PRESS", x, y)
                yield from self.send("LEFTMOUSE", "RELEASE", x, y)
                yield from self.send("MOUSEMOVE", "NOTHING", self.area.x + 200, self.area.y + 50)
                return
        yield from self.look("failure")
        raise AssertionError(f"The sidebar has no button for {operator}.")

    def _operator_under_pointer(self) -> str:
        with blender.context.temp_override(window=self.window, area=self.area, region=self.sidebar):
            if not blender.ops.ui.copy_python_command_button.poll():
                return ""
            blender.ops.ui.copy_python_command_button()
        return str(blender.context.window_manager.clipboard)

    def unfold(self, *panels: Any) -> Script:
        """A panel's state is not in the API, so it is registered again under a name that Blender has not yet seen."""
        for panel in panels:
            blender.utils.unregister_class(panel)
            panel.bl_idname, panel.bl_options = f"{panel.bl_idname}_open", set()
            blender.utils.register_class(panel)
        yield 0.5

    def look(self, name: str) -> Script:
        self.area.tag_redraw()
        yield 0.7
        # Under Xvfb, Blender's own screenshots are black.
        dump = subprocess.run(["xwd", "-root", "-silent"], capture_output=True, check=True).stdout
        width, height = struct.unpack_from(">II", dump, 16)
        bgra = np.frombuffer(dump[-4 * width * height :], np.uint8).reshape(height, width, 4)
        (OUT / f"{name}.png").write_bytes(
            importlib.import_module("viewsmith.exchange.pictures").encode_png(bgra[..., 2::-1])
        )


def until(condition: Callable[[], object]) -> Script:
    while not condition():
        yield 0.005


def job_ends() -> Script:
    runner = addon("jobs.runner").runner
    assert runner.is_busy, "The button blocked Blender, or started nothing."
    yield from until(lambda: not runner.is_busy)
    assert runner.status.failure is None, runner.status.failure
    print("Outcome:", runner.status.outcome)
    yield 0.5


def record_times(owner: Any, name: str, when: Callable[[], object]) -> list[float]:
    original, times = getattr(owner, name), []

    def timed(*arguments: Any) -> Any:
        counts, started = when(), time.perf_counter()
        result = original(*arguments)
        times.extend([time.perf_counter() - started] if counts else [])
        return result

    setattr(owner, name, timed)
    return times


def set_up() -> Script:
    OUT.mkdir(parents=True)
    blender.ops.extensions.package_install_files(filepath=str(ZIP), repo="user_default", enable_on_install=True)
    blender.data.batch_remove(list(blender.data.objects))
    scene, artist = blender.context.scene, Artist()
    addon("commands.demo.lighthouse").build_demo_scene(scene, 256, 8)
    scene.viewsmith.views, scene.viewsmith.test_views, scene.viewsmith.size, scene.viewsmith.seconds = 30, 1, 256, 20
    scene.viewsmith.method = METHOD
    blender.ops.wm.save_as_mainfile(filepath=str(OUT / "lighthouse.blend"))
    artist.area.spaces[0].show_region_ui = True
    artist.area.spaces[0].region_3d.view_distance = 5
    yield 1.0
    artist.sidebar.active_panel_category = "Viewsmith"
    python = os.environ.pop("VIEWSMITH_PYTHON")
    yield from artist.look("1-not-installed")
    blender.context.preferences.addons["bl_ext.user_default.viewsmith"].preferences.python = python
    yield from artist.look("2-ready")


def train_and_compare(artist: Artist) -> Script:
    runner = addon("jobs.runner").runner

    def is_training() -> bool:
        return bool(runner.status.progress and runner.status.progress.step)

    ticks = record_times(addon("jobs.runner"), "tick", is_training)
    draws = record_times(addon("ui.panels"), "draw_status", is_training)
    yield from artist.press("viewsmith.run_all")
    yield from until(lambda: not runner.is_busy or (is_training() and runner.status.progress.fraction > 0.6))
    yield from artist.look("3-training")
    yield from artist.press("viewsmith.cancel")
    yield from until(lambda: not runner.is_busy)
    assert runner.status.cancelled
    yield from artist.look("4-stopped")
    for operator in ("continue_training", "render_views"):
        yield from artist.press(f"viewsmith.{operator}")
        yield from job_ends()
    print(f"Longest of {len(ticks)} ticks while training: {max(ticks) * 1000:.1f} ms")
    print(f"Longest of {len(draws)} panel draws while training: {max(draws) * 1000:.1f} ms")
    yield from artist.press("view3d.view_camera")
    yield from artist.look("5-field")
    yield from artist.press("viewsmith.compare")
    yield from job_ends()
    yield from artist.press("viewsmith.jump_to_worst", share=0.2)
    yield from artist.look("6-wipe")
    blender.context.scene.viewsmith.show = "error"
    yield from artist.look("7-error")


def time_a_move(viewport: Any, space: Any) -> Generator[float, None, float]:
    picture, started = viewport.picture, time.perf_counter()
    before = picture._passes
    space.region_3d.view_distance *= 0.98
    yield from until(lambda: picture._passes is not before and not picture.is_behind)
    drawn = viewport._drawn
    yield from until(lambda: drawn[0] is picture.pixels or viewport._drawn is not drawn)
    return time.perf_counter() - started


def use_the_engine(artist: Artist) -> Script:
    panels, space = addon("ui.panels"), artist.area.spaces[0]
    blender.utils.unregister_class(panels.ResultPanel)  # To make room.
    yield from artist.unfold(panels.UsePanel, panels.AdvancedPanel)
    yield from artist.press("viewsmith.toggle_engine")
    blender.utils.register_class(panels.ResultPanel)
    space.region_3d.view_perspective, space.shading.type = "PERSP", "RENDERED"
    viewports = addon("engine.viewport")._viewports
    yield from until(lambda: any(each.picture and each.picture.pixels is not None for each in viewports))
    viewport, waits = next(iter(viewports)), []
    picture = viewport.picture
    for _ in range(10):
        yield 0.6  # Into the midst of sharpening.
        waits.append((yield from time_a_move(viewport, space)))
    print(f"First image after a move: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s")
    yield from until(lambda: not picture.is_busy)
    yield 1.0
    started = time.perf_counter()
    artist.area.tag_redraw()
    yield 0.0
    print(f"Of that, Blender's own redraw: {time.perf_counter() - started:.2f} s")
    yield from artist.look("8-viewport")
    blender.context.preferences.view.render_display_type = "NONE"
    with blender.context.temp_override(window=artist.window):
        blender.ops.render.render("INVOKE_DEFAULT")
    yield 0.5
    yield from until(lambda: not blender.app.is_job_running("RENDER"))
    blender.data.images["Render Result"].save_render(str(OUT / "9-f12.png"))
    space.shading.type = "SOLID"
    yield 0.5
    blender.ops.preferences.addon_disable(module="bl_ext.user_default.viewsmith")
    assert not picture.client.worker.is_running()


def session() -> Script:
    yield from set_up()
    yield from train_and_compare(Artist())
    yield from use_the_engine(Artist())


def play(script: Script) -> float | None:
    try:
        return next(script)
    except StopIteration:
        print("The session ran to its end.", flush=True)
        blender.ops.wm.quit_blender()
    except Exception:
        traceback.print_exc()
        sys.stdout.flush()
        os._exit(1)
    return None


blender.context.preferences.view.show_splash = blender.context.preferences.view.use_save_prompt = False
_script = session()
blender.app.timers.register(lambda: play(_script), first_interval=1, persistent=True)
