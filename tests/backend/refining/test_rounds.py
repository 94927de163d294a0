"""Whole jobs, each with its background Blender."""

import json
import shutil
from dataclasses import replace

import bpy
import numpy as np
import pytest
from capture_scenes import add, add_camera, aim, empty_scene, frames_of, run_backend, run_capture, save
from PIL import Image

from viewsmith.cli.refine_job import run_refine
from viewsmith.evaluation.evaluator import METRICS, Evaluator
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.run_record import read_record
from viewsmith.exchange.files.transforms import read_transforms, split_file, write_transforms
from viewsmith.exchange.options.refinement import HISTORY_FILE, History
from viewsmith.exchange.process.events import Note, Progress, ignore
from viewsmith.kernels.device import CPU
from viewsmith.runs.checkpoint import read_tensors
from viewsmith.runs.model import load_run
from viewsmith.training.job import train
from viewsmith.training.plan import TrainRequest
from viewsmith_addon.blender.cameras import shot_cameras

SMALL = ["--size=40x40", "--samples=4", "--test-views=2"]
TO_THE_BUDGET = ["--target=90", "--max-views=9", "--steps=400"]
RUN = "runs/splats-1"


def build(blend):
    scene = empty_scene()
    add("cube", "Block", (1, 0.2, 0))
    add("uv_sphere", "Ball", (0, 0.3, 1), radius=0.7, location=(1.5, -1, 0.5))
    camera, scene.frame_end = add_camera(), 20
    for frame, position in ((1, (-4, -7, 2)), (20, (7, -4, 3))):
        aim(camera, position, frame=frame)
    scene.render.resolution_x, scene.render.resolution_y = 400, 300
    return save(blend)


def refine(folder, *options, report=ignore):
    return run_refine([str(folder / "scene.blend"), f"--project={folder}", *options], report)


def at_stages(**acts):
    """A report that acts once as each stage begins. `round_2="..."` stands for "Round 2: choosing views"."""

    def report(event):
        if isinstance(event, Progress):
            acts.pop(event.stage.partition(":")[0].lower().replace(" ", "_"), lambda: None)()

    return report


def stamps(folder):
    return {file.relative_to(folder): file.stat().st_mtime_ns for file in folder.glob("*/*.png")}


def held_out_psnr(run):
    return Evaluator.of(run, load_run(run, CPU)).score(METRICS, ignore)["psnr"]


@pytest.fixture(scope="module")
def refined_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refined")
    events = folder / "events"
    ran = run_backend(
        "--events", events, "refine", build(folder / "scene.blend"), "--project", folder, *SMALL, *TO_THE_BUDGET
    )
    assert ran.returncode == 0, ran.stderr
    return folder, ran.stdout, json.loads(events.read_text().splitlines()[-1])["values"]


@pytest.fixture
def project(refined_once, tmp_path):
    return shutil.copytree(refined_once[0], tmp_path / "déjà vu")


def test_a_target_out_of_reach_stops_at_the_budget_and_says_so(refined_once):
    folder, said, result = refined_once
    assert "Stopped at the budget, with 9 views" in said
    assert "short of the 90 dB" in said
    assert [(each["views"], each["added"]) for each in result["rounds"]] == [(4, 4), (6, 2), (9, 3)]
    assert result["held_out_psnr"] == pytest.approx(held_out_psnr(folder / RUN))
    assert result["held_out_psnr"] > max(25, *(each["psnr"] for each in result["rounds"][1:]))
    assert read_record(folder / RUN).steps == 400


def test_held_out_views_are_frames_of_the_shot_and_no_training_view_is(project):
    bpy.ops.wm.open_mainfile(filepath=str(project / "scene.blend"))
    shot = np.array([camera.world_from_camera for camera in shot_cameras(bpy.context.scene)])
    for split, on_the_shot in (("train", False), ("test", True)):
        cameras = [frame.camera for frame in frames_of(project / "dataset", split)]
        assert {(camera.width, camera.height) for camera in cameras} == {(40, 30)}
        gaps = [np.abs(shot - camera.world_from_camera).max(axis=(1, 2)).min() for camera in cameras]
        assert {gap < 1e-3 for gap in gaps} == {on_the_shot}
        assert len({camera.position.tobytes() for camera in cameras}) == len(cameras)


def test_held_out_views_change_neither_the_choice_nor_the_field(refined_once, tmp_path):
    def spoil():
        for file in (tmp_path / "dataset/test").glob("*.png"):
            Image.new("RGBA", (40, 30), "green").save(file)

    folder = refined_once[0]
    shutil.copy(folder / "scene.blend", tmp_path)
    result = refine(tmp_path, *SMALL, "--test-views=3", *TO_THE_BUDGET, report=at_stages(round_1=spoil))
    assert result["held_out_psnr"] < 10
    assert list(result["rounds"]) == refined_once[2]["rounds"]
    assert read_tensors(tmp_path / RUN, "field")["splats"].equal(read_tensors(folder / RUN, "field")["splats"])


def test_a_second_job_goes_on_with_the_same_options_and_stops_at_a_target_within_reach(project):
    before = stamps(project / "dataset")
    earlier = held_out_psnr(project / RUN)
    result = refine(project, "--target=20", "--max-views=40", "--steps=100")
    assert (result["stopped_at"], [each["views"] for each in result["rounds"]]) == ("target", [4, 6, 9, 14])
    assert result["held_out_psnr"] > earlier  # A short job does not undo a long one.
    assert before.items() < stamps(project / "dataset").items()
    assert read_record(project / RUN).steps == 500
    assert train(TrainRequest(project / "dataset", project / RUN, steps=5, resume=True), ignore).finished


def test_one_bad_view_among_good_ones_keeps_the_job_going(project):
    def spoil(event):
        if isinstance(event, Progress) and (event.stage, event.fraction) == ("Round 4: rendering", 1):
            Image.new("RGBA", (40, 30), "green").save(project / "dataset/train/0010.png")

    rounds = refine(project, "--target=20", "--max-views=20", "--steps=20", report=spoil)["rounds"]
    assert [each["views"] for each in rounds[3:]] == [14, 20]
    assert rounds[3]["psnr"] < 12  # Its four other views score over 25.


def test_saving_the_scene_between_rounds_stops_the_job_only_if_it_looks_different(tmp_path):
    def save_with(location):
        bpy.data.objects["Ball"].location = location
        save(tmp_path / "scene.blend")

    build(tmp_path / "scene.blend")
    report = at_stages(round_2=lambda: save_with((1.5, -1, 0.5)), round_3=lambda: save_with((0, -2, 0)))
    with pytest.raises(ViewsmithError, match="scene was changed"):
        refine(tmp_path, *SMALL, *TO_THE_BUDGET, report=report)
    assert len(frames_of(tmp_path / "dataset")) == 6
    assert History.load(tmp_path / RUN / HISTORY_FILE).stopped_at is None
    assert held_out_psnr(tmp_path / RUN) > 20


def test_a_new_camera_move_stops_a_job_that_follows_the_shot(project):
    def move():
        bpy.ops.wm.open_mainfile(filepath=str(project / "scene.blend"))
        aim(bpy.context.scene.camera, (0, 8, 3), frame=20)
        save(project / "scene.blend")

    with pytest.raises(ViewsmithError, match="shot was changed"):
        refine(project, "--max-views=10", "--steps=5", report=at_stages(round_4=move))
    assert len(frames_of(project / "dataset")) == 9


def test_a_field_whose_view_was_removed_is_refused_before_more_are_rendered(project):
    file, before = split_file(project / "dataset", "train"), stamps(project / "dataset")
    listed = read_transforms(file)
    write_transforms(file, replace(listed, frames=listed.frames[1:]))
    with pytest.raises(ViewsmithError, match="changed or removed"):
        refine(project, "--max-views=10", "--steps=5")
    assert stamps(project / "dataset") == before


def test_a_scene_changed_since_the_last_job_starts_anew_and_keeps_the_earlier_views(project):
    before, model, notes = stamps(project / "dataset"), read_record(project / RUN).model_id, []
    bpy.ops.wm.open_mainfile(filepath=str(project / "scene.blend"))
    bpy.data.objects["Ball"].location.z += 1
    save(project / "scene.blend")
    result = refine(project, "--max-views=2", "--steps=5", report=notes.append)
    assert any("scene has changed" in each.text for each in notes if isinstance(each, Note) and each.topic == "warning")
    assert stamps(project / "dataset-1") == before
    assert (result["run"], len(frames_of(project / "dataset"))) == (str(project / "runs/splats-2"), 2)
    assert read_record(project / RUN).model_id == model


def test_a_capture_does_not_replace_chosen_views(project):
    before = stamps(project / "dataset")
    with pytest.raises(ViewsmithError, match="refine chose"):
        run_capture(project / "scene.blend", project / "dataset")
    assert stamps(project / "dataset") == before


def test_a_second_job_on_the_same_project_is_refused(project):
    with pytest.raises(ViewsmithError, match="Another job"):
        refine(project, report=at_stages(reading_the_scene=lambda: refine(project)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--target=nan", "--target"),
        ("--max-views=0", "0 views"),
        ("--max-views=100000", "use capture"),
        ("--seconds=-1", "--seconds"),
        ("--seconds=5 --steps=5", "not allowed"),
        ("--test-views=0", "held-out"),
        ("--size=2x2", "2x2"),
    ],
)
def test_a_slip_is_refused_before_anything_is_written(refined_once, tmp_path, options, words):
    with pytest.raises(ViewsmithError, match=words):
        run_refine([str(refined_once[0] / "scene.blend"), f"--project={tmp_path / 'new'}", *options.split()], ignore)
    assert not (tmp_path / "new").exists()
