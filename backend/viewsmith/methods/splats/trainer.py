"""Training splats: one photo a step, with rounds of densification in between."""

import math
from dataclasses import astuple, dataclass, fields
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.dispatch import new_rasteriser
from viewsmith.kernels.formulas.splats.layout import BLOCK, PARAMETER_ROWS, STATE_ROWS
from viewsmith.kernels.splats import RasterSettings, Target, downscaled
from viewsmith.kernels.transfer import AsyncReadback
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.splats import check, cloud, densify, initialise
from viewsmith.methods.splats.config import (
    FIRST_SHARE,
    GROWTH_UNTIL,
    config_for,
    downscale_at,
    expected_steps,
    harmonics_at,
)
from viewsmith.methods.splats.field import SplatField, load_field, standard_rate_for

_ROUNDS = 32
_FEWEST_STEPS_A_ROUND = 50
_LEAST_CONTRIBUTION = 0.5  # Pixels
_CUTOFF = 3e-3  # Of transmittance: what lies behind that is not worth learning.
_RESTART_FROM = 0.45  # Where in the schedule a finished run takes up again
_WARM_UP = 0.05
_EXPOSURE_RATE, _EXPOSURE_NEIGHBOURS, _EXPOSURE_RETURN = 1.0, 6, 0.3


@dataclass
class TrainState:
    """How far training has come."""

    seed: int
    planned_steps: float  # Over all schedules
    first_splats: int  # When this schedule began
    restarts: int = 0
    steps: int = 0
    began: float = -1.0  # The progress that had gone by before this schedule's first step
    progress: float = 0.0
    rounds: int = 0
    grown_at: int = 0
    pruned_at: int = 0


class SplatTrainer:
    def __init__(self, data: TrainingSet, budget: Budget, field: SplatField, stored: Tensors) -> None:
        device = field.device
        self.field, self._data, self._budget = field, data, budget
        field.rasteriser.state = stored["state"].to(device.tensors)
        self._log_gains = stored["log_gains"].to(torch.float32, copy=True)
        numbers = zip(fields(TrainState), stored["course"].tolist(), strict=True)
        self._train_state = TrainState(*(member.type(number) for member, number in numbers))  # type: ignore[operator]
        self._planes = _resident_planes(data.photos, device)
        self._memory_bytes = device.free_bytes() + field.parameters.nbytes + stored["state"].nbytes
        self._config = config_for(data, self._train_state.planned_steps, budget.memory_share, self._memory_bytes)
        if budget.memory_share < 1 and len(field.parameters) * BLOCK > self._config.splats:
            densify.prune_to(field.rasteriser, self._config.splats)
            self._train_state.first_splats = min(self._train_state.first_splats, self._config.splats)
        self._readback = AsyncReadback()
        self._places = np.array([camera.position for camera in data.cameras])

    def tensors(self) -> Tensors:
        return _stored(self.field.rasteriser.state, self._log_gains, self._train_state)

    def step(self, progress: float) -> Tensor:
        train_state = self._train_state
        if progress < train_state.progress / 2:
            self._restart()
        if train_state.began < 0:
            train_state.began = min(progress, 0.9)
        train_state.progress = progress
        progress = max(0.0, progress - train_state.began) / (1 - train_state.began)
        epoch, turn = divmod(train_state.steps, len(self._planes))
        view = _shuffled(train_state.seed, epoch, len(self._planes))[turn]
        downscale = 1 if train_state.restarts else downscale_at(progress, self._data.photos[view])
        error = self._train_step(view, downscale, progress)
        train_state.steps += 1
        self._densify(downscale, progress)
        return error

    def _restart(self) -> None:
        """A finished run goes on: it grows from where it stands to the size that suits all of its training."""
        train_state = self._train_state
        train_state.restarts, train_state.began, train_state.rounds = train_state.restarts + 1, -1.0, 0
        train_state.planned_steps += expected_steps(self._data, self._budget, self.field.device)
        train_state.first_splats = len(self.field.parameters) * BLOCK
        self._config = config_for(self._data, train_state.planned_steps, self._budget.memory_share, self._memory_bytes)

    def _train_step(self, view: int, downscale: int, progress: float) -> Tensor:
        config, field, warmup = self._config, self.field, 1.0
        if self._train_state.restarts:
            warmup, progress = min(1.0, 0.1 + progress / _WARM_UP), _RESTART_FROM + (1 - _RESTART_FROM) * progress
        camera, dropout_seed = downscaled(self._data.cameras[view], downscale), self._train_state.steps * 7919 % 2**24
        dilation, keep_probability = field.dilation_for(camera), config.keep_probability_at(progress)
        raster = RasterSettings(camera, harmonics_at(progress), _CUTOFF, dilation, keep_probability, dropout_seed)
        rgba, valid, depth = (
            None if plane is None else plane.to(field.device.tensors, non_blocking=True) for plane in self._planes[view]
        )
        assert rgba is not None
        loss = config.loss_at(progress, downscale, self._log_gains[view].exp().tolist())
        target, rates = Target(rgba, valid, depth, downscale), config.rates_at(progress, warmup)
        totals = field.rasteriser.train_step(raster, target, loss, rates)
        totals /= camera.width * camera.height
        if self._data.photographed:
            for arrived, (seen, scale) in self._readback.exchange(totals, (view, loss.scale)):
                self._expose(seen, arrived[1:] / scale)
        return totals[0] / 3

    def _expose(self, view: int, gradient: Tensor) -> None:
        """Gains keep only what differs between neighbouring photos. A new view shares the rest, so splats learn it."""
        near = np.argsort(np.square(self._places - self._places[view]).sum(1), kind="stable")[:_EXPOSURE_NEIGHBOURS]
        gains = self._log_gains.numpy()
        gains[view] -= (_EXPOSURE_RATE * gradient).clamp(-0.1, 0.1).numpy()
        gains[near] -= _EXPOSURE_RETURN * gains[near].mean(0)
        gains -= gains.mean(0)

    def _densify(self, downscale: int, progress: float) -> None:
        train_state, field, views = self._train_state, self.field, len(self._planes)
        due = min(int(progress / GROWTH_UNTIL * _ROUNDS), _ROUNDS)
        if due <= train_state.rounds or train_state.steps - train_state.grown_at < _FEWEST_STEPS_A_ROUND:
            return
        train_state.rounds, train_state.grown_at, least_contribution = due, train_state.steps, 0.0
        # Only once every photo has had its turn is it known that none of them needs a splat.
        if train_state.steps // views > math.ceil(train_state.pruned_at / views):
            train_state.pruned_at, least_contribution = train_state.steps, _LEAST_CONTRIBUTION / downscale**2
        wanted = train_state.first_splats + (self._config.splats - train_state.first_splats) * due // _ROUNDS
        densify.densify_and_prune(field.rasteriser, wanted, least_contribution)


@lru_cache(1)
def _shuffled(seed: int, epoch: int, count: int) -> list[int]:
    return list(np.random.default_rng([seed, epoch]).permutation(count))


def _resident_planes(photos: list[Photo], device: ComputeDevice) -> list[list[Tensor | None]]:
    """Photos go to a GPU once if they fill under a third of it, and otherwise one at a time."""
    planes: list[list[np.ndarray | None]] = [[photo.rgba, photo.valid, photo.depth] for photo in photos]
    size = sum(plane.nbytes for each in planes for plane in each if plane is not None)
    home = device.tensors if 3 * size < device.free_bytes() else "cpu"

    def placed(plane: np.ndarray | None) -> Tensor | None:
        return None if plane is None else torch.from_numpy(np.ascontiguousarray(plane)).to(home)

    return [list(map(placed, each)) for each in planes]


def _stored(state: Tensor, log_gains: Tensor, train_state: TrainState) -> Tensors:
    return {"state": state, "log_gains": log_gains, "course": torch.tensor(astuple(train_state), dtype=torch.float64)}


def warm_up(device: ComputeDevice) -> None:
    check.small_step(device)
    if device.is_gpu:  # It loads each of torch's kernels at first use.
        parameters, state = (torch.rand(4096, rows, BLOCK) for rows in (PARAMETER_ROWS, STATE_ROWS))
        densify.densify_and_prune(new_rasteriser(device, parameters, state), 5000 * BLOCK, 0.1)


def start(data: TrainingSet, budget: Budget, device: ComputeDevice, seed: int) -> SplatTrainer:
    steps = expected_steps(data, budget, device)
    config = config_for(data, steps, budget.memory_share, device.free_bytes())
    table = initialise.first_splats(data, math.ceil(config.splats * FIRST_SHARE), seed)
    sampling_rates = [standard_rate_for(camera) for camera in data.cameras]
    field = SplatField(device, cloud.to_blocks(table), (min(sampling_rates), max(sampling_rates)))
    state = field.parameters.new_zeros(len(field.parameters), STATE_ROWS, BLOCK)
    train_state = TrainState(seed, steps, len(table))
    return SplatTrainer(data, budget, field, _stored(state, torch.zeros(len(data.photos), 3), train_state))


def resume(data: TrainingSet, budget: Budget, device: ComputeDevice, field: Tensors, trainer: Tensors) -> SplatTrainer:
    loaded, state = load_field(field, device), trainer["state"]
    shapes = (len(loaded.parameters), STATE_ROWS, BLOCK), (len(data.photos), 3)
    if state.dtype != torch.float32 or (state.shape, trainer["log_gains"].shape) != shapes:
        raise ValueError("the training state does not fit the splats")
    return SplatTrainer(data, budget, loaded, trainer | {"state": state.clone()})
