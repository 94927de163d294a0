"""Blender judges the cameras: its own projection, and where its renderer puts a dot."""

import bpy
import numpy as np
import pytest
from capture_scenes import add, add_camera, aim, blender_pixels, frames_of, pixels, points_in_view, run_capture, save

from viewsmith.exchange.errors import ViewsmithError
from viewsmith_addon.blender.cameras import camera_of, pose_camera, set_render_grid, shot_cameras

EXACT_PX = 0.01
CASES = {
    "plain": {},
    "lens shift": {"shift_x": 0.1, "shift_y": -0.1},
    "portrait, auto fit": {"resolution_x": 1080, "resolution_y": 1920, "shift_x": 0.05},
    "vertical fit": {"sensor_fit": "VERTICAL", "shift_x": 0.1},
    "horizontal fit, portrait": {"sensor_fit": "HORIZONTAL", "resolution_x": 700, "shift_y": 0.1},
    "pixel aspect 1:2": {"pixel_aspect_y": 2, "shift_y": 0.1},
    "pixel aspect 2:1": {"pixel_aspect_x": 2, "shift_y": 0.1},
    "scaled camera": {"scale": (1, 1, 2)},
    "half resolution": {"resolution_percentage": 50},
}


def configure(obj, values):
    for name, value in values.items():
        setattr(next(each for each in (obj.data, bpy.context.scene.render, obj) if hasattr(each, name)), name, value)
    bpy.context.view_layer.update()


def error_px(camera, obj):
    points = points_in_view(camera)
    return np.abs(camera.project(points)[0] - blender_pixels(obj, points, (camera.width, camera.height))).max()


def errors_both_ways(scene, obj):
    camera = camera_of(obj, scene)
    exported = error_px(camera, obj)
    imported = add_camera(name="Imported")
    pose_camera(imported, camera)
    set_render_grid(scene, camera)
    return exported, error_px(camera, imported)


@pytest.mark.parametrize("case", CASES)
def test_awkward_cameras_match_blender_both_ways(scene, case):
    obj = add_camera((3, -7, 2))
    configure(obj, CASES[case])
    assert max(errors_both_ways(scene, obj)) < EXACT_PX


def test_random_cameras_match_blender_both_ways(scene):
    random = np.random.default_rng(1)
    obj = add_camera()
    for _ in range(200):
        values = {
            "lens": random.uniform(8, 120),
            "sensor_fit": random.choice(["AUTO", "HORIZONTAL", "VERTICAL"]),
            "location": random.uniform(-3, 3, 3),
            "rotation_euler": random.uniform(-4, 4, 3),
            "scale": random.uniform(0.1, 5, 3),
        }
        for pair, numbers in {
            ("sensor_width", "sensor_height"): random.uniform(20, 50, 2),
            ("shift_x", "shift_y"): random.uniform(-0.5, 0.5, 2),
            ("pixel_aspect_x", "pixel_aspect_y"): random.uniform(1, 2, 2),
            ("resolution_x", "resolution_y"): random.integers(200, 2000, 2).tolist(),
        }.items():
            values |= zip(pair, numbers, strict=True)
        configure(obj, values)
        assert max(errors_both_ways(scene, obj)) < EXACT_PX, values


def test_a_third_of_the_resolution_is_whole_pixels_as_blender_renders_them(scene, tmp_path):
    obj = add_camera()
    configure(obj, {"resolution_percentage": 33})
    camera = camera_of(obj, scene)
    scene.cycles.samples, scene.render.filepath = 1, str(tmp_path / "frame.png")
    bpy.ops.render.render(write_still=True)
    assert pixels(tmp_path / "frame.png").shape[:2] == (camera.height, camera.width) == (356, 633)
    # The renderer frames by the rounded size, of which `world_to_camera_view` knows nothing.
    configure(obj, {"resolution_x": 633, "resolution_y": 356, "resolution_percentage": 100})
    assert error_px(camera, obj) < EXACT_PX


def test_the_shot_follows_zoom_cuts_and_constraints_from_any_start_frame(scene):
    wide, close = add_camera(name="Wide"), add_camera((5, 1, 1), name="Close")
    for frame, lens in ((-2, 20), (3, 90)):
        wide.data.lens = lens
        wide.data.keyframe_insert("lens", frame=frame)
        aim(close, (5, frame, 1), frame=frame + 3)
    close.constraints.new("TRACK_TO").target = add("cube", location=(0, 0, 3))
    scene.timeline_markers.new("A", frame=0).camera = wide
    scene.timeline_markers.new("B", frame=4).camera = close
    scene.frame_start, scene.frame_end, scene.frame_step = 2, 6, 2
    scene.frame_set(3)
    close.hide_viewport = True
    cameras = shot_cameras(scene)
    assert (len(cameras), scene.frame_current, scene.camera) == (5, 3, wide)
    close.hide_viewport = False
    for frame, camera in enumerate(cameras, 2):
        scene.frame_set(frame)
        assert error_px(camera, wide if frame < 4 else close) < EXACT_PX
    assert cameras[0].fx < cameras[1].fx


@pytest.mark.parametrize("how", ["key", "driver"])
def test_a_camera_that_is_disabled_in_viewports_by_animation_is_followed(scene, tmp_path, how):
    add("cube")
    obj = add_camera()
    scene.frame_end = 2
    aim(obj, (0, -8, 0), frame=1)
    aim(obj, (3, -8, 0), frame=2)
    obj.hide_viewport = True
    if how == "key":
        obj.keyframe_insert("hide_viewport", frame=1)
    else:
        obj.driver_add("hide_viewport").driver.expression = "1"
    run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", rig="animation", test_views=0)
    assert np.allclose([frame.camera.position for frame in frames_of(tmp_path / "data")], [(0, -8, 0), (3, -8, 0)])


def test_a_camera_follows_a_surface_as_it_renders(scene, tmp_path):
    smoothing = add("cube").modifiers.new("Smooth", "SUBSURF")
    smoothing.levels, smoothing.render_levels = 0, 2
    obj = add_camera((4, -4, 4))
    wrap = obj.constraints.new("SHRINKWRAP")
    wrap.target, wrap.distance = scene.objects["Thing"], 2
    run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", rig="cameras", test_views=0)
    bpy.data.objects["Thing"].modifiers[0].levels = 2
    bpy.context.view_layer.update()
    assert np.allclose(
        frames_of(tmp_path / "data")[0].camera.position, bpy.context.scene.camera.matrix_world.translation
    )


def test_a_rendered_dot_is_where_the_camera_says(scene, tmp_path):
    dot = np.array([0.9, 0.4, -0.3])
    add("uv_sphere", radius=0.12, location=dot)
    obj = add_camera((1, -6, 2))
    awkward = {"shift_x": 0.1, "shift_y": -0.07, "sensor_fit": "VERTICAL", "pixel_aspect_y": 1.5, "scale": (1, 1, 2)}
    configure(obj, awkward | {"resolution_x": 300, "resolution_y": 200, "resolution_percentage": 33})
    scene.cycles.samples, scene.render.filepath = 256, str(tmp_path / "own.png")
    bpy.ops.render.render(write_still=True)
    run_capture(save(tmp_path / "dot.blend"), tmp_path / "data", rig="cameras", size=(99, 99), samples=256)
    frame = frames_of(tmp_path / "data")[0]
    for picture in (tmp_path / "own.png", tmp_path / "data" / frame.image):
        alpha = pixels(picture)[..., 3]
        centroid = [np.average(axis + 0.5, weights=alpha) for axis in np.indices(alpha.shape)[::-1]]
        assert np.abs(centroid - frame.camera.project(dot)[0]).max() < 0.02


@pytest.mark.parametrize(("kind", "word"), [("ORTHO", "orthographic"), ("PANO", "panoramic")])
@pytest.mark.parametrize("rig", ["cameras", "animation", "shot"])
def test_other_projections_are_refused_by_name(scene, tmp_path, kind, word, rig):
    add("cube")
    add_camera(name="Überblick").data.type = kind
    with pytest.raises(ViewsmithError, match=f'"Überblick" is {word}'):
        run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", rig=rig)
    assert not (tmp_path / "data").exists()


def test_mirrored_and_skewed_cameras_are_refused(scene):
    obj = add_camera((3, -7, 2))
    configure(obj, {"scale": (-1, 1, 1)})
    with pytest.raises(ViewsmithError, match="mirrored"):
        camera_of(obj, scene)
    configure(obj, {"scale": (1, 1, 1), "parent": add("cube")})
    configure(obj.parent, {"scale": (1, 3, 1)})
    with pytest.raises(ViewsmithError, match="skewed"):
        camera_of(obj, scene)
