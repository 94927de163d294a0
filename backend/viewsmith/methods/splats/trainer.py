"""Training splats: one photo a step, with rounds of growth in between."""

import math
from dataclasses import astuple, dataclass, fields, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.kernels.formulas.splat_layout import BLOCK, STATE_ROWS
from viewsmith.kernels.splats import Sight, Target, shrunken
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.splats import cloud, growth, seeds
from viewsmith.methods.splats.field import SplatField, load_field
from viewsmith.methods.splats.recipe import expected_steps, recipe_for

_ROUNDS = 32
_FEWEST_STEPS_A_ROUND = 50
_LEAST_COVER = 0.5  # Pixels
_RESTART_FROM = 0.45  # Where in the schedule a finished run takes up again
_WARM_UP = 0.05


@dataclass
class Course:
    """How far training has come. All are stored as float64."""

    seed: int
    planned_steps: float  # Over all schedules
    first_splats: int  # When this schedule began
    schedule: int = 0  # How many have finished
    steps: int = 0
    began: float = -1.0  # The progress that initialisation used up
    progress: float = 0.0
    rounds: int = 0
    grown_at: int = 0
    pruned_at: int = 0


class SplatTrainer:
    def __init__(self, data: TrainingSet, budget: Budget, field: SplatField, stored: Tensors) -> None:
        device = field.parameters.device
        self.field, self._data, self._budget_steps = field, data, expected_steps(budget, device)
        self._state, self._log_gains = stored["state"].to(device), stored["log_gains"].to(torch.float32, copy=True)
        numbers = zip(fields(Course), stored["course"].tolist(), strict=True)
        self._course = Course(*(member.type(number) for member, number in numbers))  # type: ignore[operator]
        self._recipe = recipe_for(data, self._course.planned_steps)
        self._targets = _resident_targets(data.photos, device)

    def tensors(self) -> Tensors:
        return _stored(self._state, self._log_gains, self._course)

    def step(self, progress: float) -> Tensor:
        course = self._course
        if progress < course.progress / 2:
            self._restart()
        if course.began < 0:
            course.began = min(progress, 0.9)
        course.progress = progress
        own = max(0.0, progress - course.began) / (1 - course.began)
        epoch, turn = divmod(course.steps, len(self._targets))
        view = _shuffled(course.seed, epoch, len(self._targets))[turn]
        error, shrink = self._learn(view, own)
        course.steps += 1
        self._grow(own, shrink)
        return error

    def _restart(self) -> None:
        """A finished run goes on: it grows to the size that suits all of its training, from where it stands."""
        self._course = course = self._course
        course.schedule, course.began, course.rounds = course.schedule + 1, -1.0, 0
        course.planned_steps += self._budget_steps
        course.first_splats = len(self.field.parameters) * BLOCK
        self._recipe = recipe_for(self._data, course.planned_steps)

    def _learn(self, view: int, progress: float) -> tuple[Tensor, int]:
        recipe, camera, warmth = self._recipe, self._data.photos[view].camera, 1.0
        shrink = min(recipe.shrink_at(progress, max(camera.width, camera.height)), camera.width, camera.height)
        if self._course.schedule:
            shrink, warmth = 1, min(1.0, 0.1 + progress / _WARM_UP)
            progress = _RESTART_FROM + (1 - _RESTART_FROM) * progress
        rates = recipe.rates_at(progress, warmth, camera.fx)
        lottery = self._course.steps * 7919 % 2**24
        kept = recipe.kept_at(progress)
        sight = Sight(shrunken(camera, shrink), recipe.harmonics_at(progress), recipe.cutoff, kept=kept, seed=lottery)
        loss = recipe.loss_at(progress, shrink, self._log_gains[view].exp().tolist())
        device = self._state.device
        target = Target(*(None if part is None else part.to(device) for part in self._targets[view]), shrink)
        totals = self.field.rasteriser.learn(self.field.parameters, self._state, sight, target, loss, rates)
        totals = totals / (sight.camera.width * sight.camera.height)
        if recipe.exposure_rate:
            self._log_gains[view] -= recipe.exposure_rate / loss.scale * totals[1:].cpu()
            self._log_gains -= self._log_gains.mean(0)
        return totals[0] / 3, shrink

    def _grow(self, progress: float, shrink: int) -> None:
        course, recipe = self._course, self._recipe
        due = min(int(progress / recipe.growth_until * _ROUNDS), _ROUNDS)
        if due <= course.rounds or course.steps - course.grown_at < _FEWEST_STEPS_A_ROUND:
            return
        course.rounds, course.grown_at, least_cover = due, course.steps, 0.0
        # Only once every photo has had its turn is it known that none of them needs a splat.
        views = len(self._targets)
        if course.steps // views > math.ceil(course.pruned_at / views):
            course.pruned_at, least_cover = course.steps, _LEAST_COVER / shrink**2
        wanted = course.first_splats + (recipe.splats - course.first_splats) * due // _ROUNDS
        field = self.field
        field.parameters, self._state = growth.regrow(
            field.rasteriser, field.parameters, self._state, wanted, least_cover
        )


@lru_cache(1)
def _shuffled(seed: int, epoch: int, count: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(count).tolist()  # type: ignore[no-any-return]


def _resident_targets(photos: list[Photo], device: torch.device) -> list[list[Tensor | None]]:
    """Photos go to a GPU once if they fill under a third of it, and otherwise one at a time."""
    planes: list[list[NDArray | None]] = [[photo.rgba, photo.valid, photo.depth] for photo in photos]
    size = sum(plane.nbytes for each in planes for plane in each if plane is not None)
    home = device if device.type == "cuda" and 3 * size < torch.cuda.mem_get_info(device)[0] else "cpu"
    return [
        [None if p is None else torch.from_numpy(np.ascontiguousarray(p)).to(home) for p in each] for each in planes
    ]


def _stored(state: Tensor, log_gains: Tensor, course: Course) -> Tensors:
    return {"state": state, "log_gains": log_gains, "course": torch.tensor(astuple(course), dtype=torch.float64)}


def start(data: TrainingSet, budget: Budget, device: torch.device, seed: int) -> SplatTrainer:
    steps = expected_steps(budget, device)
    recipe = recipe_for(data, steps)
    table = seeds.first_splats(data, math.ceil(recipe.splats * recipe.first_share), budget, device, seed)
    parameters = cloud.to_blocks(table).to(device)
    state = parameters.new_zeros(len(parameters), STATE_ROWS, BLOCK)
    stored = _stored(state, torch.zeros(len(data.photos), 3), Course(seed, steps, len(table)))
    return SplatTrainer(data, budget, SplatField(parameters), stored)


def resume(data: TrainingSet, budget: Budget, device: torch.device, field: Tensors, trainer: Tensors) -> SplatTrainer:
    loaded, state = load_field(field, device), trainer["state"]
    shapes = (len(loaded.parameters), STATE_ROWS, BLOCK), (len(data.photos), 3)
    if state.dtype != torch.float32 or (state.shape, trainer["log_gains"].shape) != shapes:
        raise ValueError("the training state does not fit the splats")
    return SplatTrainer(data, budget, loaded, trainer | {"state": state.clone()})
