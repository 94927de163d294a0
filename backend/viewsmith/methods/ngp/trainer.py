"""Training the hash-grid field.

Rays, not steps, limit a short run. So steps along the ray start long and batches small, and rays go where the error is.
"""

import math

import numpy as np
import torch
from torch import Tensor

from viewsmith.kernels import dispatch
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.ngp.layout import ErrorStats, Marching, StepParams, TrainBuffers
from viewsmith.kernels.transfer import AsyncReadback
from viewsmith.methods.common import distributed
from viewsmith.methods.common.exposure import Exposures
from viewsmith.methods.common.pixels import ErrorMap, PixelSampler
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.ngp import check
from viewsmith.methods.ngp.field import HashField, level_table, load_field, new_network
from viewsmith.methods.ngp.occupancy import SIDE, Occupancy, possible_cells

_TABLE_RATE, _WEIGHTS_RATE = 0.04, 0.016
_TABLE_DECAY = 0.02
_WARM_UP_STEPS = 20
_CONTINUED_RATE = 0.4  # Of the first schedule's.
_FIRST_STEP = 0.04  # Along a ray, in field units.
_LAST_STEP_PIXELS = 1.3
_CELLS_PER_PIXEL = 1.5  # Of the finest level, along one axis.
_CUTOFF = 0.003
_EMPTY_OPTICAL_DEPTH = 0.01
_ROULETTE = 0.05
_DEPTH_WEIGHT = 0.3
_BOUNDED_DISTORTION, _UNBOUNDED_DISTORTION = 0.005, 0.2
_REFRESH_STEPS = 16
_RESIZE_STEPS = 4
_BYTES_A_SAMPLE = 900  # Of a batch, with its share of the tape and the rays


class HashTrainer:
    def __init__(
        self,
        data: TrainingSet,
        budget: Budget,
        field: HashField,
        sampler: PixelSampler,
        state: Tensors,
        compute: ComputeDevice,
    ) -> None:
        self.field, self._data, self._sampler = field, data, sampler
        self._network, device = field.network, field.network.table.device
        state = {name: tensor.to(device).contiguous() for name, tensor in state.items()}
        self._occupancy = Occupancy(state["cells"], state["peaks"])
        self._errors = ErrorMap(state["error_sums"].float(), state["error_chances"].double())
        self._exposures = Exposures(state["log_gains"].float())
        self._gradient = dispatch.zero_gradient(self._network)
        self._table_moments, self._weight_moments = (
            dispatch.zeros(2, *part.shape, device=device).copy_(state[name])
            for name, part in (("table_moments", self._network.table), ("weight_moments", self._network.weights))
        )
        self._seed, self._steps, self._rays = state["counts"].tolist()
        self._check(state)
        # The furthest that any schedule has come, so that continuing a run does not make it coarse again.
        self._maturity = float(state["maturity"])
        self._fade = 0.0 if data.bounded else _camera_distance(data)
        self._generator, self._samples, self._sample_counts = torch.Generator(device), 0, AsyncReadback()
        self._batch_samples = int(_batch_samples(data, budget, compute) * budget.memory_share / distributed.count())
        if self._batch_samples * _BYTES_A_SAMPLE > compute.free_bytes():
            raise MemoryError
        self._rays, tape = min(self._rays, self._batch_samples), dispatch.new_tape(2 * self._batch_samples, device)
        stats = ErrorStats(self._errors.cumulative, self._exposures.log_gains, self._errors.sums, self._exposures.sums)
        buffers = TrainBuffers(
            field.working, field.grid, sampler.cache, stats, tape, self._gradient, self._batch_samples
        )
        self._train_step = dispatch.new_train_step(buffers)

    def _check(self, state: Tensors) -> None:
        tiles, cells = len(self._sampler.tiles_that_show), state["cells"]
        shapes = {"peaks": cells.shape, "error_sums": (2, tiles), "error_chances": (tiles,)}
        shapes["log_gains"] = (len(self._data.photos), 3)
        fits = all(state[name].shape == shape for name, shape in shapes.items())
        if not (fits and ((cells >= 0) & (cells < SIDE**3)).all() and 0 < self._rays <= 1 << 18):
            raise ValueError("the training state does not fit the field")

    @property
    def samples_trained(self) -> int:
        """Since this trainer was made."""
        self._samples += sum(int(samples) for samples, _ in self._sample_counts.collect())
        return self._samples

    def tensors(self) -> Tensors:
        counts = torch.tensor([self._seed, self._steps, self._rays])
        moments = self._table_moments, self._weight_moments
        return _state(self._occupancy, self._errors, self._exposures.log_gains, moments, counts, self._maturity)

    def step(self, progress: float) -> Tensor:
        self._maturity = max(self._maturity, progress)
        self._steps += 1
        if self._steps % _REFRESH_STEPS == 0:
            self._refresh()
        error, samples = self._train_step(self._step_params())
        if self._data.photographed:
            self._exposures.learn()
        distributed.average(self._gradient.table, self._gradient.weights, self._exposures.log_gains)
        self._descend(self._rate(progress))
        for count, rays in self._sample_counts.exchange(samples, self._rays):
            self._samples += int(count)
            if self._steps % _RESIZE_STEPS == 0:
                target = self._batch_samples * 0.4 ** (1 - self._maturity)
                self._rays = max(16, int(min(rays * min(3, target / max(1, int(count))), target)))
        return error

    def _descend(self, rate: float) -> None:
        (table, weights, _), working, gradient = self._network, self.field.working, self._gradient
        dispatch.adam_step(table, working.table, gradient.table, self._table_moments, rate * _TABLE_RATE)
        dispatch.adam_step(weights, working.weights, gradient.weights, self._weight_moments, rate * _WEIGHTS_RATE)
        if self._steps % _REFRESH_STEPS == 0:
            table.mul_(1 - _REFRESH_STEPS * rate * _TABLE_RATE * _TABLE_DECAY)
            working.table.copy_(dispatch.in_lookup_precision(table))

    def _step_seed(self, stream: int) -> int:
        """Randomness follows from the step's number, so there is no state to store. Replicas share stream 0."""
        return int(np.random.SeedSequence([self._seed, self._steps, stream]).generate_state(1)[0])

    def _refresh(self) -> None:
        turn, grid = self._steps // _REFRESH_STEPS, self.field.grid
        self._occupancy.refresh(self.field.working, turn, self._generator.manual_seed(self._step_seed(0)))
        grid.clearance.copy_(self._occupancy.clearance(_EMPTY_OPTICAL_DEPTH / grid.step))
        if turn % 2 == 0:
            self._errors.refresh()

    def _rate(self, progress: float) -> float:
        """As a share of the peak: up, level until halfway, then down. Adam's bias correction is included."""
        continued = progress < self._maturity
        rise = _CONTINUED_RATE * min(1, progress / 0.05) if continued else min(1, self._steps / _WARM_UP_STEPS)
        return rise * min(1, 2 * (1.003 - progress)) * math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)

    def _step_params(self) -> StepParams:
        maturity, youth, step = self._maturity, 1 - self._maturity, self.field.grid.step
        return StepParams(
            rays=self._rays,
            seed=self._step_seed(1 + distributed.rank()) >> 1,
            step=step * max(2, _FIRST_STEP / step) ** youth,
            # Too early, it would harden floaters before the views have agreed on a surface.
            distortion=maturity * (_BOUNDED_DISTORTION if self._data.bounded else _UNBOUNDED_DISTORTION * maturity),
            roulette=_ROULETTE,
            fade=self._fade,
            depth_weight=_DEPTH_WEIGHT * youth**2,  # A guide, not the goal: depth knows nothing of glass or mirrors.
            photographed=float(self._data.photographed),
        )


def _state(
    occupancy: Occupancy,
    errors: ErrorMap,
    log_gains: Tensor,
    moments: tuple[Tensor, Tensor],
    counts: Tensor,
    maturity: float,
) -> Tensors:
    return {
        "cells": occupancy.cells,
        "peaks": occupancy.peaks,
        "error_sums": errors.sums,
        "error_chances": errors.cumulative,
        "log_gains": log_gains,
        "table_moments": moments[0],
        "weight_moments": moments[1],
        "counts": counts,  # The seed, steps taken, and rays in a batch.
        "maturity": torch.tensor(maturity, dtype=torch.float64),
    }


def _camera_distance(data: TrainingSet) -> float:
    return max(0.5, float(np.median([np.linalg.norm(camera.position) for camera in data.cameras])))


def _backdrop(data: TrainingSet) -> Tensor:
    """If no photo has transparency, no render may have a hole: the colour along the photos' top edges fills it."""
    if not data.is_opaque:
        return torch.zeros(4)
    red, green, blue, _ = np.median([photo.rgba[0].mean(axis=0) for photo in data.photos], axis=0) / 255
    return torch.tensor([red, green, blue, 1], dtype=torch.float32)


def _batch_samples(data: TrainingSet, budget: Budget, device: ComputeDevice) -> int:
    """Short runs need many small steps; long ones gain from spreading Adam's pass over more samples."""
    wanted = 1 << 18 if device.is_gpu else min(1 << 17, 16384 * (budget.seconds or 60) ** (1 / 3))
    return int(max(1 << 14, min(wanted, sum(camera.width * camera.height for camera in data.cameras) / 4)))


def warm_up(device: ComputeDevice) -> None:
    check.small_step(device)
    if device.is_gpu:  # It loads each of torch's kernels at first use.
        cells = torch.arange(64, device=device.tensors)
        Occupancy(cells, cells.float()).clearance(1.0)
        ErrorMap(torch.rand(2, 64, device=device.tensors), cells.double()).refresh()


def start(data: TrainingSet, budget: Budget, device: ComputeDevice, seed: int) -> HashTrainer:
    pixel = _camera_distance(data) / float(np.median([camera.fx for camera in data.cameras]))  # In field units.
    contracted = 0.0 if data.bounded else 1.0
    finest = float(np.clip(_CELLS_PER_PIXEL * 2 * (1 + contracted) / pixel, 64, 8192))
    # A table that outgrows the CPU's cache pays only in a long run.
    entries = 1 << (19 if device.is_gpu or (budget.seconds or 0) > 200 else 18)
    network = new_network(level_table(finest, entries), torch.Generator().manual_seed(seed))
    cells, sampler = possible_cells(data), PixelSampler(data.photos, data.cameras, device.tensors)
    occupancy = Occupancy(cells, torch.ones(len(cells)))
    step = float(np.clip(_LAST_STEP_PIXELS * pixel, 0.002, 0.03))
    field = HashField.on(
        device.tensors, network, Marching(occupancy.clearance(0), step, contracted, _CUTOFF), _backdrop(data)
    )
    zero, log_gains, counts = torch.zeros(()), torch.zeros(len(data.photos), 3), torch.tensor([seed, 0, 128])
    state = _state(occupancy, ErrorMap.start(sampler), log_gains, (zero, zero), counts, 0.0)
    return HashTrainer(data, budget, field, sampler, state, device)


def resume(data: TrainingSet, budget: Budget, device: ComputeDevice, field: Tensors, trainer: Tensors) -> HashTrainer:
    loaded = load_field(field, device)
    for name, part in (("table_moments", loaded.network.table), ("weight_moments", loaded.network.weights)):
        if trainer[name].shape != (2, *part.shape):
            raise ValueError("the optimiser's state does not fit the field")
    return HashTrainer(data, budget, loaded, PixelSampler(data.photos, data.cameras, device.tensors), trainer, device)
