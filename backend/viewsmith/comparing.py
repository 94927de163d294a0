"""Scoring a rendered sequence against Blender's own render of the same frames."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from viewsmith import scores
from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.comparison import REPORT_FILE, SCORES_FILE, WORST_FILE, Comparison, frame_name
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Report, progress_of
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.pictures import Picture, encode_png, heat_map
from viewsmith.exchange.report import Score, write_report
from viewsmith.pictures import over_white


@dataclass(frozen=True)
class Side:
    folder: Path
    seconds_per_frame: float | None

    def picture(self, number: int) -> scores.Picture:
        path = self.folder / frame_name(number)
        try:
            with Image.open(path) as image:
                return over_white(np.array(image.convert("RGBA")))
        except OSError as error:
            raise ViewsmithError(f"{path} is missing or damaged.", "Delete it, and compare again.") from error


@dataclass(frozen=True)
class Contest:
    truth: Side
    field: Side
    title: str
    first_frame: int  # The scene's frame for file 0001.

    def pictures(self, number: int) -> tuple[scores.Picture, scores.Picture]:
        truth, field = self.truth.picture(number), self.field.picture(number)
        if truth.shape != field.shape:
            raise ViewsmithError(f"The two {frame_name(number)} differ in size.", "Render both from the same cameras.")
        return truth, field


def compare(contest: Contest, every: int, out: Path, report: Report) -> Comparison:
    """Write a heat map for each frame, the worst frame side by side, the report and, last, the scores."""
    numbers = list(range(1, len(list(contest.field.folder.glob("[0-9]*.png"))) + 1, every))
    if not numbers:
        raise ViewsmithError(f"{contest.field.folder} holds no frames.", "Render them first.")
    claim_folder(out, "comparison")
    (out / SCORES_FILE).unlink(missing_ok=True)
    psnr, ssim, started = [], [], time.monotonic()
    for done, number in enumerate(numbers, 1):
        pair = contest.pictures(number)
        psnr.append(scores.psnr(*pair))
        ssim.append(scores.ssim(*pair))
        _write_png(out / frame_name(number), heat_map(*_in_8_bits(pair)))
        report(progress_of("Comparing", done, len(numbers), (time.monotonic() - started) / done))
    comparison = Comparison(numbers, psnr, ssim, contest.truth.seconds_per_frame, contest.field.seconds_per_frame)
    worst = _in_8_bits(contest.pictures(numbers[comparison.worst]))
    _write_png(out / WORST_FILE, np.hstack([*worst, heat_map(*worst)]))
    _write_report(contest, comparison, out / REPORT_FILE)
    comparison.save(out / SCORES_FILE)
    return comparison


def _write_report(contest: Contest, comparison: Comparison, path: Path) -> None:
    names = [f"Frame {contest.first_frame + number - 1}" for number in comparison.numbers]
    rows = [Score(*row) for row in zip(names, comparison.psnr, comparison.ssim, strict=True)]
    times = {"Blender's time a frame": comparison.truth_seconds, "The field's": comparison.field_seconds}
    facts = {name: f"{seconds:.3f} s" for name, seconds in times.items() if seconds}
    write_report(
        path, contest.title, rows, lambda index: _in_8_bits(contest.pictures(comparison.numbers[index])), facts
    )


def _in_8_bits(pair: Sequence[scores.Picture]) -> tuple[Picture, Picture]:
    truth, field = (np.rint(picture * 255).astype(np.uint8) for picture in pair)
    return truth, field


def _write_png(path: Path, picture: Picture) -> None:
    with replacing(path) as partial:
        partial.write_bytes(encode_png(picture, compression=3))
