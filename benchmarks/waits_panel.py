"""The waits in Blender, through the operators. Each part has a new process with the bpy module. See `waits.py`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from waits_inputs import Bench, Part, Wait, elsewhere, many_splats, many_views, shot_cameras

_BlenderPart = Callable[[Bench, Any], Iterator[Wait]]  # It is given `bpy`.


def _timed(name: str, size: str, work: Callable[..., object], **arguments: object) -> Wait:
    started = time.perf_counter()
    work(**arguments)
    return Wait(name, size, time.perf_counter() - started)


def _enable(bench: Bench, bpy: Any) -> Wait:
    import viewsmith_addon

    bpy.ops.wm.read_factory_settings(use_empty=True)
    wait = _timed("Enabling the add-on", "", viewsmith_addon.register)
    bpy.context.scene.viewsmith.project_dir = str(bench.scratch / "project")
    return wait


def _with_field(bench: Bench, bpy: Any) -> None:
    """The run in a project, and a camera at 1080p that moves through the dataset's."""
    from viewsmith_addon.blender.cameras import pose_camera, set_render_grid

    _enable(bench, bpy)
    many_splats(replace(bench, scale=1), bench.scratch / "project/runs/splats-1")
    scene = bpy.context.scene
    scene.camera, scene.frame_end = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera")), bench.frames
    scene.collection.objects.link(scene.camera)
    for frame, camera in enumerate(shot_cameras(bench, bench.frames, 1080), 1):
        pose_camera(scene.camera, camera)
        set_render_grid(scene, camera)
        for path in ("location", "rotation_quaternion"):
            scene.camera.keyframe_insert(path, frame=frame)


def importing(bench: Bench, bpy: Any) -> Iterator[Wait]:
    operators = bpy.ops.viewsmith
    yield _enable(bench, bpy)
    many_splats(bench, bench.scratch / "project/runs/splats-1")
    yield _timed("**Import Splats**", f"{bench.scale} times the run's", operators.import_splats)
    yield _timed(
        "**Import Dataset**", f"{bench.views:,} views", operators.import_dataset, filepath=str(many_views(bench))
    )


def panel(bench: Bench, bpy: Any) -> Iterator[Wait]:
    _with_field(bench, bpy)
    operators, size = bpy.ops.viewsmith, f"{bench.frames} frames of 1080p"
    yield _timed("**Render**", size, operators.render_views)
    yield _timed("**Add to Compositor**", size, operators.wire_compositor)
    if bench.scale == 1:
        yield _timed("**Score Held-Out Views**", "", operators.score_held_out)


def viewport(bench: Bench, bpy: Any) -> Iterator[Wait]:
    """All but the drawing, which needs a window: `window_session.py` has one."""
    from viewsmith_addon.engine.client import shared_client
    from viewsmith_addon.scene.settings import placed_field_of
    from viewsmith_addon.worker.field_client import SharpeningPicture

    def follow(until: Callable[[], object]) -> None:
        while not until():
            time.sleep(0.01)  # As the viewport's timer does.
            picture.tick()

    _with_field(bench, bpy)
    started = time.perf_counter()
    bpy.ops.viewsmith.toggle_engine()
    picture, seconds = SharpeningPicture(shared_client(), placed_field_of(bpy.context.scene)), []
    for camera in shot_cameras(bench, 8, 1080):
        picture.look(camera)
        follow(lambda: not picture.is_behind)
        coarse = time.perf_counter() - started
        follow(lambda: not picture.is_busy)
        seconds.append((coarse, time.perf_counter() - started))
        started = time.perf_counter()
    yield Wait("Viewport, from switching the engine on to a picture", "1080p", seconds[0][0])
    for name, times in zip(("a picture", "a sharp one"), zip(*seconds[1:], strict=True), strict=True):
        yield Wait(f"Viewport, from a move to {name}", "1080p, the worst of 7", max(times))
    yield _timed("F12", "1080p", bpy.ops.render.render)


def capture(bench: Bench, bpy: Any) -> Iterator[Wait]:
    from capture_overhead import capture_and_plain_seconds, demo_file

    for size, triangles, views, side in (
        (f"{bench.views // 5} views of 96 px", 0, bench.views // 5, 96),
        (f"4 views of 400 px, {bench.scale / 5:g} M triangles", 200_000 * bench.scale, 4, 400),
    ):
        ours, plain = capture_and_plain_seconds(demo_file(bench.scratch, triangles), views, side, samples=8)
        yield Wait(f"Capture, {ours / plain - 1:+.0%} on Blender's own renders", size, ours)


def _waits_of(part: _BlenderPart, bench: Bench) -> list[Wait]:
    import bpy

    import viewsmith_addon

    try:
        return list(part(bench, bpy))
    finally:
        viewsmith_addon.unregister()


PARTS: dict[str, Part] = {
    part.__name__: partial(elsewhere, _waits_of, part) for part in (importing, panel, viewport, capture)
}
