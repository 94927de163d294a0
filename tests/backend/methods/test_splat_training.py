import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from splat_scenes import ball_photo, psnr

from viewsmith.datasets.model import Photo, Points
from viewsmith.exchange.camera import Camera, look_at
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.box import Box
from viewsmith.kernels.device import CPU
from viewsmith.methods.contract import Budget, TrainingSet
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats import method as splats
from viewsmith.methods.splats.config import config_for
from viewsmith.methods.splats.field import SplatField


def ball(views=20, **options):
    return TrainingSet([ball_photo(index, **options) for index in range(views)], None, not options.get("sky"))


def advance(trainer, steps, first=0, last=None):
    for step in range(first, last or steps):
        trainer.step(step / steps)
    return trainer


def trained(data, steps=500):
    return advance(splats.start(data, Budget(steps=steps), CPU, 0), steps)


def resumed(trainer, data, steps):
    return splats.resume(data, Budget(steps=steps), CPU, trainer.field.tensors(), trainer.tensors())


def score(field, backdrop=1.0, **options):
    pairs = []
    for index in (0.4, 3.5, 7.3):
        photo = ball_photo(index, **options)
        truth, found = photo.rgba / 255, field.render(photo.camera).rgba.numpy()
        pairs.append([(truth[..., :3] - backdrop) * truth[..., 3:], found[..., :3] - backdrop * found[..., 3:]])
    return psnr(*zip(*pairs, strict=True))


@pytest.fixture(scope="module")
def finished():
    return trained(ball())


@pytest.mark.parametrize("backdrop", [0.0, 1.0])
def test_a_start_on_the_hull_gives_new_views_that_composite_over_black_and_white(finished, backdrop):
    assert score(finished.field, backdrop) > 30


def test_a_start_on_the_depth_pass_gives_the_true_depth():
    field, photo = trained(ball(depth=True)).field, ball_photo(0.4, depth=True)
    error = (field.render(photo.camera).depth.numpy() - photo.depth)[photo.rgba[..., 3] == 255]
    assert np.median(np.abs(error)) < 0.08  # The width of two pixels
    assert score(field) > 30


def caught_shadow(index):
    """A soft black disc on the ground, seen from between 15° and 65° above it."""
    rise, turn = np.radians(40 + 25 * np.sin(index * 1.1)), index * 2.4
    position = 3 * np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
    camera = Camera(48, 48, 62, 62, 24, 24, look_at(position, np.zeros(3)))
    rays = camera.unproject(np.indices((48, 48)).T + 0.5, np.ones((48, 48))) - position
    depth = -position[2] / rays[..., 2].clip(max=-1e-3)
    rgba = np.zeros((48, 48, 4), np.uint8)
    rgba[..., 3] = 200 * (2 - 2.2 * np.linalg.norm(position + depth[..., None] * rays, axis=2)).clip(0, 1)
    return Photo(camera, rgba, depth=np.where(rgba[..., 3] > 0, depth, 0).astype(np.float32))


def test_a_caught_shadow_stays_dark_from_a_low_camera():
    field = trained(TrainingSet([caught_shadow(index) for index in range(20)], None, True), steps=1500).field
    frame = field.render(caught_shadow(4.3).camera).rgba
    assert frame[..., :3].sum() / 3 / frame[..., 3].sum() < 0.12


def test_the_sky_of_a_capture_with_depth_is_learnt_far_away_and_opaque():
    field, photo = trained(ball(depth=True, sky=True)).field, ball_photo(0.4, depth=True, sky=True)
    frame = field.render(photo.camera)
    assert score(field, sky=True) > 24
    assert np.median(frame.depth.numpy()[photo.depth == 0]) > 20
    assert frame.rgba[..., 3].mean() > 0.99


@pytest.mark.parametrize("with_points", [False, True])
def test_photographs_without_depth_or_alpha_are_learnt(with_points):
    surface = torch.nn.functional.normalize(torch.randn(50, 3, generator=torch.Generator().manual_seed(0))) * 0.8
    points = Points(surface.double().numpy(), np.full((50, 3), 128, np.uint8)) if with_points else None
    data = replace(ball(40, sky=True), points=points, photographed=True)
    assert score(trained(data, 800).field, sky=True) > 22


def test_exposure_that_varies_between_photographs_is_absorbed():
    gains = np.exp(0.2 * np.resize([1, -1, 0, -1, 1, 1, -1], 20))
    data = TrainingSet([ball_photo(i, depth=True, sky=True, gain=gain) for i, gain in enumerate(gains)], None, False)
    absorbing, rendered = trained(replace(data, photographed=True)), trained(data)
    assert np.corrcoef(absorbing.tensors()["log_gains"].mean(1), np.log(gains))[0, 1] > 0.8
    assert not rendered.tensors()["log_gains"].any()
    assert score(absorbing.field, sky=True) > score(rendered.field, sky=True) + 1


def test_a_resumed_run_equals_an_unbroken_one(finished):
    data = ball()
    stopped = advance(splats.start(data, Budget(steps=500), CPU, 0), 500, last=173)
    assert torch.equal(advance(resumed(stopped, data, 500), 500, first=173).field.parameters, finished.field.parameters)


def test_a_finished_run_grows_and_improves_when_continued():
    data = ball(30, size=96)
    short = trained(data, 200)
    longer = advance(resumed(short, data, 400), 400)
    assert len(longer.field.parameters) > len(short.field.parameters)
    assert score(longer.field, size=96) > score(short.field, size=96) + 1


def test_a_view_that_sees_nothing_and_a_splat_of_nans_do_no_harm():
    data = ball()
    away = replace(data.photos[0].camera, world_from_camera=look_at(np.array([3, 0, 0]), np.array([9, 0, 0])))
    data.photos.append(replace(data.photos[0], camera=away, rgba=np.zeros_like(data.photos[0].rgba)))
    trainer = splats.start(data, Budget(steps=500), CPU, 0)
    trainer.field.parameters[3, :, 5] = trainer.field.parameters[7, 30, 2] = math.nan
    field = advance(trainer, 500).field
    assert field.parameters.isfinite().all()
    assert score(field) > 30
    assert not field.render(away).rgba.any()


@pytest.mark.parametrize(("views", "size", "steps"), [(1, 48, 120), (3, 2, 120), (3, 48, 1)])
def test_tiny_jobs_finish(views, size, steps):
    assert trained(ball(views, size=size), steps).field.parameters.isfinite().all()


def test_the_splat_budget_is_an_option():
    assert len(trained(replace(ball(), options={"splats": "800"})).field.parameters) * 16 == 800
    with pytest.raises(ViewsmithError, match="whole number"):
        trained(replace(ball(), options={"splats": "many"}))


def test_a_run_resumed_with_half_the_memory_has_half_the_splats_and_recovers():
    data = ball()
    stopped = advance(splats.start(data, Budget(steps=500), CPU, 0), 500, last=350)
    halved = splats.resume(data, Budget(steps=500, memory_share=0.5), CPU, stopped.field.tensors(), stopped.tensors())
    assert len(advance(halved, 500, first=350).field.parameters) == pytest.approx(
        len(stopped.field.parameters) / 2, abs=2
    )
    assert score(halved.field) > 29


@pytest.mark.parametrize(("spoilt", "is_saved"), [(1, True), (50, False)])
def test_a_stray_nan_does_not_pass_for_a_diverged_run(finished, spoilt, is_saved):
    field = splats.load_field(finished.field.tensors(), CPU)
    field.parameters[:spoilt, 0, 0] = math.nan
    assert bool(field.tensors()["splats"].isfinite().all()) == is_saved


def test_a_picture_larger_than_the_photos_has_no_holes(finished):
    photo = ball_photo(0.4, size=192)
    opacity = finished.field.render(photo.camera).rgba[..., 3].numpy()
    assert opacity.sum() == pytest.approx(photo.rgba[..., 3].sum() / 255, rel=0.015)
    assert opacity[60:130, 60:130].min() > 0.95


def test_a_large_splat_beside_the_camera_does_not_veil_the_frame_but_one_in_a_very_wide_frame_shows():
    table = torch.zeros(1, 59)
    table[0, :11] = torch.tensor([10, 0, -1, 1, 1, 1, 1, 0, 0, 0, 4])
    field = SplatField(CPU, cloud.to_blocks(table), None)
    assert not field.render(Camera(32, 32, 20, 20, 16, 16, np.eye(4))).rgba.any()
    assert field.render(Camera(32, 32, 1, 1, 16, 16, np.eye(4))).rgba[16, 26, 3] > 0.9


def test_a_box_cuts_away_what_is_outside_it(finished):
    camera = ball_photo(0).camera
    upper = np.eye(4)
    upper[2, 3] = 1
    opacity = finished.field.cropped(Box(upper)).render(camera).rgba[..., 3]
    assert opacity[14, 24] > 0.95
    assert opacity[36, 24] < 0.05


def test_tensors_that_are_not_splats_are_refused():
    with pytest.raises(ValueError, match="shape"):
        splats.load_field({"splats": torch.zeros(4, 58, 16), "details": torch.ones(2)}, CPU)


def test_the_model_is_sized_to_the_free_memory_and_a_request_beyond_it_is_refused():
    data = TrainingSet([ball_photo(index, 16) for index in range(8)], None, True)
    assert config_for(data, 1000, 1).splats == 2000
    assert config_for(data, 1000, 1, memory_bytes=1e6).splats == 500
    with pytest.raises(MemoryError):
        config_for(TrainingSet(data.photos, None, True, options={"splats": "501"}), 1000, 1, memory_bytes=1e6)


def test_a_model_that_fitted_the_memory_is_not_counted_against_itself_on_resuming(monkeypatch):
    data = TrainingSet([ball_photo(index, 16) for index in range(8)], None, True, options={"splats": "500"})
    monkeypatch.setattr(type(CPU), "free_bytes", lambda _: 1_000_000)
    first = splats.start(data, Budget(steps=4), CPU, 0)
    field, state = first.field.tensors(), first.tensors()
    monkeypatch.setattr(type(CPU), "free_bytes", lambda _: 1_000_000 - field["splats"].nbytes - state["state"].nbytes)
    assert torch.equal(splats.resume(data, Budget(steps=4), CPU, field, state).field.parameters, field["splats"])
