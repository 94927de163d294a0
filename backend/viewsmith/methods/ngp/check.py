"""The kernels' self-check, which is a few small training steps, and a step to time a device by."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.exchange.camera import Camera, look_at
from viewsmith.kernels import dispatch
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.ngp.layout import ErrorStats, Marching, StepParams, TrainBuffers
from viewsmith.methods.common.checking import check_step
from viewsmith.methods.common.hull import VisualHull
from viewsmith.methods.common.pixels import PixelSampler
from viewsmith.methods.contract import Tensors
from viewsmith.methods.ngp.field import HashField, level_table, new_network
from viewsmith.methods.ngp.occupancy import clearance_of

_TOLERANCE = 0.08  # Half precision keeps ten bits, which flips a few ReLUs. A broken kernel is off by far more.
_POSITIONS = (1, -2, 0.5), (-2, -1, 1)
# On a GPU, the first step is recorded and the second replayed.
_STEPS = StepParams(40, 1, 0.15, 0.1, depth_weight=0.02), StepParams(64, 2, 0.1, fade=2.0, photographed=1.0)
_CONTRACTED_STEP = StepParams(32, 3, 0.2, 0.1, depth_weight=0.1)


def check_kernels(device: ComputeDevice) -> None:
    check_step(small_step, device, _TOLERANCE, Path(__file__).with_suffix(".json"))


def small_step(device: ComputeDevice) -> Tensors:
    """Runs every kernel that training and rendering use."""
    VisualHull([]).hull_cells(1)
    generator = torch.Generator().manual_seed(0)
    field, buffers = _buffers(device.tensors, generator, contracted=0.0)
    results = _learnt(buffers, _STEPS) | {"exposures": buffers.stats.exposure}
    results["pixels"] = field.render(_camera(_POSITIONS[0], 1)).rgba
    results["densities"] = dispatch.densities(field.working, torch.rand(100, 3, generator=generator).to(device.tensors))

    _, buffers = _buffers(device.tensors, generator, contracted=1.0)
    results |= {f"{name} in contracted space": each for name, each in _learnt(buffers, (_CONTRACTED_STEP,)).items()}

    moved = torch.zeros(1024, device=device.tensors)
    copy, numbers = dispatch.in_lookup_precision(moved), torch.rand(3, 1024, generator=generator)
    dispatch.adam_step(moved, copy, (numbers[0] - 0.5).to(device.tensors), numbers[1:].to(device.tensors), rate=0.1)
    return results | {"Adam steps": torch.stack([moved, copy.float()])}


def workload(device: ComputeDevice, size: int) -> Callable[[], Tensor]:
    """A batch whose work grows as `size`, a power of two. At 64 it has 8,192 rays and a table of the usual size."""
    _, buffers = _buffers(device.tensors, torch.Generator().manual_seed(0), contracted=0.0, size=size)
    train_step = dispatch.new_train_step(buffers)
    return lambda: train_step(StepParams(buffers.most_rays, 1, 0.03))[0]


def _buffers(
    device: torch.device, generator: torch.Generator, contracted: float, size: int = 1
) -> tuple[HashField, TrainBuffers]:
    network = new_network(level_table(64 * size**0.5, size << 13), generator)
    # With a side of 8, a skip through the shell would be a whole number of strides, and rounding would decide it.
    grid = Marching(
        clearance_of(torch.rand(9, 9, 9, generator=generator) < 0.3), step=0.1, contracted=contracted, cutoff=0.3
    )
    field = HashField.on(device, network._replace(table=network.table * 1e4), grid, torch.zeros(4))
    photos = [_photo(_camera(position, size), generator) for position in _POSITIONS]
    cache, tape = (
        PixelSampler(photos, [photo.camera for photo in photos], device).cache,
        dispatch.new_tape(size << 12, device),
    )
    cdf = torch.rand(len(cache.places), generator=generator).double().cumsum(0)
    log_gains = torch.rand(len(photos), 3, generator=generator) - 0.5
    sums = torch.zeros(2, len(cdf)), torch.zeros(len(photos), 6)
    stats = ErrorStats(*(part.to(device) for part in (cdf, log_gains, *sums)))
    return field, TrainBuffers(
        field.working, field.grid, cache, stats, tape, dispatch.zero_gradient(field.network), 128 * size
    )


def _learnt(buffers: TrainBuffers, steps: tuple[StepParams, ...]) -> Tensors:
    train_step = dispatch.new_train_step(buffers)
    return {
        "losses": torch.stack([train_step(params)[0].clone() for params in steps]),
        "tiles' errors": buffers.stats.errors[0],
        "table's gradients": buffers.gradient.table,
        "networks' gradients": buffers.gradient.weights,
    }


def _camera(position: tuple[float, float, float], size: int) -> Camera:
    return Camera(11, 5, 14, 9, 6, 2, look_at(np.array(position), np.zeros(3))).resized(11 * size, 5 * size)


def _photo(camera: Camera, generator: torch.Generator) -> Photo:
    """Noise, of which half is opaque, a quarter masked, and most of known depth."""
    shape = camera.height, camera.width
    rgba = torch.randint(0, 256, (*shape, 4), generator=generator, dtype=torch.uint8).numpy()
    rgba[::2, :, 3] = 255
    valid, depth = torch.rand(2, *shape, generator=generator).numpy()
    return Photo(camera, rgba, valid=valid > 0.25, depth=(4 * depth - 1).clip(0))
