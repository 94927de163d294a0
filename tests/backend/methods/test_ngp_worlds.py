"""The hash grid on scenes that have a world behind the subject."""

from dataclasses import replace

import numpy as np
import pytest
from splat_scenes import ball_photo, psnr

from viewsmith.exchange.camera import look_at
from viewsmith.kernels.device import CPU
from viewsmith.methods.contract import Budget, TrainingSet
from viewsmith.methods.ngp import method as ngp

STEPS = 200


def trained(photos, photographed=False):
    trainer = ngp.start(TrainingSet(photos, None, False, photographed), Budget(steps=STEPS), CPU, 0)
    for step in range(STEPS):
        trainer.step(step / STEPS)
    return trainer


@pytest.fixture(scope="module")
def field():
    return trained([ball_photo(index, depth=True, sky=True) for index in range(24)]).field


def test_depth_puts_the_subject_near_and_the_sky_far(field):
    photo = ball_photo(0.4, depth=True, sky=True)
    frame = field.render(photo.camera)
    assert psnr(frame.rgba, photo.rgba / 255) > 24
    assert np.median(np.abs(frame.depth.numpy() - photo.depth)[photo.depth > 0]) < 0.1
    assert np.median(frame.depth.numpy()[photo.depth == 0]) > 20


def test_a_sky_that_no_photo_saw_has_no_holes(field):
    upwards = replace(ball_photo(0).camera, world_from_camera=look_at(np.array([0, 0, 2.0]), np.array([0, 0, 9.0])))
    assert field.render(upwards).rgba[..., 3].min() > 0.999


def test_exposure_that_varies_between_photographs_is_found():
    log_gains = 0.2 * np.resize([1, -1, 0], 48)
    photos = [ball_photo(index, depth=True, sky=True, gain=np.exp(gain)) for index, gain in enumerate(log_gains)]
    found = trained(photos, photographed=True).tensors()["log_gains"].mean(dim=1)
    assert np.corrcoef(found, log_gains)[0, 1] > 0.9
