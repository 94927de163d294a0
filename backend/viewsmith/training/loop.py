"""The training loop that all methods share."""

import math
import time
import uuid
from dataclasses import replace
from pathlib import Path
from threading import Event

import torch

from viewsmith.datasets import load_dataset
from viewsmith.datasets.images import load_photos
from viewsmith.datasets.model import Dataset, Photo
from viewsmith.devices import CPU, choose_device
from viewsmith.evaluation import held_out
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Note, Progress, Report
from viewsmith.exchange.run_record import RunRecord
from viewsmith.exchange.stopping import stop_requests
from viewsmith.methods import load_method
from viewsmith.methods.contract import Trainer, TrainingSet
from viewsmith.methods.space import FieldSpace
from viewsmith.runs import Model, holding_run, read_tensors, reading_checkpoint, save_checkpoint
from viewsmith.scores import psnr_of
from viewsmith.training.plan import Plan, Request, plan_for, record_for
from viewsmith.training.preview import Preview

_REPORT_SECONDS = 0.25
_SAVE_SECONDS = 60.0


def train(request: Request, report: Report) -> RunRecord:
    """Train until the budget is spent or a stop is asked for, and return the record that was saved."""
    dataset = _training_dataset(request.dataset, report)
    with holding_run(request.run):
        plan = plan_for(request)
        device = choose_device(request.device, plan.method, report)
        photos = load_photos(dataset.usable("train"), plan.downscale, report, spill_folder=request.run)
        if device == CPU:
            report(Progress("Preparing kernels", 0.0))
            load_method(plan.method).check_kernels(CPU)  # Compiles them before the clock starts.
        preview = request.preview and Preview(request.preview, (held_out(dataset) or dataset.usable("train"))[0])
        report(Progress("Training", plan.earlier.progress if plan.earlier else 0.0))
        started = time.monotonic()
        record = record_for(plan, request.run, dataset, photos)
        trainer = _trainer(request, plan, _training_set(record, dataset, photos), device)
        with stop_requests() as stop:
            return _Schedule(request.run, record, trainer, started).run(stop, report, preview)


def _training_dataset(path: Path, report: Report) -> Dataset:
    dataset = load_dataset(path)
    if not dataset.usable("train"):
        raise ViewsmithError(f"{path} has no training images.", "Run `viewsmith inspect` on it to see what is missing.")
    for warning in dataset.warnings:
        report(Note(warning, "warning"))
    return dataset


def _training_set(record: RunRecord, dataset: Dataset, photos: list[Photo]) -> TrainingSet:
    space = FieldSpace(record.centre, record.radius)
    photographed = dataset.view_transform is None and all(photo.rgba[..., 3].all() for photo in photos[:8])
    points = dataset.points and space.points(dataset.points)
    return TrainingSet([space.photo(photo) for photo in photos], points, record.bounded, photographed, record.options)


def _trainer(request: Request, plan: Plan, data: TrainingSet, device: torch.device) -> Trainer:
    method = load_method(plan.method)
    if plan.earlier is None:
        return method.start(data, plan.budget, device, request.seed)
    with reading_checkpoint(request.run):
        field, state = read_tensors(request.run, "field"), read_tensors(request.run, "trainer")
        return method.resume(data, plan.budget, device, field, state)


class _Schedule:
    """One stretch of training. Its clock started before the method was initialised."""

    def __init__(self, run: Path, record: RunRecord, trainer: Trainer, started: float) -> None:
        self._run, self._record, self._trainer, self._started = run, record, trainer, started
        self._steps = 0

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def _progress(self) -> float:
        record = self._record
        if record.budget_steps:
            return min(1.0, (round(record.progress * record.budget_steps) + self._steps) / record.budget_steps)
        return min(1.0, record.progress + self._seconds / (record.budget_seconds or math.inf))

    def run(self, stop: Event, report: Report, preview: Preview | None) -> RunRecord:
        errors, reported, saved = [], -math.inf, 0.0
        while not stop.is_set() and (progress := self._progress) < 1:
            errors.append(self._trainer.step(progress))
            self._steps += 1
            if self._seconds - reported > _REPORT_SECONDS:
                self._report(float(torch.stack(errors).mean()), report)
                errors, reported = [], self._seconds
            if preview and preview.is_due(self._seconds):
                self._show(preview)
            if self._seconds - saved > _SAVE_SECONDS:
                saved = self._seconds
                self._save()
        record = self._save()
        if record.finished:
            report(Progress("Training", 1.0, 0.0, record.steps))
            if preview:
                self._show(preview)
        return record

    def _report(self, error: float, report: Report) -> None:
        if not math.isfinite(error):
            raise self._diverged()
        progress = self._progress
        pace = self._record.budget_seconds or self._seconds / max(progress - self._record.progress, 1e-9)
        report(Progress("Training", progress, pace * (1 - progress), self._record.steps + self._steps, psnr_of(error)))

    def _show(self, preview: Preview) -> None:
        model = Model(self._trainer.field, FieldSpace(self._record.centre, self._record.radius))
        preview.write(model, self._seconds, self._record.seconds)

    def _save(self) -> RunRecord:
        record = replace(
            self._record,
            model_id=uuid.uuid4().hex,
            progress=self._progress,
            steps=self._record.steps + self._steps,
            seconds=self._record.seconds + self._seconds,
        )
        if not all(tensor.sum().isfinite() for tensor in self._trainer.field.tensors().values()):
            raise self._diverged()
        save_checkpoint(self._run, record, self._trainer)
        return record

    def _diverged(self) -> ViewsmithError:
        return ViewsmithError(
            f"Training diverged by step {self._record.steps + self._steps}: the model's numbers are no longer finite.",
            "Any earlier checkpoint is untouched. Check the dataset with `viewsmith inspect`, or try another --seed.",
        )
