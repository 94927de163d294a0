"""The waits at the command line. See `waits.py`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from speed_jobs import run_process, viewsmith
from waits_inputs import Bench, Part, Wait, elsewhere, many_cameras, many_splats, many_views, shot_file, view_file

from viewsmith.datasets import load_dataset
from viewsmith.datasets.export import export_dataset
from viewsmith.exchange.files.names import frame_name
from viewsmith.exchange.files.run_record import read_record


def _timed(name: str, size: str, *arguments: object) -> Wait:
    outcome = viewsmith(*arguments)
    return Wait(name, size, outcome.seconds, outcome.peak_bytes)


def _first_step(name: str, bench: Bench, dataset: Path, method: str) -> Wait:
    options = "--method", method, "--steps", 1, "--downscale", read_record(bench.run).downscale
    outcome = viewsmith("train", dataset, "--out", bench.scratch / method, "--overwrite", *options)
    size = f"{len(load_dataset(dataset).usable('train')):,} views"
    return Wait(f"{name}, `{method}`", size, outcome.seconds_to_first_step or outcome.seconds, outcome.peak_bytes)


def warm_up(bench: Bench) -> None:
    for method in ("splats", "ngp"):
        _first_step("", bench, bench.dataset, method)
    list(_shot(bench, 2, 90))


def start(bench: Bench) -> Iterator[Wait]:
    outcome = run_process([sys.executable, "-m", "viewsmith", "--help"])
    yield Wait("`--help`", "", outcome.seconds)
    for method in ("splats", "ngp"):
        yield _first_step("To the first step", bench, bench.dataset, method)


def cold(bench: Bench) -> Iterator[Wait]:
    for method in ("splats", "ngp"):
        caches = {name: str(bench.scratch / f"{method} cache") for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR")}
        with patch.dict(os.environ, caches):
            yield _first_step("To the first step, compiling", bench, bench.dataset, method)


def images(bench: Bench) -> Iterator[Wait]:
    dataset, size = many_views(bench), f"{bench.views:,} views"
    yield _first_step("Reading images, to the first step", bench, dataset, "splats")
    yield _timed("`eval` of one view", f"trained on {size}", "eval", bench.scratch / "splats")
    yield _timed("`convert`", size, "convert", dataset, "--to", "colmap", "--out", bench.scratch / "converted")


def cameras(bench: Bench) -> Iterator[Wait]:
    views, points = 2 * bench.views, 10_000 * bench.scale
    dataset = many_cameras(bench.scratch / "source", views, points)
    for to in ("nerf", "colmap"):
        export_dataset(dataset, to, bench.scratch / to)
        yield _timed(f"`inspect`, {to}", f"{views:,} views, {points:,} points", "inspect", bench.scratch / to, "--json")


def shot(bench: Bench) -> Iterator[Wait]:
    cameras, size = shot_file(bench, bench.frames, 1080), f"{bench.frames} frames of 1080p"
    yield _timed("`render`", size, "render", bench.run, "--cameras", cameras, "--out", bench.scratch / "colour")
    yield from _shot(bench, bench.frames, 1080)


def pixels(bench: Bench) -> Iterator[Wait]:
    return _shot(bench, 5, round(120 * bench.scale**0.5) * 9)


def _shot(bench: Bench, count: int, height: int) -> Iterator[Wait]:
    frames, truth, size = bench.scratch / "frames", bench.scratch / "truth", f"{count} frames of {height}p"
    render = "render", bench.run, "--cameras", shot_file(bench, count, height), "--out", frames, "--depth"
    yield _timed("`render --depth`", size, *render)
    yield _timed("The same again, with nothing to do", size, *render)
    truth.mkdir()
    for number in range(1, count + 1):  # Each frame against the next, which gives the busiest of heat maps.
        (truth / frame_name(number)).hardlink_to(frames / frame_name(number % count + 1))
    yield _timed("`compare`", size, "compare", frames, truth, "--out", bench.scratch / "comparison")
    yield _timed("EXR for the compositor", size, *render, "--linear", bench.scratch / "linear", view_file(bench), 1)


def scoring(bench: Bench) -> Iterator[Wait]:
    scored = viewsmith("eval", bench.run)
    size = f"{len(scored.values['views'])} views"
    yield Wait("`eval`", size, scored.seconds, scored.peak_bytes)
    yield _timed("`eval --report`", size, "eval", bench.run, "--report", bench.scratch / "report.html")


def splats(bench: Bench) -> Iterator[Wait]:
    elsewhere(many_splats, bench, run := bench.scratch / "run")
    for suffix in ("ply", "spz"):
        exported = viewsmith("export", run, "--out", bench.scratch / f"splats.{suffix}")
        size = f"{exported.values['splats']:,} splats"
        yield Wait(f"`export`, {suffix.upper()}", size, exported.seconds, exported.peak_bytes)
    options = "--cameras", shot_file(bench, 5, 1080), "--out", bench.scratch / "frames"
    yield _timed("`render` of a PLY, 5 frames", size, "render", bench.scratch / "splats.ply", *options)


def poses(bench: Bench) -> Iterator[Wait]:
    if bench.photos is not None:
        solved = viewsmith("poses", bench.photos, "--out", bench.scratch / "solved")
        yield Wait("`poses`", f"{solved.values['registered']} photographs placed", solved.seconds, solved.peak_bytes)


PARTS: dict[str, Part] = {
    part.__name__: part for part in (start, cold, images, cameras, shot, pixels, scoring, splats, poses)
}
