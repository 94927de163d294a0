"""The operators outside the main loop."""

import webbrowser

import bpy
import numpy as np
import pytest
from addon_scenes import add_camera

from viewsmith.exchange.files.splat_ply import read_splats
from viewsmith.exchange.options.capture import PRESETS
from viewsmith_addon.blender.marking import is_marked
from viewsmith_addon.jobs.runner import runner
from viewsmith_addon.scene.projects import anchor_of, dataset_of, project_of, run_of
from viewsmith_addon.scene.settings import capture_settings


def test_the_report_that_opens_is_the_comparisons_or_else_that_of_the_held_out_views(refined, monkeypatch):
    run, opened = run_of(refined), []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    bpy.ops.viewsmith.open_report()
    run.forget_comparison()
    (run.folder / "report.html").unlink()
    with pytest.raises(RuntimeError, match="no report yet"):
        bpy.ops.viewsmith.open_report()
    bpy.ops.viewsmith.score_held_out()
    assert runner.status.outcome == f"splats-1 scores {run.history.held_out_psnr:.1f} dB on its held-out views."
    bpy.ops.viewsmith.open_report()
    assert opened == [(folder / "report.html").as_uri() for folder in (run.comparison_folder, run.folder)]


def test_a_splat_file_is_imported_where_it_lies(refined):
    file = project_of(refined).root.parent / "splats.ply"
    bpy.ops.viewsmith.import_splat_file(filepath=str(file))
    added = refined.objects["splats"]
    found = np.array([added.matrix_world @ each.vector for each in added.data.attributes["position"].data])
    assert is_marked(added) and len(found) > 100
    assert np.linalg.norm(found[:, None] - read_splats(file).positions, axis=2).min(axis=1).max() < 1e-5


def test_a_point_cloud_is_not_imported_as_splats(refined):
    with pytest.raises(RuntimeError, match="not a splat file"):
        bpy.ops.viewsmith.import_splat_file(filepath=str(project_of(refined).dataset / "points3d.ply"))


def test_the_synthetic_layout_is_the_command_lines_preset(fresh):
    fresh.viewsmith.aspect = 2
    bpy.ops.viewsmith.use_synthetic_layout()
    assert vars(capture_settings(fresh, ())) | {"engine": "", "frame": None} == vars(PRESETS["nerf-synthetic"])


@pytest.mark.slow
def test_checking_the_backend_names_its_device(fresh):
    bpy.ops.viewsmith.check_backend()
    assert runner.status.outcome.startswith(("The backend works, on CPU", "The backend works, on NVIDIA"))


def test_photographs_are_solved_and_imported(fresh, tmp_path):
    fresh.timeline_markers.clear()
    bpy.ops.mesh.primitive_plane_add(size=12, location=(0, 0, -0.5))
    material = bpy.data.materials["Glow"]
    nodes, links = material.node_tree.nodes, material.node_tree.links
    cells = nodes.new("ShaderNodeTexVoronoi")
    links.new(nodes.new("ShaderNodeNewGeometry").outputs["Position"], cells.inputs["Vector"])
    links.new(cells.outputs["Color"], nodes["Principled BSDF"].inputs["Emission Color"])
    for obj in (obj for obj in fresh.objects if obj.type == "MESH"):
        obj.active_material = material
    fresh.view_settings.view_transform, fresh.cycles.samples, fresh.render.resolution_percentage = "Standard", 4, 250
    for index, angle in enumerate(np.radians(np.arange(20, 70, 10))):
        fresh.camera = add_camera("Photographer", (4 * np.cos(angle), 4 * np.sin(angle), 3 + index % 2 / 3))
        fresh.render.filepath = str(tmp_path / f"photos/{index}.png")
        bpy.ops.render.render(write_still=True)
    bpy.ops.viewsmith.solve_poses(directory=str(tmp_path / "photos"))
    assert dataset_of(fresh) == project_of(fresh).root / "solved/photos-1"
    cameras = [obj for obj in anchor_of(fresh, dataset_of(fresh)).children if obj.type == "CAMERA"]
    assert [obj.data.lens for obj in cameras] == pytest.approx([50] * 5, rel=0.1)
