from dataclasses import replace
from itertools import combinations

import bpy
import numpy as np
import pytest
from capture_scenes import TINY, add, add_camera, aim, plan

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.transforms import shared_angle_x
from viewsmith.exchange.options.capture import RIGS
from viewsmith_addon.blender.cameras import shot_cameras
from viewsmith_addon.blender.surfaces import box_corners
from viewsmith_addon.rigs.viewpoints import NERF_SYNTHETIC_ANGLE
from viewsmith_addon.scene.overlays.rig_preview import hide_rig, is_shown, show_rig


def assert_framed(cameras, low, high):
    """Each view shows the whole box, and some view is nearly filled by it."""
    corners = box_corners(np.array(low), np.array(high))
    reach = [np.abs(camera.project(corners)[0] / (camera.width, camera.height) - 0.5).max() for camera in cameras]
    assert 0.4 < max(reach) < 0.5


def positions(cameras):
    return np.array([camera.position for camera in cameras])


def moving_camera(scene):
    camera = add_camera()
    scene.frame_start, scene.frame_end = 5, 14
    aim(camera, (-3, -5, 1), frame=5)
    aim(camera, (3, -4, 2), frame=14)
    return camera


@pytest.mark.parametrize("rig", ["sphere", "hemisphere"])
def test_views_are_evenly_spread(scene, rig):
    add("cube", location=(5, 0, 1))
    cameras = plan(rig=rig, views=60, size=(40, 24))["train"]
    assert_framed(cameras, (4, -1, 0), (6, 1, 2))
    ways = -np.array([camera.forward for camera in cameras])
    gaps = np.sort(np.linalg.norm(ways[:, None] - ways, axis=2), axis=1)[:, 1]
    assert gaps.max() < 1.6 * gaps.min()
    assert ways[:, 2].min() > 0 if rig == "hemisphere" else np.abs(ways.mean(0)).max() < 0.02


@pytest.mark.parametrize("backdrop", ["plane", "slab", "block", "sweep", "floor and askew wall", "dome"])
@pytest.mark.parametrize("with_camera", [False, True])
def test_a_huge_backdrop_is_not_the_subject(scene, backdrop, with_camera):
    add("cube", location=(0, 0, 1))
    add("cube", size=0.1, location=(0.5, 0.5, 1.9))
    if backdrop == "dome":
        add("uv_sphere", radius=200)
    elif backdrop == "sweep":
        sweep = add("plane").data
        sweep.clear_geometry()
        profile = [(-7, 0), (5, 0), (7, 2), (7, 10)]
        sweep.from_pydata(
            [(x, *at) for at in profile for x in (-9, 9)], [], [(n, n + 1, n + 3, n + 2) for n in (0, 2, 4)]
        )
    elif backdrop in {"slab", "block"}:
        depth = 1 if backdrop == "slab" else 100
        add("cube", location=(0, 0, -depth)).scale = (100, 100, depth)
    else:
        add("plane", size=1000)
    if "wall" in backdrop:
        add("plane", size=100, location=(20, 20, 0), rotation=(np.pi / 2, 0, -np.pi / 4))
    if with_camera:
        add_camera()
    cameras = plan(rig="auto", views=30)["train"]
    assert_framed(cameras, (-1, -1, 0), (1, 1, 2))
    assert positions(cameras)[:, 2].min() > 0


def test_the_ground_before_a_still_camera_is_captured(scene):
    add("cube", location=(0, 0, 1))
    add("plane", size=1000)
    add_camera((0, -30, 4))
    foreground = np.array([0.0, -15, 0])
    seen = [camera.project(foreground) for camera in plan(rig="auto", views=16)["train"]]
    assert sum(0 < depth < 18 and (np.abs(pixel - 12) < 12).all() for pixel, depth in seen) >= 3


def test_a_flat_thing_that_the_camera_frames_is_the_subject(scene):
    add("cube").scale = (1, 1, 0.05)
    add("cube", size=0.05, location=(0, 0, 0.02))
    add_camera()
    assert_framed(plan(views=30)["train"], (-1, -1, -0.05), (1, 1, 0.05))


@pytest.mark.parametrize("with_camera", [False, True])
def test_a_body_is_no_backdrop_for_what_it_hides_or_wears(scene, with_camera):
    add("cube", "Body")
    add("cube", "Heart", size=0.1)
    add("cube", "Button", size=0.1, location=(0, -0.2, 0.1))
    if with_camera:
        add_camera((0, -1.5, 0))
    assert_framed(plan(views=30)["train"], (-1, -1, -1), (1, 1, 1))


def test_bounds_come_from_what_renders(scene):
    add("cube", "Not rendered", location=(50, 0, 0)).hide_render = True
    add("cube", "Unseen by the camera", location=(0, 50, 0)).visible_camera = False
    shelf, tucked = bpy.data.collections.new("Shelf"), add("cube", location=(0, 0, 50))
    scene.collection.children.link(shelf)
    scene.collection.objects.unlink(tucked)
    shelf.objects.link(tucked)
    shelf.hide_render = True
    row = add("cube", "Only in renders")
    array = row.modifiers.new("Array", "ARRAY")
    array.count, array.show_viewport, row.hide_viewport = 3, False, True
    bpy.context.view_layer.objects.active = None
    assert_framed(plan(views=30)["train"], (-1, -1, -1), (5, 1, 1))


def test_instances_and_geometry_nodes_count(scene):
    kit, source = bpy.data.collections.new("Kit"), add("cube")
    scene.collection.objects.unlink(source)
    kit.objects.link(source)
    bpy.ops.object.collection_instance_add(collection="Kit", location=(4, 0, 0))
    tree = bpy.data.node_groups.new("Scatter", "GeometryNodeTree")
    tree.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    kinds = ("GeometryNodeMeshCube", "GeometryNodeGeometryToInstance", "NodeGroupOutput")
    cube, instance, output = map(tree.nodes.new, kinds)
    cube.inputs["Size"].default_value = (2, 2, 2)
    tree.links.new(cube.outputs[0], instance.inputs[0])
    tree.links.new(instance.outputs[0], output.inputs[0])
    add("plane", size=99, location=(-2, 0, 0)).modifiers.new("Nodes", "NODES").node_group = tree
    assert_framed(plan(views=30)["train"], (-3, -1, -1), (5, 1, 1))


def test_particle_hair_counts(scene):
    ball = add("ico_sphere", radius=0.2, location=(3, 0, 0))
    ball.modifiers.new("Fur", "PARTICLE_SYSTEM")
    fur = ball.particle_systems[0].settings
    fur.type, fur.count, fur.hair_length = "HAIR", 200, 2
    distances = np.linalg.norm(positions(plan()["train"]) - (3, 0, 0), axis=1)
    assert np.allclose(distances * np.sin(NERF_SYNTHETIC_ANGLE / 2), 2.3, atol=0.2)


@pytest.mark.parametrize("rig", ["auto", "hemisphere"])
def test_only_the_automatic_rig_frames_a_figure_in_a_meadow(scene, rig):
    add("cube", location=(0, 0, 1))
    add("plane", size=100)
    for x, y in np.random.default_rng(0).uniform(-50, 50, (30, 2)):
        add("cone", "Grass", radius1=0.1, depth=0.3, location=(x, y, 0.15))
    add_camera()
    cameras = plan(rig=rig, views=30)["train"]
    assert positions(cameras)[:, 2].min() > 0
    if rig == "auto":
        assert_framed(cameras, (-1, -1, 0), (1, 1, 2))
    else:
        assert np.linalg.norm(positions(cameras), axis=1).min() > 100


def test_text_is_geometry(scene):
    bpy.ops.object.text_add(location=(9, 0, 0))
    camera = plan()["train"][0]
    assert np.allclose(camera.project(np.array([9.9, 0.33, 0]))[0], 12, atol=1)


def test_a_selection_is_framed_with_its_children_and_from_outside_its_neighbours(scene):
    parent = add("cube", "Chosen", size=1, location=(0, 0, -0.5))
    add("cube", size=1, location=(0, 0, 1)).parent = parent
    add("cube", "Neighbour", size=5, location=(4, 0, 0))
    cameras = plan(views=60, subject=("Chosen",))["train"]
    assert len(cameras) == 60
    assert_framed(cameras, (-0.5, -0.5, -1), (0.5, 0.5, 1))
    assert (np.abs(positions(cameras) - (4, 0, 0)).max(1) > 2.5).all()


def test_views_stay_within_a_room(scene):
    add("cube", size=1)
    add("cube", "Room", size=4)
    add_camera((1.5, -1.5, 0))
    assert np.abs(positions(plan(views=40)["train"])).max() < 2


def test_shot_views_surround_the_path_without_entering_a_wall_beside_it(scene):
    add("cube")
    add("cube", "Ground", location=(0, 0, -0.2)).scale = (30, 30, 1)
    moving_camera(scene)
    shot = shot_cameras(scene)
    cameras = plan(rig="shot", views=40)["train"]
    assert positions(cameras)[:, 2].min() > 0.8
    gaps = np.linalg.norm(positions(shot)[:, None] - positions(cameras), axis=2)
    assert gaps.min(1).max() < 1 and gaps.min(0).max() < 2 and gaps.min() > 0


def test_the_default_rig_covers_a_close_shot_and_the_subject_with_one_lens(scene):
    add("cube").scale = (8, 1, 1)
    camera = add_camera()
    scene.frame_end = 20
    aim(camera, (-7, -3, 0), (-7, 0, 0), frame=1)
    aim(camera, (7, -3, 0), (7, 0, 0), frame=20)
    shot = shot_cameras(scene)
    cameras = plan(rig="auto", views=60)["train"]
    assert shared_angle_x(cameras)
    assert sum(camera.position[1] > 10 for camera in cameras) > 5
    for frame in shot:
        corners = frame.unproject(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (1920, 1080), np.full(4, 2.0))
        close = [each for each in cameras if np.linalg.norm(each.position - frame.position) < 3]
        seen = sum((np.abs(each.project(corners)[0] - 12) < 12).all(1).astype(int) for each in close)
        assert seen.min() >= 1


@pytest.mark.parametrize("holds_something", [True, False])
def test_mesh_views_look_at_what_the_guide_holds_or_else_outwards(scene, holds_something):
    add("cube", size=0.5, location=(0, 0, 0) if holds_something else (9, 0, 0))
    guide = add("ico_sphere", "Guide", subdivisions=1, radius=2)
    centres = np.array([face.center for face in guide.data.polygons])
    guide.location, guide.hide_viewport = (0, 0, 0.25), True
    cameras = plan(rig="mesh", rig_object="Guide", views=20)["train"]
    offsets = positions(cameras) - (0, 0, 0.25)
    assert np.linalg.norm(offsets[:, None] - centres, axis=2).min(0).max() < 1e-5
    outwards = [
        camera.forward @ offset / np.linalg.norm(offset) for camera, offset in zip(cameras, offsets, strict=True)
    ]
    assert np.allclose(outwards, -1 if holds_something else 1, atol=1e-3)
    assert guide.hide_render


def test_mesh_views_avoid_solids(scene):
    add("cube", size=3, location=(2, 0, 0))
    add("plane", "Guide", size=6)
    cameras = plan(rig="mesh", rig_object="Guide", views=30)["train"]
    assert (np.abs(positions(cameras) - (2, 0, 0)).max(1) > 1.5).all()


@pytest.mark.parametrize("rig", RIGS)
def test_every_rig_gives_three_distinct_splits(scene, rig):
    add("cube")
    add("ico_sphere", "Guide", radius=5).hide_render = True
    moving_camera(scene)
    add_camera((4, 4, 4), name="Second")
    add_camera((0, 4, 4), name="Spare").hide_render = True
    splits = plan(rig=rig, rig_object="Guide", views=6, val_views=6, test_views=6)
    assert [len(cameras) for cameras in splits.values()] == [{"cameras": 2, "animation": 10}.get(rig, 6), 6, 6]
    everywhere = np.concatenate([positions(cameras) for cameras in splits.values()])
    assert min(np.linalg.norm(one - other) for one, other in combinations(everywhere, 2)) > 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rig": "shot"}, "no active camera"),
        ({"rig": "cameras"}, "no cameras"),
        ({"subject": ("Absent",)}, 'no object "Absent"'),
        ({"subject": ("Empty",)}, "nothing that renders"),
        ({"rig": "mesh", "rig_object": "Empty"}, "no faces"),
        ({"rig": "mesh", "rig_object": "Thing"}, "Nothing in the scene renders"),
        ({"engine": "CRAYON"}, 'no render engine "CRAYON"'),
    ],
)
def test_what_cannot_be_planned_is_explained(scene, settings, message):
    add("cube")
    bpy.ops.object.empty_add()
    with pytest.raises(ViewsmithError, match=message):
        plan(**settings)


def test_the_preview_is_one_object_that_shows_the_views_to_come(scene):
    add("cube")
    add("cube", location=(40, 0, 0)).hide_render = True
    moving_camera(scene)
    scene.frame_set(7)
    before = (len(bpy.data.objects), len(bpy.data.meshes), bpy.context.object, scene.camera, scene.frame_current)
    for _ in range(2):
        assert show_rig(scene, replace(TINY, rig="auto", views=50)) == 51
    assert is_shown(scene) and len(bpy.data.objects) == before[0] + 1
    apexes = np.array([vertex.co for vertex in scene.objects["Viewsmith Rig"].data.vertices])[::6]
    hide_rig(scene)
    assert (
        len(bpy.data.objects),
        len(bpy.data.meshes),
        bpy.context.object,
        scene.camera,
        scene.frame_current,
    ) == before
    assert np.allclose(apexes[:50], positions(plan(rig="auto", views=50)["train"]), atol=1e-4)
