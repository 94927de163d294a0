"""What each part of the original NeRF is worth: the paper's table 2, at small scale, through the real commands.

Usage: python benchmarks/nerf_ablations.py DATASET [--steps N] [--downscale K] [--preset small|paper]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from viewsmith.exchange.files.run_record import read_record
from viewsmith.methods.nerf.settings import PRESETS, Settings


def ablations(base: Settings) -> dict[str, dict[str, int]]:
    every_sample = 2 * base.coarse_samples + base.fine_samples  # As many evaluations as both networks make.
    return {
        "Complete": {},
        "No encoding": {"position_bands": 0, "direction_bands": 0},
        "No view direction": {"view_direction": 0},
        "No hierarchy": {"coarse_samples": every_sample, "fine_samples": 0},
        "Half the frequencies": {"position_bands": base.position_bands // 2},
        "Five more frequencies": {"position_bands": base.position_bands + 5},
        "10 views": {"views": 10},
    }


def viewsmith(*arguments: object) -> str:
    command = [sys.executable, "-m", "viewsmith", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--downscale", type=float, default=8)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    given = parser.parse_args()
    print("| Model | PSNR | Change | SSIM | Training |\n|---|---|---|---|---|")
    complete = None
    for name, options in ablations(PRESETS[given.preset]).items():
        flags = [f"--option={key}={value}" for key, value in {"preset": given.preset, **options}.items()]
        flags += [f"--steps={given.steps}", f"--downscale={given.downscale}"]
        with tempfile.TemporaryDirectory() as run:
            viewsmith("train", given.dataset, "--out", run, "--method", "nerf", *flags)
            scores, seconds = json.loads(viewsmith("eval", run, "--json")), read_record(Path(run)).seconds
        complete = complete or scores["psnr"]
        change = scores["psnr"] - complete
        print(f"| {name} | {scores['psnr']:.2f} | {change:+.2f} | {scores['ssim']:.3f} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
