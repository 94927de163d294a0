"""Fitting both networks to the photographs (equation 6), a batch of random rays at a time."""

import torch
from torch import Tensor

from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods.common import distributed
from viewsmith.methods.common.pixels import PixelSampler
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.nerf import check
from viewsmith.methods.nerf.domain import choose_domain
from viewsmith.methods.nerf.field import NerfField, load_field
from viewsmith.methods.nerf.settings import settings_from

_RATE_AT_THE_END = 0.1  # Of the first.
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class NerfTrainer:
    def __init__(self, field: NerfField, data: TrainingSet, budget: Budget, device: torch.device, seed: int) -> None:
        self.field = field
        self._rays = max(1, int(field.settings.rays * budget.memory_share / distributed.count()))
        views = min(field.settings.views or len(data.photos), len(data.photos))
        chosen = [index * len(data.photos) // views for index in range(views)]
        self._pixels = PixelSampler([data.photos[i] for i in chosen], [data.cameras[i] for i in chosen], device)
        self._optimiser = torch.optim.Adam(field.networks.parameters(), eps=1e-7)
        self._generator = torch.Generator(device)
        self._seed = seed

    def step(self, progress: float) -> Tensor:
        # Each step has a seed of its own, so one number is all the random state, on any device.
        self._seed = (self._seed * 6364136223846793005 + 1442695040888963407) % 2**63
        generator = self._generator.manual_seed(self._seed + distributed.rank())
        batch = self._pixels.draw(self._rays, generator)
        # Only a render with the right opacity matches its target over every background.
        background = torch.rand(len(batch.rgba), 3, generator=generator, device=generator.device)
        target = _over(batch.rgba, background)
        share = batch.valid / batch.valid.sum().clamp_min(1)  # [rays], of the mean

        # Zeros, not None: a replica whose rays all miss must still bring its share to the average.
        gradients = [torch.zeros_like(weights) for weights in self.field.networks.parameters()]
        for weights, gradient in zip(self.field.networks.parameters(), gradients, strict=True):
            weights.grad = gradient
        error = target.new_zeros(())
        for indices, rays in self.field.chunks(batch.rays):
            passes = self.field.trace(rays, generator)
            squares = [(_over(each.rgba, background[indices]) - target[indices]).square() for each in passes]
            losses = torch.stack(squares).mean(dim=2) @ share[indices]  # Coarse, then fine.
            losses.sum().backward()
            error += losses[-1].detach()
        distributed.average(*gradients)
        self._optimiser.param_groups[0]["lr"] = self.field.settings.rate * _RATE_AT_THE_END**progress
        self._optimiser.step()
        return error

    def tensors(self) -> Tensors:
        state = self._optimiser.state_dict()["state"]
        adam = {f"{name}.{index}": values[name] for index, values in state.items() for name in _ADAM_STATE}
        return {"seed": torch.tensor(self._seed), **adam}

    def restore_optimiser(self, tensors: Tensors) -> None:
        stored = self._optimiser.state_dict()
        for index, parameter in enumerate(self.field.networks.parameters()):
            if f"step.{index}" in tensors:  # Absent before the first step.
                state = stored["state"][index] = {name: tensors[f"{name}.{index}"].clone() for name in _ADAM_STATE}
                if [values.shape for values in state.values()] != [(), parameter.shape, parameter.shape]:
                    raise ValueError("The optimiser's state does not have the shapes of the weights")
        self._optimiser.load_state_dict(stored)


def warm_up(device: ComputeDevice) -> None:
    check.workload(device, 1)()


def start(data: TrainingSet, budget: Budget, device: ComputeDevice, seed: int) -> NerfTrainer:
    seed %= 2**63
    field = NerfField.untrained(settings_from(data.options, device), choose_domain(data), device.tensors, seed)
    return NerfTrainer(field, data, budget, device.tensors, seed)


def resume(data: TrainingSet, budget: Budget, device: ComputeDevice, field: Tensors, trainer: Tensors) -> NerfTrainer:
    resumed = NerfTrainer(load_field(field, device), data, budget, device.tensors, int(trainer["seed"]))
    resumed.restore_optimiser(trainer)
    return resumed


def _over(rgba: Tensor, background: Tensor) -> Tensor:
    return rgba[:, :3] + (1 - rgba[:, 3:]) * background
