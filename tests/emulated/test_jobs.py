"""Whole jobs on the emulated GPU, made small, beside the CPU's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from ball_dataset import TINY_NERF, write_ball
from emulated_device import GPU
from gpu_emulator.fake_gpu import FakeGpu
from splat_scenes import ball_photo

from viewsmith.devices import selection
from viewsmith.devices.verdicts import Verdict
from viewsmith.evaluation.evaluator import METRICS, Evaluator
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.process.events import ignore
from viewsmith.kernels.device import CPU
from viewsmith.methods import load_method
from viewsmith.methods.contract import Budget, TrainingSet
from viewsmith.methods.ngp import occupancy
from viewsmith.methods.ngp import trainer as ngp_trainer
from viewsmith.methods.splats import trainer as splat_trainer
from viewsmith.methods.splats.extension import extend
from viewsmith.refining.coverage import _foreseen
from viewsmith.rendering.sequence import Sequence, render_sequence
from viewsmith.runs.model import load_run
from viewsmith.runs.options import RenderOptions
from viewsmith.training import job
from viewsmith.training.plan import TrainRequest

OPTIONS = {"splats": {"splats": "320"}, "ngp": {}, "nerf": TINY_NERF | {"preset": "small"}}


@pytest.fixture
def small(monkeypatch):
    levels = ngp_trainer.level_table
    monkeypatch.setattr(splat_trainer, "_FEWEST_STEPS_A_ROUND", 4)
    monkeypatch.setattr(ngp_trainer, "_batch_samples", lambda *_: 2048)
    monkeypatch.setattr(ngp_trainer, "level_table", lambda finest, _: levels(finest, 1 << 12))
    monkeypatch.setattr(occupancy, "_CELLS_PER_REFRESH", 1024)
    monkeypatch.setattr(selection, "verdict_on", lambda *_, **__: Verdict())


@pytest.mark.parametrize("method", OPTIONS)
def test_a_run_is_trained_resumed_scored_and_rendered_as_on_the_cpu(sm, small, tmp_path, method):
    dataset, scores = write_ball(tmp_path / "ball", views=8), {}
    for device in (CPU, GPU):
        run = tmp_path / device.kind
        request = TrainRequest(dataset, run, method, None, 20, 2, OPTIONS[method], str(device), preview=run / "preview")
        with FakeGpu(sm):
            job.train(request, ignore)
            job.train(replace(request, resume=True, steps=14), ignore)
            model = load_run(run, device)
            evaluator = Evaluator.of(run, model)
            scores[device] = evaluator.score(METRICS, ignore)["psnr"]
            camera = evaluator.views[0].camera.downscaled(4)
            for name, box in (("part", np.diag([0.5, 1, 1, 1])), ("none", np.eye(4) + 9 * np.eye(4, k=3))):
                render_sequence(
                    model, Sequence(run / name, [camera], "", True, options=RenderOptions(Box(box))), ignore
                )
            _foreseen(model, camera)
    assert scores[GPU] == pytest.approx(scores[CPU], abs=0.5)


@pytest.mark.parametrize("method", ["splats", "ngp"])
def test_photographs_with_masks_and_sky_that_do_not_fit_the_gpu(sm, small, monkeypatch, method):
    placed = splat_trainer._resident_planes
    monkeypatch.setattr(splat_trainer, "_resident_planes", lambda photos, _: placed(photos, CPU))
    photos = [ball_photo(index, 16 + 8 * (index % 2), depth=True, sky=True, gain=0.3 + index % 2) for index in range(6)]
    photos[0] = replace(photos[0], valid=np.arange(256).reshape(16, 16) % 7 > 0)
    data = TrainingSet(photos, None, False, True, OPTIONS[method])
    with FakeGpu(sm):
        trainer = load_method(method).start(replace(data, photos=photos[:4]), Budget(steps=12), GPU, 0)
        errors = [trainer.step(step / 12) for step in range(12)]
        assert torch.stack(errors).isfinite().all()
        field, state = (
            {name: each.cpu() for name, each in part.tensors().items()} for part in (trainer.field, trainer)
        )
        gains = state["log_gains"].mean(1)
        assert gains[1::2].min() > gains[::2].max() + 0.02  # Every other photo is brighter.
        if method == "splats":
            assert extend(data, Budget(steps=4, memory_share=0.5), GPU, field, state, afresh=True).step(0.0) > 0
