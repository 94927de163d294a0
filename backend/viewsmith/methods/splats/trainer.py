"""Training splats: one photo a step, with rounds of growth in between."""

import math
from dataclasses import astuple, dataclass, fields
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from viewsmith.datasets.model import Photo
from viewsmith.kernels.formulas.splat_layout import BLOCK, PARAMETER_ROWS, STATE_ROWS
from viewsmith.kernels.relay import Feedback, free_bytes
from viewsmith.kernels.splats import Sight, Target, rasteriser, shrunken
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.splats import check, cloud, growth, seeds
from viewsmith.methods.splats.field import SplatField, load_field, standard_detail_for
from viewsmith.methods.splats.recipe import (
    FIRST_SHARE,
    GROWTH_UNTIL,
    expected_steps,
    harmonics_at,
    recipe_for,
    shrink_at,
)

_ROUNDS = 32
_FEWEST_STEPS_A_ROUND = 50
_LEAST_COVER = 0.5  # Pixels
_CUTOFF = 3e-3  # Of transmittance: what lies behind that is not worth learning.
_RESTART_FROM = 0.45  # Where in the schedule a finished run takes up again
_WARM_UP = 0.05
_EXPOSURE_RATE, _EXPOSURE_NEIGHBOURS, _EXPOSURE_RETURN = 1.0, 6, 0.3


@dataclass
class Course:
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
        device = field.parameters.device
        self.field, self._data, self._budget = field, data, budget
        self._state, self._log_gains = stored["state"].to(device), stored["log_gains"].to(torch.float32, copy=True)
        numbers = zip(fields(Course), stored["course"].tolist(), strict=True)
        self._course = Course(*(member.type(number) for member, number in numbers))  # type: ignore[operator]
        self._planes = _resident_planes(data.photos, device)
        self._memory_bytes = free_bytes(device)
        self._recipe = recipe_for(data, self._course.planned_steps, budget.memory_share, self._memory_bytes)
        if budget.memory_share < 1 and len(field.parameters) * BLOCK > self._recipe.splats:
            field.parameters, self._state = growth.thin_out(
                field.rasteriser, field.parameters, self._state, self._recipe.splats
            )
            self._course.first_splats = min(self._course.first_splats, self._recipe.splats)
        self._feedback = Feedback()
        self._places = np.array([photo.camera.position for photo in data.photos])

    def tensors(self) -> Tensors:
        return _stored(self._state, self._log_gains, self._course)

    def step(self, progress: float) -> Tensor:
        course = self._course
        if progress < course.progress / 2:
            self._restart()
        if course.began < 0:
            course.began = min(progress, 0.9)
        course.progress = progress
        progress = max(0.0, progress - course.began) / (1 - course.began)
        epoch, turn = divmod(course.steps, len(self._planes))
        view = _shuffled(course.seed, epoch, len(self._planes))[turn]
        shrink = 1 if course.restarts else shrink_at(progress, self._data.photos[view])
        error = self._learn(view, shrink, progress)
        course.steps += 1
        self._grow(shrink, progress)
        return error

    def _restart(self) -> None:
        """A finished run goes on: it grows from where it stands to the size that suits all of its training."""
        course = self._course
        course.restarts, course.began, course.rounds = course.restarts + 1, -1.0, 0
        course.planned_steps += expected_steps(self._data, self._budget, self._state.device)
        course.first_splats = len(self.field.parameters) * BLOCK
        self._recipe = recipe_for(self._data, course.planned_steps, self._budget.memory_share, self._memory_bytes)

    def _learn(self, view: int, shrink: int, progress: float) -> Tensor:
        recipe, field, warmth = self._recipe, self.field, 1.0
        if self._course.restarts:
            warmth, progress = min(1.0, 0.1 + progress / _WARM_UP), _RESTART_FROM + (1 - _RESTART_FROM) * progress
        camera, lottery = shrunken(self._data.photos[view].camera, shrink), self._course.steps * 7919 % 2**24
        sight = Sight(
            camera, harmonics_at(progress), _CUTOFF, field.blur_for(camera), recipe.kept_at(progress), lottery
        )
        rgba, valid, depth = (
            None if plane is None else plane.to(self._state.device, non_blocking=True) for plane in self._planes[view]
        )
        assert rgba is not None
        loss = recipe.loss_at(progress, shrink, self._log_gains[view].exp().tolist())
        target, rates = Target(rgba, valid, depth, shrink), recipe.rates_at(progress, warmth)
        totals = field.rasteriser.learn(field.parameters, self._state, sight, target, loss, rates)
        totals /= camera.width * camera.height
        if self._data.photographed:
            for arrived, (seen, scale) in self._feedback.exchange(totals, (view, loss.scale)):
                self._expose(seen, arrived[1:] / scale)
        return totals[0] / 3

    def _expose(self, view: int, gradient: Tensor) -> None:
        """Gains keep only what differs between neighbouring photos. A new view shares the rest, so splats learn it."""
        near = np.argsort(np.square(self._places - self._places[view]).sum(1), kind="stable")[:_EXPOSURE_NEIGHBOURS]
        gains = self._log_gains.numpy()
        gains[view] -= (_EXPOSURE_RATE * gradient).clamp(-0.1, 0.1).numpy()
        gains[near] -= _EXPOSURE_RETURN * gains[near].mean(0)
        gains -= gains.mean(0)

    def _grow(self, shrink: int, progress: float) -> None:
        course, field, views = self._course, self.field, len(self._planes)
        due = min(int(progress / GROWTH_UNTIL * _ROUNDS), _ROUNDS)
        if due <= course.rounds or course.steps - course.grown_at < _FEWEST_STEPS_A_ROUND:
            return
        course.rounds, course.grown_at, least_cover = due, course.steps, 0.0
        # Only once every photo has had its turn is it known that none of them needs a splat.
        if course.steps // views > math.ceil(course.pruned_at / views):
            course.pruned_at, least_cover = course.steps, _LEAST_COVER / shrink**2
        wanted = course.first_splats + (self._recipe.splats - course.first_splats) * due // _ROUNDS
        field.parameters, self._state = growth.regrow(
            field.rasteriser, field.parameters, self._state, wanted, least_cover
        )


@lru_cache(1)
def _shuffled(seed: int, epoch: int, count: int) -> list[int]:
    return list(np.random.default_rng([seed, epoch]).permutation(count))


def _resident_planes(photos: list[Photo], device: torch.device) -> list[list[Tensor | None]]:
    """Photos go to a GPU once if they fill under a third of it, and otherwise one at a time."""
    planes: list[list[np.ndarray | None]] = [[photo.rgba, photo.valid, photo.depth] for photo in photos]
    size = sum(plane.nbytes for each in planes for plane in each if plane is not None)
    home = device if device.type == "cuda" and 3 * size < free_bytes(device) else "cpu"

    def placed(plane: np.ndarray | None) -> Tensor | None:
        return None if plane is None else torch.from_numpy(np.ascontiguousarray(plane)).to(home)

    return [list(map(placed, each)) for each in planes]


def _stored(state: Tensor, log_gains: Tensor, course: Course) -> Tensors:
    return {"state": state, "log_gains": log_gains, "course": torch.tensor(astuple(course), dtype=torch.float64)}


def warm_up(device: torch.device) -> None:
    check.small_step(device)
    if device.type == "cuda":  # It loads each of torch's kernels at first use.
        parameters, state = (torch.rand(4096, rows, BLOCK, device=device) for rows in (PARAMETER_ROWS, STATE_ROWS))
        growth.regrow(rasteriser(device), parameters, state, 5000 * BLOCK, 0.1)


def start(data: TrainingSet, budget: Budget, device: torch.device, seed: int) -> SplatTrainer:
    steps = expected_steps(data, budget, device)
    recipe = recipe_for(data, steps, budget.memory_share, free_bytes(device))
    table = seeds.first_splats(data, math.ceil(recipe.splats * FIRST_SHARE), seed)
    details = [standard_detail_for(photo.camera) for photo in data.photos]
    field = SplatField(cloud.to_blocks(table).to(device), (min(details), max(details)))
    state = field.parameters.new_zeros(len(field.parameters), STATE_ROWS, BLOCK)
    course = Course(seed, steps, len(table))
    return SplatTrainer(data, budget, field, _stored(state, torch.zeros(len(data.photos), 3), course))


def resume(data: TrainingSet, budget: Budget, device: torch.device, field: Tensors, trainer: Tensors) -> SplatTrainer:
    loaded, state = load_field(field, device), trainer["state"]
    shapes = (len(loaded.parameters), STATE_ROWS, BLOCK), (len(data.photos), 3)
    if state.dtype != torch.float32 or (state.shape, trainer["log_gains"].shape) != shapes:
        raise ValueError("the training state does not fit the splats")
    return SplatTrainer(data, budget, loaded, trainer | {"state": state.clone()})
