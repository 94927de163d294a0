"""Time `viewsmith inspect` on 2,000 views in each kind of format, and optionally the loading of a dataset's images.

Usage: python benchmarks/dataset_speed.py [DATASET]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from viewsmith.datasets import load_dataset
from viewsmith.datasets.export import export_dataset
from viewsmith.datasets.images import load_photos
from viewsmith.datasets.model import Dataset, Points, View
from viewsmith.exchange.camera import Camera, look_at

VIEWS = 2000
POINTS = 100_000


def made_up_dataset(folder: Path) -> Dataset:
    """`inspect` reads only headers, so one blank picture serves every view."""
    folder.mkdir()
    Image.new("RGBA", (800, 800)).save(folder / "blank.png")
    random = np.random.default_rng(0)
    poses = [look_at(position, np.zeros(3)) for position in random.normal(size=(VIEWS, 3))]
    views = [
        View(str(i), "train", Camera(800, 800, 1111, 1111, 400, 400, pose), folder / "blank.png")
        for i, pose in enumerate(poses)
    ]
    points = Points(random.normal(size=(POINTS, 3)), random.integers(0, 256, (POINTS, 3), np.uint8))
    return Dataset(folder, "nerf", tuple(views), points)


def median_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        dataset = made_up_dataset(Path(scratch, "source"))
        for to in ("nerf", "nerfstudio", "colmap"):
            export_dataset(dataset, to, Path(scratch, to))
            command = [sys.executable, "-m", "viewsmith", "inspect", str(Path(scratch, to)), "--json"]
            seconds = median_seconds(partial(subprocess.run, command, check=True, capture_output=True))
            print(f"inspect, {to}, {VIEWS:,} views and {POINTS:,} points: {seconds:.2f} s")
    for path in sys.argv[1:]:
        views = load_dataset(Path(path)).usable("train")
        print(f"loading {len(views)} training images of {path}: {median_seconds(partial(load_photos, views)):.2f} s")


if __name__ == "__main__":
    main()
