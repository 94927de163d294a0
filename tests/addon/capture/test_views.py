"""What the rendered views hold, and what they are free of."""

import ctypes.util
import json
import sys

import bpy
import numpy as np
import pytest
from capture_scenes import TINY, add, add_camera, aim, contents, frames_of, pixels, run_capture, save, write_picture

from viewsmith.exchange.files.ply import read_vertices
from viewsmith.exchange.files.transforms import read_transforms
from viewsmith_addon.blender.blend_files import missing_files
from viewsmith_addon.blender.compat import set_file_format
from viewsmith_addon.blender.marking import mark
from viewsmith_addon.capture.dataset import capture

NEEDS_OPENGL = pytest.mark.skipif(
    sys.platform == "linux" and not ctypes.util.find_library("EGL_mesa"), reason="Eevee needs Mesa's EGL library"
)


def hijack_cameras(scene):
    scene.timeline_markers.new("Cut", frame=0).camera = add_camera((0, 9, 0), (0, 20, 0), "Elsewhere")
    scene.frame_step = 2
    scene.render.use_border = scene.render.use_crop_to_border = scene.render.use_multiview = True
    scene.render.border_max_x = 0.4


def blur(scene):
    scene.camera.data.dof.use_dof, scene.camera.data.dof.aperture_fstop = True, 0.1
    scene.render.use_motion_blur, scene.render.motion_blur_shutter = True, 1


def composite(scene):
    if bpy.app.version >= (5, 0):
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Look", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        source, output = tree.nodes.new("CompositorNodeRLayers"), tree.nodes.new("NodeGroupOutput")
    else:
        scene.use_nodes = True
        tree = scene.node_tree
        source, output = tree.nodes["Render Layers"], tree.nodes["Composite"]
    invert = tree.nodes.new("CompositorNodeInvert")
    tree.links.new(source.outputs[0], invert.inputs["Color"])
    tree.links.new(invert.outputs[0], output.inputs[0])


def edit_strips(scene):
    editor = scene.sequence_editor_create()
    length = {"length": 50} if bpy.app.version >= (5, 0) else {"frame_end": 50}
    strips = editor.strips if hasattr(editor, "strips") else editor.sequences
    strips.new_effect("Colour", "COLOR", 1, 1, **length)


def output_video(scene):
    settings = scene.render.image_settings
    if hasattr(settings, "media_type"):
        settings.media_type = "VIDEO"
    settings.file_format, scene.render.filepath = "FFMPEG", "//renders/final.mp4"


def output_styled_stills(scene):
    settings = scene.render.image_settings
    set_file_format(settings, "JPEG")
    settings.color_mode, settings.color_management = "BW", "OVERRIDE"
    settings.view_settings.exposure = 3
    scene.render.use_stamp, scene.render.dither_intensity = True, 2


def add_layers(scene):
    scene.view_layers.new("Clay").material_override = bpy.data.materials.new("Clay")
    scene.view_layers.move(1, 0)


def add_our_own_things(scene):
    mark(add("cube", size=3))
    ours, inside = bpy.data.collections.new("Ours"), add("cube", size=4)
    scene.collection.children.link(ours)
    scene.collection.objects.unlink(inside)
    ours.objects.link(inside)
    mark(ours)


def use_a_wide_gamut_display(scene):
    scene.display_settings.display_device = "Display P3"


@pytest.mark.parametrize("rig", ["sphere", "cameras"])
@pytest.mark.parametrize(
    "habit",
    [
        hijack_cameras,
        blur,
        composite,
        edit_strips,
        output_video,
        output_styled_stills,
        add_layers,
        add_our_own_things,
        use_a_wide_gamut_display,
    ],
)
def test_the_artists_output_habits_change_no_view(scene, tmp_path, habit, rig):
    cube = add("cube", colour=(0.5, 0.2, 0.1))
    aim(cube, (0, 0, 0), (1, 1, 1), frame=1)
    aim(cube, (2, 0, 0), (1, -1, 1), frame=2)
    add_camera()
    run_capture(save(tmp_path / "plain.blend"), tmp_path / "plain", rig=rig, views=2, test_views=0)
    habit(bpy.context.scene)
    if "Elsewhere" in bpy.data.objects:
        bpy.data.objects["Elsewhere"].hide_render = rig == "cameras"
    blend = save(tmp_path / "habit.blend")
    saved = blend.read_bytes()
    run_capture(blend, tmp_path / "habit", rig=rig, views=2, test_views=0)
    assert contents(tmp_path / "habit") == contents(tmp_path / "plain")
    assert pixels(tmp_path / "habit/train/0001.png")[..., 3].max() == 255
    assert blend.read_bytes() == saved
    assert {path.name for path in tmp_path.iterdir()} == {"plain", "plain.blend", "habit", "habit.blend"}


def seed_points(dataset):
    vertices = read_vertices(dataset / "points3d.ply")
    return vertices.columns(("x", "y", "z"), float), vertices.columns(("red", "green", "blue"), float)


@pytest.mark.parametrize(("frame", "height"), [(None, 0), (3, 1)])
def test_every_view_shows_one_moment(scene, tmp_path, frame, height):
    cube, camera = add("cube"), add_camera()
    for key in (1, 3):
        cube.location.z = key // 2
        cube.keyframe_insert("location", frame=key)
        aim(camera, (3 * key - 6, -9, 3), frame=key)
    scene.frame_end = 3
    result = run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", rig="animation", frame=frame)
    assert result["frame"] == (frame or 1)
    assert np.allclose(np.abs(seed_points(tmp_path / "data")[0] - (0, 0, height)).max(1), 1, atol=1e-3)


@pytest.mark.parametrize("kind", ["rigid body", "cloth"])
def test_a_simulation_is_played_up_to_the_moment(scene, tmp_path, kind):
    cube = add("cube")
    if kind == "cloth":
        cube.modifiers.new("Cloth", "CLOTH").settings.air_damping = 0
    else:
        bpy.ops.rigidbody.object_add()
    add_camera()
    blend = save(tmp_path / "scene.blend")
    for frame in range(1, 26):
        scene.frame_set(frame)
    fallen = cube.evaluated_get(bpy.context.evaluated_depsgraph_get())
    top = max((fallen.matrix_world @ vertex.co).z for vertex in fallen.data.vertices)
    run_capture(blend, tmp_path / "data", frame=25, rig="auto")
    assert seed_points(tmp_path / "data")[0][:, 2].max() == pytest.approx(top, abs=0.01) and top < -1


@pytest.mark.parametrize(
    ("engine", "world"),
    [("CYCLES", "transparent"), ("CYCLES", "visible"), pytest.param("BLENDER_EEVEE", "visible", marks=NEEDS_OPENGL)],
)
def test_passes_describe_the_surface_at_each_pixel(scene, tmp_path, engine, world):
    normal = np.array(add("plane", size=3, colour=(1, 0, 0.2140), rotation=(0.9, 0.3, 0)).rotation_euler.to_matrix())[
        :, 2
    ]
    add_camera((1, -6, 3)).data.shift_y = 0.05
    options = {"engine": engine, "world": world, "normals": True, "masks": True, "size": (64, 64), "test_views": 0}
    data = tmp_path / "data"
    run_capture(save(tmp_path / "scene.blend"), data, rig="cameras", **options)
    frame = frames_of(data)[0]
    depth, normals, mask = np.load(data / frame.depth), np.load(data / frame.normal), pixels(data / frame.mask)[..., 0]
    alpha = pixels(data / frame.image)[..., 3]
    assert depth.shape == (36, 64) and depth[0, 0] == mask[0, 0] == 0 and not normals[0, 0].any()
    assert alpha[0, 0] == (255 if world == "visible" else 0)
    assert mask[18, 32] == 255 and np.allclose(normals[18, 32], normal, atol=0.01)
    points, colours = seed_points(data)
    assert len(points) > 300
    assert np.abs(points @ normal).max() < (1e-4 if engine == "CYCLES" else 0.05)
    assert tuple(np.median(colours, axis=0)) == pytest.approx((255, 0, 127.5), abs=1)


@pytest.mark.parametrize("transform", ["Standard", "AgX", "Filmic"])
def test_colour_is_tone_mapped_once_and_straight_up_to_the_edge(scene, tmp_path, transform):
    add("uv_sphere", colour=(2, 0.3, 0.05))
    add_camera()
    scene.view_settings.view_transform, scene.render.dither_intensity = transform, 0
    scene.render.resolution_x = scene.render.resolution_y = 32
    scene.cycles.samples, scene.render.filepath = 4, str(tmp_path / "own.png")
    bpy.ops.render.render(write_still=True)
    scene.render.dither_intensity = 1
    run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", samples=16)
    assert read_transforms(tmp_path / "data/transforms_train.json").view_transform == transform
    view = pixels(tmp_path / "data/train/0001.png").astype(int)
    assert ((view[..., 3] > 0) & (view[..., 3] < 200)).sum() > 20
    assert (view[view[..., 3] == 255][:, :3] == pixels(tmp_path / "own.png")[16, 16, :3]).all()
    assert np.abs(view[view[..., 3] > 0][:, :3] - view[12, 12, :3]).max() <= 1


def test_the_layout_is_what_nerf_synthetic_loaders_read(scene, tmp_path):
    add("cube")
    blend = save(tmp_path / "private name.blend")
    run_capture(blend, tmp_path / "data", rig="hemisphere", val_views=2, depth=False)
    for split, count in {"train": 3, "val": 2, "test": 1}.items():
        content = json.loads((tmp_path / f"data/transforms_{split}.json").read_text())
        assert content["camera_angle_x"] == pytest.approx(0.6911112)
        assert len(content["frames"]) == count
        for frame in content["frames"]:
            image = tmp_path / "data" / f"{frame['file_path']}.png"
            assert pixels(image)[12, 12].tolist() == [255, 0, 0, 255]
            assert b"private name" not in image.read_bytes()


def test_a_tiny_subject_in_a_large_scene_is_not_clipped_away(scene, tmp_path):
    add("ico_sphere", "Bead", radius=0.01)
    add("cube", "Shed", (0, 0, 1), location=(40, 0, 0))
    run_capture(save(tmp_path / "scene.blend"), tmp_path / "data", subject=("Bead",))
    for frame in frames_of(tmp_path / "data"):
        assert pixels(tmp_path / "data" / frame.image)[12, 12].tolist() == [255, 0, 0, 255]
        assert 0.02 < np.load(tmp_path / "data" / frame.depth)[12, 12] < 0.025


def test_a_missing_texture_is_named(scene, tmp_path):
    texture = write_picture(tmp_path / "wood.png", np.full((4, 4, 4), 255))
    nodes = add("cube").data.materials[0].node_tree.nodes
    nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(str(texture))
    assert missing_files() == []
    texture.unlink()
    events = []
    capture(scene, TINY, tmp_path / "data", report=events.append)
    assert any(str(texture) in getattr(event, "text", "") for event in events)
