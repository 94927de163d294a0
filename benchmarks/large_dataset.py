"""Memory needed to train on 1,400 images of 1600×1300. Needs Linux, and 12 GB in the temporary folder.

python benchmarks/large_dataset.py [--method splats ngp] [--views 1400]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from viewsmith.exchange.camera import Camera, look_at
from viewsmith.exchange.files.transforms import Frame, Transforms, split_file, write_transforms

_WIDTH, _HEIGHT = 1600, 1300


def write_dataset(folder: Path, views: int) -> None:
    """A shaded ball, which looks the same from every side, so that one file serves for all the views."""
    rows, columns = np.indices((_HEIGHT, _WIDTH)) + 0.5
    shade = 220 - np.hypot(columns - _WIDTH / 2, rows - _HEIGHT / 2).clip(max=400) / 3
    Image.fromarray(shade.astype(np.uint8)).convert("RGB").save(folder / "ball.jpg")
    frames = []
    for index, position in enumerate(np.random.default_rng(0).normal(size=(views + 1, 3))):
        (folder / f"{index}.jpg").hardlink_to(folder / "ball.jpg")
        pose = look_at(4 * position / np.linalg.norm(position), np.zeros(3))
        frames.append(Frame(Camera(_WIDTH, _HEIGHT, 1600, 1600, _WIDTH / 2, _HEIGHT / 2, pose), f"{index}.jpg"))
    write_transforms(split_file(folder, "test"), Transforms(frames[:1]))
    write_transforms(split_file(folder, "train"), Transforms(frames[1:]))


def peak_gigabytes(*arguments: object) -> float:
    job = subprocess.Popen([sys.executable, "-m", "viewsmith", *map(str, arguments)])
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(os.waitstatus_to_exitcode(status))
    return usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--method", nargs="+", default=["splats", "ngp"])
    parser.add_argument("--views", type=int, default=1400)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(Path(scratch), options.views)
        for method in options.method:
            peak = peak_gigabytes("train", scratch, "--out", Path(scratch, method), "--method", method, "--steps", 100)
            print(f"{method}: {peak:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
