"""Training the hash-grid field."""

import math
import os
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from viewsmith.kernels import ngp
from viewsmith.kernels.ngp_layout import Marching, Network, Shaping
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.exposure import Exposures
from viewsmith.methods.ngp.field import HashField, level_table, load_field, new_network, pack_rays, placed
from viewsmith.methods.ngp.occupancy import SIDE, Occupancy, clearance_of, possible_cells
from viewsmith.methods.rays import Batch, PixelSampler


def K(name, default):
    return float(os.environ.get(name, default))


_REFRESH_STEPS = 16


class HashTrainer:
    def __init__(self, data: TrainingSet, budget: Budget, field: HashField, state: Tensors) -> None:
        self._data = data
        self._network, self._grid = field.network, field.grid
        device = self._network.table.device
        self._sampler = PixelSampler(data.photos, device)
        self._occupancy = Occupancy(state["cells"].to(device), state["peaks"].to(device))
        self._exposures = Exposures(state["log_gains"].to(device))
        self._gradient = Network(*(ngp.zeros(*part.shape, device=device) for part in self._network[:2]), None)
        self._moments = [
            ngp.zeros(2, *part.shape, device=device).copy_(state.get(name, torch.zeros(())))
            for name, part in zip(("table_moments", "weight_moments"), self._network[:2], strict=True)
        ]
        self._seed, self._steps, self._rays = state["counts"].tolist()
        self._maturity = float(state["maturity"])
        self._generator = torch.Generator(device)
        self._batch_samples = int(K("BATCH", 65536))
        self._tape = ngp.new_tape(2 * self._batch_samples, device)

    @property
    def field(self) -> HashField:
        return HashField(self._network, self._grid)

    def tensors(self) -> Tensors:
        return {
            "cells": self._occupancy.cells,
            "peaks": self._occupancy.peaks,
            "log_gains": self._exposures.log_gains,
            "table_moments": self._moments[0],
            "weight_moments": self._moments[1],
            "counts": torch.tensor([self._seed, self._steps, self._rays]),
            "maturity": torch.tensor(self._maturity, dtype=torch.float64),
        }

    def step(self, progress: float) -> Tensor:
        self._maturity = max(self._maturity, progress)
        self._generator.manual_seed(int(np.random.SeedSequence([self._seed, self._steps]).generate_state(1)[0]))
        self._steps += 1
        if self._steps % _REFRESH_STEPS == 0:
            self._occupancy.refresh(self._network, self._steps // _REFRESH_STEPS, K("DECAY", 0.8), self._generator)
            self._grid = self._grid._replace(clearance=self._occupancy.clearance(K("THR", 0.01) / self._grid.step))
        coarse = K("COARSE", 4) ** max(0, 1 - self._maturity / K("CEND", 0.5))
        grid = self._grid._replace(step=self._grid.step * coarse)
        batch = self._sampler.draw(self._rays, self._generator)
        randomness = torch.rand(self._rays, 5, generator=self._generator, device=self._generator.device)
        traced = ngp.trace(self._network, grid, pack_rays(batch.rays, randomness[:, :2]), self._tape)
        d_pixels, error = self._loss_gradient(batch, traced, randomness[:, 2:])
        shaping = Shaping(
            K("DIST", 0.0) * self._maturity * 1e-3, K("ROUL", 0.01), 0 if self._data.bounded else K("FADE", 1)
        )
        ngp.backward(self._network, grid, self._tape, traced, d_pixels, shaping, self._gradient)
        rate = K("LR", 0.02) * min(1, self._steps / 20) * min(1, (1.003 - progress) / K("TAIL", 0.7))
        rate *= math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)
        ngp.adam_step(self._network.table, self._gradient.table, self._moments[0], rate)
        ngp.adam_step(self._network.weights, self._gradient.weights, self._moments[1], rate * K("WLR", 0.3))
        self.stats = (self._rays, int(traced.samples))
        target = self._batch_samples * K("B0", 0.25) ** (1 - self._maturity)
        self._rays = int(np.clip(self._rays * min(1.3, (target / max(1, int(traced.samples))) ** 0.5), 64, target))
        return error

    def _loss_gradient(self, batch: Batch, traced: ngp.Trace, backgrounds: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of each pixel's sums, and the mean squared error."""
        pixels, counted = traced.pixels, (batch.valid & traced.complete)[:, None]
        shown = pixels[:, :3]
        if self._data.photographed:
            gains = self._exposures.gains(batch.views)
            shown = shown * gains
            self._exposures.learn(batch.views, shown * counted, batch.rgba[:, :3])
        error = (shown - batch.rgba[:, :3] + (batch.rgba[:, 3:] - pixels[:, 3:4]) * backgrounds) * counted
        slope = error.clamp(-K("HUBER", 0.1), K("HUBER", 0.1)) * 1e-3
        d_pixels = torch.zeros_like(pixels)
        d_pixels[:, :3] = slope * gains if self._data.photographed else slope
        d_pixels[:, 3] = -(slope * backgrounds).sum(dim=1)
        return d_pixels, error.square().mean()


def start(data: TrainingSet, budget: Budget, device: torch.device, seed: int) -> HashTrainer:
    pixel = float(np.median([max(np.linalg.norm(p.camera.position), 0.5) / p.camera.fx for p in data.photos]))
    shell = 0.0 if data.bounded else 1.0
    finest = float(np.clip(K("FINE", 1.5) * 2 * (1 + shell) / pixel, 64, 8192))
    network = new_network(level_table(finest, 1 << int(K("LOG2", 18))), torch.Generator().manual_seed(seed))
    cells = possible_cells(data)
    occupied = torch.zeros(SIDE**3, dtype=torch.bool).index_fill_(0, cells, True).view(SIDE, SIDE, SIDE)
    grid = Marching(
        clearance_of(occupied).to(device), float(np.clip(K("STEP", 1.3) * pixel, 1e-3, 0.03)), shell, K("CUT", 1e-3)
    )
    state = {
        "cells": cells,
        "peaks": torch.ones(len(cells)),
        "log_gains": torch.zeros(len(data.photos), 3),
        "counts": torch.tensor([seed, 0, 128]),
        "maturity": torch.zeros(()),
    }
    return HashTrainer(data, budget, HashField(placed(network, device), grid), state)


def resume(data: TrainingSet, budget: Budget, device: torch.device, field: Tensors, trainer: Tensors) -> HashTrainer:
    return HashTrainer(data, budget, load_field(field, device), trainer)
