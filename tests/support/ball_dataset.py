"""A small dataset on disk, and the command line as a real subprocess."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
from PIL import Image
from splat_scenes import ball_photo

from viewsmith.evaluation.evaluator import METRICS, Evaluator
from viewsmith.exchange.files.transforms import Frame, Transforms, split_file, write_transforms
from viewsmith.exchange.process.events import ignore
from viewsmith.kernels.device import CPU
from viewsmith.runs.model import load_run

TEST_INDICES = (0.4, 3.5, 7.3)
TINY_NERF = {
    "layers": "3",
    "width": "32",
    "position_bands": "4",
    "coarse_samples": "12",
    "fine_samples": "8",
    "rays": "256",
}


def moved(camera, offset, scale):
    pose = camera.world_from_camera.copy()
    pose[:3, 3] = pose[:3, 3] * scale + offset
    return replace(camera, world_from_camera=pose)


def write_ball(folder, offset=(0, 0, 0), scale=1.0, views=24):
    """A ball of radius 0.8 times `scale` at `offset`. Its images are cropped, so the principal point is off centre."""
    for split, indices in (("train", range(views)), ("test", TEST_INDICES)):
        (folder / split).mkdir(parents=True)
        frames = []
        for number, index in enumerate(indices):
            photo = ball_photo(index)
            camera = replace(moved(photo.camera, np.array(offset), scale), width=43, cx=photo.camera.cx - 5)
            Image.fromarray(photo.rgba[:, 5:]).save(folder / split / f"{number}.png")
            frames.append(Frame(camera, f"{split}/{number}.png"))
        write_transforms(split_file(folder, split), Transforms(frames))
    return folder


def held_out_psnr(run):
    return Evaluator.of(run, load_run(run, CPU)).score(METRICS, ignore)["psnr"]


def command(*arguments):
    return [sys.executable, "-m", "viewsmith", *map(str, arguments)]


def viewsmith(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def read_rgba(path):
    with Image.open(path) as image:
        return np.array(image)
