"""Drawing rays and finding their loss on the CPU. The self-check's test holds Triton's loops to these."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from splat_scenes import ball_photo
from torch.nn.functional import huber_loss

from viewsmith.kernels import dispatch
from viewsmith.kernels.cpu.ngp import launch as cpu_loops
from viewsmith.kernels.device import CPU
from viewsmith.kernels.formulas.ngp import batch as ray_batch
from viewsmith.kernels.formulas.ngp.layout import ErrorStats, Marching, StepParams, TrainBuffers
from viewsmith.methods.common.pixels import PixelSampler
from viewsmith.methods.ngp.field import level_table, new_network, placed

RAYS, SEED, DEPTH_WEIGHT = 4000, 2**31 - 5, 0.3


@pytest.fixture(params=[0.0, 1.0], ids=["rendered", "photographed"])
def batch(request, monkeypatch):
    """One batch from two photos of 2x2 tiles, with each ray traced back to its pixel."""
    generator, seen = torch.Generator().manual_seed(0), []
    photos = [ball_photo(0, 16, depth=True), ball_photo(1, 16, depth=True, sky=True)]
    photos[0] = replace(photos[0], valid=np.arange(256).reshape(16, 16) % 7 > 0)
    network = new_network(level_table(64, 1 << 10), generator)
    network = placed(network._replace(table=network.table * 1e4), CPU.tensors)
    cdf, log_gains = torch.arange(1.0, 9).double(), torch.rand(2, 3, generator=generator) - 0.5
    stats = ErrorStats(cdf.cumsum(0), log_gains, torch.zeros(2, 8), torch.zeros(2, 6))
    grid = Marching(torch.zeros(1, 1, 1, dtype=torch.uint8), 0.3, 0.0, 0.0)
    cache, tape = (
        PixelSampler(photos, [photo.camera for photo in photos], CPU.tensors).cache,
        dispatch.new_tape(1 << 17, CPU.tensors),
    )
    monkeypatch.setattr(cpu_loops, "backward", lambda *given: seen.extend([*given[3], given[4]]))
    train_step = dispatch.new_train_step(
        TrainBuffers(network, grid, cache, stats, tape, dispatch.zero_gradient(network), RAYS)
    )
    error, _ = train_step(StepParams(RAYS, SEED, 0.3, depth_weight=DEPTH_WEIGHT, photographed=request.param))

    rays, pixels, _, d_pixels = seen
    views = (rays[:, 0] != np.float32(photos[0].camera.position[0])).long()
    projections = [photo.camera.project((rays[:, :3] + rays[:, 3:6]).double().numpy()) for photo in photos]
    centres, slants = (torch.from_numpy(np.array(part))[views, range(RAYS)] for part in zip(*projections, strict=True))
    columns, rows = centres.long().T

    def drawn(planes):
        return torch.from_numpy(np.array(planes))[views, rows, columns]

    rgba = drawn([photo.rgba for photo in photos]).double() / 255
    rgba[:, :3] *= rgba[:, 3:]
    return SimpleNamespace(
        photographed=request.param, stats=stats, cdf=cdf, error=error, rays=rays, pixels=pixels,
        d_pixels=d_pixels, views=views, centres=centres, tiles=views * 4 + rows // 8 * 2 + columns // 8, rgba=rgba,
        valid=drawn([photos[0].valid, np.ones((16, 16), bool)]),
        distances=drawn([photo.depth for photo in photos]) / slants,
    )  # fmt: skip


def test_rays_pass_through_pixel_centres_as_often_as_their_tiles_chances_say(batch):
    assert (batch.centres % 1).numpy() == pytest.approx(0.5, abs=1e-3)
    assert batch.tiles.bincount().tolist() == pytest.approx((batch.cdf * RAYS / 36).tolist(), abs=2)
    assert batch.stats.errors[1].tolist() == batch.tiles.bincount().tolist()
    within = (batch.centres.long() % 8 * torch.tensor([1, 8])).sum(1).bincount()
    assert len(within) == 64 and 35 < within.min() < within.max() < 95
    randomness = torch.cat([batch.rays[:, 6:8].T, torch.stack(ray_batch.background(torch.arange(RAYS).int(), SEED))])
    assert randomness.mean(1).numpy() == pytest.approx(0.5, abs=0.02)
    assert randomness.cov().numpy() == pytest.approx(np.eye(5) / 12, abs=0.005)


def test_pixel_gradients_are_those_of_the_weighted_huber_losses(batch):
    pixels, alpha = batch.pixels.double().requires_grad_(), batch.rgba[:, 3:]
    behind = torch.stack(ray_batch.background(torch.arange(RAYS).int(), SEED), 1)
    shown = pixels[:, :3] * batch.stats.log_gains[batch.views].exp()
    found, wanted = shown + (1 - pixels[:, 3:4]) * behind, batch.rgba[:, :3] + (1 - alpha) * behind
    place = torch.where(batch.distances > 0, batch.distances / (batch.distances + 2), 1)
    trusted = (alpha[:, 0] == 1) & ((batch.distances > 0) | (not batch.photographed))
    losses = huber_loss(found, wanted, reduction="none", delta=0.05).sum(1)
    depth_losses = huber_loss(pixels[:, 5], pixels[:, 3] * place, reduction="none", delta=0.002) / 0.002
    importance_weight = 1 / batch.cdf[batch.tiles]
    weights = importance_weight.sqrt() / importance_weight.sqrt().mean() * batch.valid
    ((losses + DEPTH_WEIGHT * trusted * depth_losses) * weights).sum().backward()
    assert batch.d_pixels.numpy() == pytest.approx(pixels.grad.numpy(), abs=2e-4)

    squared = (found - wanted).detach().square().mean(1) * batch.valid
    assert batch.error.item() == pytest.approx((squared @ importance_weight / importance_weight.sum()).item(), rel=1e-4)
    assert batch.stats.errors[0].numpy() == pytest.approx(batch.tiles.bincount(squared).numpy(), rel=1e-4)
    terms = torch.cat([shown * (batch.rgba[:, :3] - shown), shown**2], 1).detach() * batch.valid[:, None]
    exposure = torch.zeros(2, 6).double().index_add(0, batch.views, terms) * batch.photographed
    assert batch.stats.exposure.numpy() == pytest.approx(exposure.numpy(), rel=1e-3)
