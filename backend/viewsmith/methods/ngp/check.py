"""The kernels' self-check: a few small training steps, on the device and on the CPU."""

import numpy as np
import torch

from viewsmith.datasets.model import Photo
from viewsmith.exchange.camera import Camera, look_at
from viewsmith.kernels import ngp
from viewsmith.kernels.ngp_layout import Ledger, Lesson, Marching, Turn
from viewsmith.methods.checking import compare_with_cpu
from viewsmith.methods.contract import Tensors
from viewsmith.methods.ngp.field import HashField, level_table, new_network
from viewsmith.methods.ngp.occupancy import clearance_of
from viewsmith.methods.pixels import PixelSampler

_TOLERANCE = 0.08  # Half precision keeps ten bits, which flips a few ReLUs. A broken kernel is off by far more.
# On a GPU, the first step is recorded and the second replayed.
_TURNS = Turn(40, 1, 0.15, 0.1, depth_weight=0.02), Turn(64, 2, 0.1, fade=2.0, photographed=1.0)


def check_kernels(device: torch.device) -> None:
    compare_with_cpu(small_step, device, _TOLERANCE)


def small_step(device: torch.device) -> Tensors:
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=generator)

    network = new_network(level_table(64, 1 << 13), generator)
    grid = Marching(clearance_of(uniform(8, 8, 8) < 0.3), step=0.1, shell=0.0, cutoff=0.3)
    field = HashField.on(device, network._replace(table=network.table * 1e4), grid, torch.zeros(4))
    photos = [_photo(position) for position in ((1, -2, 0.5), (-2, -1, 1))]
    pool, tape = PixelSampler(photos, device).pool, ngp.new_tape(1 << 14, device)
    chances, log_gains = uniform(len(pool.places)).double().cumsum(0), uniform(len(photos), 3) - 0.5
    sums = torch.zeros(2, len(chances)), torch.zeros(len(photos), 6)
    ledger, gradient = (
        Ledger(*(part.to(device) for part in (chances, log_gains, *sums))),
        ngp.zero_gradient(field.network),
    )
    learn = ngp.learner(Lesson(field.working, field.grid, pool, ledger, tape, gradient, _TURNS[-1].rays))
    errors = torch.stack([learn(turn)[0] for turn in _TURNS])

    moved = torch.zeros(1024, device=device)
    copy = ngp.in_lookup_precision(moved)
    ngp.adam_step(moved, copy, (uniform(1024) - 0.5).to(device), uniform(2, 1024).to(device), rate=0.1)
    return {
        "pixels": field.render(photos[0].camera).rgba,
        "densities": ngp.densities(field.working, uniform(100, 3).to(device)),
        "losses": errors,
        "tiles' errors": ledger.errors[0],
        "exposures": ledger.exposure,
        "table's gradients": gradient.table,
        "networks' gradients": gradient.weights,
        "Adam steps": torch.stack([moved, copy.float()]),
    }


def _photo(position: tuple[float, float, float]) -> Photo:
    """Noise, of which half is opaque."""
    random, size = np.random.default_rng(0), (5, 11)
    rgba = random.integers(0, 256, (*size, 4), np.uint8)
    rgba[::2, :, 3] = 255
    camera = Camera(size[1], size[0], 14, 9, 6, 2, look_at(np.array(position), np.zeros(3)))
    return Photo(camera, rgba, depth=random.uniform(-1, 3, size).clip(0).astype(np.float32))
