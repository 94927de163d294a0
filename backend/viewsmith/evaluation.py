"""Scoring a run on the views that it never trained on."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from viewsmith import scores
from viewsmith.datasets import load_dataset
from viewsmith.datasets.images import for_each_view, load_photo
from viewsmith.datasets.model import Dataset, View
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Report, ignore, progress_of
from viewsmith.exchange.report import Score, write_report
from viewsmith.exchange.run_record import read_record
from viewsmith.pictures import over_white, straight_rgba
from viewsmith.runs import Model, digest_of, other_views

Metric = Callable[[scores.Picture, scores.Picture, scores.Valid], float]
METRICS: dict[str, Metric] = {"psnr": scores.psnr, "ssim": scores.ssim}


def held_out(dataset: Dataset) -> list[View]:
    return dataset.usable("test") or dataset.usable("val")


@dataclass(frozen=True)
class Examination:
    """A model with its held-out views."""

    model: Model
    views: list[View]
    downscale: float

    @classmethod
    def of(cls, run: Path, model: Model) -> "Examination":
        record = read_record(run)
        dataset = load_dataset(record.dataset_path(run))
        if not (views := held_out(dataset)):
            raise ViewsmithError(f"{dataset.path} has no held-out images.", "Give it test views, and score it again.")
        # Otherwise these views may show another scene, or be ones that the run was trained on.
        photos = for_each_view(lambda view: load_photo(view, record.downscale), dataset.usable("train"), "", ignore)
        if digest_of(photos) != record.dataset_digest:
            raise other_views(dataset.path, run)
        return cls(model, views, record.downscale)

    def pictures(self, index: int) -> tuple[scores.Picture, scores.Picture, scores.Valid]:
        """Truth and field over white, the field as `render` writes it, and the pixels that count."""
        photo = load_photo(self.views[index], self.downscale)
        if photo.valid is not None and not photo.valid.any():
            raise ViewsmithError(f"The mask of {self.views[index].name} hides every pixel.", "Remove that view.")
        return over_white(photo.rgba), over_white(straight_rgba(self.model.render(photo.camera))), photo.valid

    def score(self, metrics: dict[str, Metric], report: Report) -> dict:
        """The mean of each metric, and under "views" each view's name and scores."""
        rows: list[dict] = []
        started = time.monotonic()
        for index, view in enumerate(self.views):
            pictures = self.pictures(index)
            rows.append({"name": view.name} | {name: metric(*pictures) for name, metric in metrics.items()})
            report(progress_of("Scoring", len(rows), len(self.views), (time.monotonic() - started) / len(rows)))
        return {name: float(np.mean([row[name] for row in rows])) for name in metrics} | {"views": rows}

    def write_report(self, path: Path, title: str, scored: dict, facts: dict[str, str]) -> None:
        """`scored` is what `score` returned."""

        def pictures(index: int) -> tuple[np.ndarray, np.ndarray]:
            truth, field = (np.rint(picture * 255).astype(np.uint8) for picture in self.pictures(index)[:2])
            return truth, field

        rows = [Score(row["name"], row["psnr"], row["ssim"]) for row in scored["views"]]
        write_report(path, title, rows, pictures, facts)
