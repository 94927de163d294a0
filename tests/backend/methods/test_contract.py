"""What every method owes to the training loop."""

import signal
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from ball_dataset import TINY_NERF, held_out_psnr, write_ball

from viewsmith.evaluation.evaluator import Evaluator
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.options.settings import METHODS
from viewsmith.exchange.process.events import ignore
from viewsmith.kernels.device import CPU
from viewsmith.methods import load_method
from viewsmith.runs.checkpoint import read_tensors
from viewsmith.runs.model import Model, load_run
from viewsmith.runs.options import RenderOptions
from viewsmith.training import loop
from viewsmith.training.job import train
from viewsmith.training.plan import TrainRequest

MAP_COORDINATES, METRES = np.array([5.1e5, 4.2e6, 300]), 0.01


class Trial(NamedTuple):
    options: dict[str, str]
    steps: int
    least_psnr: float


def trial(method):
    exceptions = {"ngp": Trial({}, 200, 28), "nerf": Trial(TINY_NERF, 400, 20)}
    return exceptions.get(method, Trial({}, 500, 30))


@pytest.fixture(scope="module")
def far_ball(tmp_path_factory):
    return write_ball(tmp_path_factory.mktemp("far"), MAP_COORDINATES, METRES)


@pytest.fixture(scope="module", params=METHODS)
def trained(request, far_ball, tmp_path_factory):
    """The request, and the model as it was in memory when it was saved."""
    options, steps, _ = trial(request.param)
    job = TrainRequest(
        far_ball, tmp_path_factory.mktemp("run"), request.param, steps=steps, options=options, device="cpu"
    )
    fields, save = [], loop.save_checkpoint
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "save_checkpoint", lambda *given: (fields.append(given[2].field), save(*given)))
        train(job, ignore)
    return job, Model(fields[-1], load_run(job.run, CPU).space)


def test_a_tiny_subject_in_map_coordinates_reaches_the_quality_floor(trained):
    job, _ = trained
    assert held_out_psnr(job.run) > trial(job.method).least_psnr


def test_a_reloaded_run_renders_the_same_image(trained):
    job, in_memory = trained
    camera = Evaluator.of(job.run, in_memory).views[0].camera
    assert torch.equal(load_run(job.run, CPU).render(camera).rgba, in_memory.render(camera).rgba)


def test_depth_is_z_depth_in_the_datasets_units(trained):
    job, model = trained
    camera = Evaluator.of(job.run, model).views[0].camera
    frame = model.render(camera)
    rows, columns = np.nonzero(frame.rgba[..., 3].numpy() > 0.9)
    surface = camera.unproject(np.column_stack([columns, rows]) + 0.5, frame.depth.numpy()[rows, columns])
    assert np.median(np.linalg.norm(surface - MAP_COORDINATES, axis=1)) == pytest.approx(0.8 * METRES, rel=0.15)


def test_a_box_cuts_away_what_is_outside_it(trained):
    job, model = trained
    camera = Evaluator.of(job.run, model).views[0].camera
    right_half = camera.world_from_camera @ np.diag([METRES, METRES, METRES, 1])
    right_half[:3, 3] = MAP_COORDINATES + right_half[:3, 0]
    whole, cut = (model.render(camera, RenderOptions(box)).rgba[20:28, :, 3] for box in (None, Box(right_half)))
    left, right = int(camera.cx) - 10, int(camera.cx) + 8
    assert whole[:, left].mean() > 0.9 > 0.1 > cut[:, left].mean()
    assert cut[:, right].mean() > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_stopped_and_resumed_run_equals_an_unbroken_one(ball, tmp_path, monkeypatch, method):
    job = TrainRequest(
        ball, tmp_path / "unbroken", method, steps=70, options=trial(method).options, device="cpu", seed=3
    )
    train(job, ignore)

    def stop_midway(event):
        if getattr(event, "step", None) == 37:
            signal.raise_signal(signal.SIGTERM if method == "nerf" else signal.SIGINT)  # A scheduler's, or Ctrl-C.

    monkeypatch.setattr(loop, "_REPORT_SECONDS", 0)
    stopped = train(replace(job, run=tmp_path / "broken"), stop_midway)
    assert (stopped.steps, stopped.finished) == (37, False)
    assert train(TrainRequest(ball, tmp_path / "broken", resume=True, device="cpu"), ignore).steps == 70
    expected, found = (read_tensors(tmp_path / name, "field") for name in ("unbroken", "broken"))
    assert all(torch.equal(found[name], expected[name]) for name in expected)


@pytest.mark.parametrize("method", METHODS)
def test_continuing_a_finished_run_improves_it(ball, tmp_path, method):
    options, steps, _ = trial(method)
    train(TrainRequest(ball, tmp_path, method, steps=steps // 5, options=options), ignore)
    before = held_out_psnr(tmp_path)
    assert train(TrainRequest(ball, tmp_path, resume=True), ignore).steps == steps // 5 + steps // 10
    assert held_out_psnr(tmp_path) > before


@pytest.mark.parametrize("method", METHODS)
def test_running_out_of_memory_goes_on_from_the_last_checkpoint_with_less(ball, tmp_path, monkeypatch, method):
    module, budgets, notes = load_method(method), [], []
    monkeypatch.setattr(module, "resume", lambda *given, real=module.resume: budgets.append(given[1]) or real(*given))
    monkeypatch.setattr(loop, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)

    def exhaust_memory_once(event):
        notes.append(getattr(event, "text", ""))
        if getattr(event, "step", None) == 3 and not budgets:
            torch.empty(1 << 60, dtype=torch.uint8)

    record = train(TrainRequest(ball, tmp_path, method, steps=5, options=trial(method).options), exhaust_memory_once)
    assert (record.steps, record.finished) == (5, True)
    assert [budget.memory_share for budget in budgets] == [0.5]
    assert any("Memory ran out. Going on from the last checkpoint with 1/2" in note for note in notes)
