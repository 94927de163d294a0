"""Quality against training time, step time by kernel, render rate, start-up and peak memory, beside a peer.

    python benchmarks/speed.py DATASET --splats 5 30 120 --ngp 60 --reach 32.54 --out DIR [--nerfacto PYTHON | --gsplat]

Each budget is a run of its own, through the command line, since the schedule stretches to fill it. DIR gets the runs,
report.md and quality.png. Results already in DIR are kept, so a long benchmark can be made in parts.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from speed_jobs import run_process, viewsmith
from speed_report import Measurement, plot, report

from viewsmith.datasets import load_dataset
from viewsmith.exchange.files.transforms import Frame, Transforms, write_transforms
from viewsmith.exchange.options.settings import METHODS

_HERE = Path(__file__).parent


def measure(options: argparse.Namespace, method: str, seconds: float) -> Measurement:
    run, device = options.out / f"{method}-{seconds:g}", ("--device", options.device)
    budget = ("--method", method, "--seconds", seconds, "--downscale", options.downscale)
    trained = viewsmith("train", options.dataset, "--out", run, "--overwrite", *budget, *device)
    if options.device.startswith("cuda") and "CPU" in trained.values["device"]:
        sys.exit(f"{method} fell back to the CPU.")
    rendered = viewsmith("render", run, "--cameras", options.out / "cameras.json", "--out", f"{run}-frames", *device)
    scores = viewsmith("eval", run, *device).values
    profiled = _script(options, sys.executable, "speed_profile.py", run, *device)
    return Measurement(
        name=method,
        seconds=seconds,
        psnr=scores["psnr"],
        steps=trained.values["steps"],
        start_seconds=trained.seconds_to_first_step or trained.seconds,
        frame_seconds=profiled.pop("frame_seconds"),
        peak_bytes=max(trained.peak_bytes, rendered.peak_bytes),
        details=profiled | {"ssim": scores["ssim"], "file_seconds": rendered.values["seconds_per_frame"]},
    )


def measure_peer(options: argparse.Namespace, python: str, script: str, *arguments: object) -> Measurement:
    budget = ("--seconds", options.peer_seconds) if options.peer_seconds else ()
    values = _script(options, python, script, options.dataset, "--downscale", options.downscale, *budget, *arguments)
    return Measurement._make([*(values.pop(name) for name in Measurement._fields[:-1]), values])


def _script(options: argparse.Namespace, python: str, script: str, *arguments: object) -> dict[str, Any]:
    result = options.out / "result.json"
    run_process([python, _HERE / script, *arguments, "--result", result])
    values = json.loads(result.read_bytes())
    result.unlink()
    return values


def _keep(options: argparse.Namespace, measurement: Measurement) -> None:
    file = options.out / f"{measurement.name}-{measurement.seconds:g}.measured.json"
    file.write_text(json.dumps(measurement._asdict()))
    (options.out / "report.md").write_text(report(_kept(options), options.reach), encoding="utf-8")


def _kept(options: argparse.Namespace) -> list[Measurement]:
    return sorted(Measurement(**json.loads(file.read_bytes())) for file in options.out.glob("*.measured.json"))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="one folder for each dataset, size and machine")
    for method in METHODS:
        parser.add_argument(f"--{method}", nargs="+", type=float, default=[], metavar="SECONDS")
    parser.add_argument("--reach", nargs="+", type=float, default=[], metavar="DB", help="report the time to these")
    parser.add_argument("--nerfacto", metavar="PYTHON", help="the interpreter of an environment with nerfstudio")
    parser.add_argument("--gsplat", action="store_true", help="needs gsplat, a CUDA toolkit and a GPU")
    parser.add_argument("--peer-seconds", type=float, help="by default 120 for nerfacto, and gsplat's whole schedule")
    parser.add_argument("--downscale", type=float, default=1)
    parser.add_argument("--device", default="auto")
    return parser.parse_args()


def main() -> None:
    options = _options()
    options.out.mkdir(parents=True, exist_ok=True)
    views = load_dataset(options.dataset).usable("test")
    frames = [Frame(view.camera.downscaled(options.downscale)) for view in views]
    write_transforms(options.out / "cameras.json", Transforms(frames))
    for method in METHODS:
        for seconds in getattr(options, method):
            _keep(options, measure(options, method, seconds))
    if options.nerfacto:
        _keep(options, measure_peer(options, options.nerfacto, "speed_nerfacto.py"))
    if options.gsplat:
        ours = [run.seconds for run in _kept(options) if run.name == "splats"]
        same_splats = ("--splats", options.out / f"splats-{max(ours):g}") if ours else ()
        _keep(options, measure_peer(options, sys.executable, "gpu_peer.py", *same_splats))
    print(report(_kept(options), options.reach))
    plot(_kept(options), options.reach, options.dataset.resolve().name, options.out / "quality.png")


if __name__ == "__main__":
    main()
