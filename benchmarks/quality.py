"""Quality against training time, with start-up time, render rate and peak memory, all through the command line.

    python benchmarks/quality.py DATASET --method ngp splats --seconds 30 300 [--downscale K] [--keep DIR]

Each budget is a run of its own, since the schedule stretches to fill it. Needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewsmith.datasets import load_dataset
from viewsmith.exchange.events import EventReader, Progress, Result
from viewsmith.exchange.transforms import Frame, Transforms, write_transforms

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Outcome:
    values: dict[str, Any]
    peak_bytes: int
    seconds_to_first_step: float | None


def viewsmith(*arguments: object) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "events")
        events, values, first_step, started = EventReader(file), {}, None, time.monotonic()
        command = [sys.executable, "-m", "viewsmith", "--events", str(file), *map(str, arguments)]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while child.returncode is None:
            time.sleep(0.5 if first_step else 0.05)
            ended, status, usage = os.wait4(child.pid, os.WNOHANG)
            child.returncode = os.waitstatus_to_exitcode(status) if ended else None
            for event in events.read():
                if isinstance(event, Progress) and event.step and first_step is None:
                    first_step = time.monotonic() - started
                if isinstance(event, Result):
                    values = event.values
    if child.returncode:
        sys.exit(child.returncode)
    return Outcome(values, usage.ru_maxrss * _BYTES_PER_RSS_UNIT, first_step)


def measure(options: argparse.Namespace, method: str, seconds: float, folder: Path) -> str:
    run, device = folder / f"{method}-{seconds:g}", ("--device", options.device)
    budget = ("--method", method, "--seconds", seconds, "--downscale", options.downscale)
    trained = viewsmith("train", options.dataset, "--out", run, "--overwrite", *budget, *device)
    rendered = viewsmith("render", run, "--cameras", folder / "cameras.json", "--out", f"{run}-frames", *device)
    scores = viewsmith("eval", run, *device).values
    return (
        f"| {method} | {seconds:g} s | {scores['psnr']:.2f} dB | {scores['ssim']:.3f} | {trained.values['steps']:,} "
        f"| {trained.seconds_to_first_step:.1f} s | {rendered.values['seconds_per_frame']:.3f} s "
        f"| {max(trained.peak_bytes, rendered.peak_bytes) / 1e9:.1f} GB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--method", nargs="+", default=["ngp"])
    parser.add_argument("--seconds", nargs="+", type=float, default=[300])
    parser.add_argument("--downscale", type=float, default=1)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--keep", type=Path, help="leave the runs and their frames in this folder")
    options = parser.parse_args()
    views = load_dataset(options.dataset).usable("test")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        frames = [Frame(view.camera.downscaled(options.downscale)) for view in views]
        write_transforms(folder / "cameras.json", Transforms(frames))
        print("| Method | Training | PSNR | SSIM | Steps | To the first step | One frame | Peak memory |")
        print("|---|---|---|---|---|---|---|---|")
        for method in options.method:
            for seconds in options.seconds:
                print(measure(options, method, seconds, folder), flush=True)


if __name__ == "__main__":
    main()
