"""What `refine` saves, on the three scenes of `refine_scenes.py`.

    python benchmarks/refine.py views DIR [--cases hollows interior glossy sphere] [--seconds 6] [--size 192x108]
    python benchmarks/refine.py shot DIR [--cases hollows interior glossy] [--seconds 40] [--size 480x270]

`views` scores ways of placing views, at equal training time, on the same held-out views. These are 25 frames of the
shot; for `sphere` they stand all round the scene `hollows`. Evenly placed views are rendered once and kept in DIR, and
`--prepare` does only that. The time that `refine` takes to choose views is not counted as training.

`shot` times refining and rendering all 250 frames. Cycles renders every Kth frame, in one process with persistent data,
at the same size and samples and with the same denoiser. Its total is 250 times the median frame, without start-up.
Those frames are kept in DIR too, with their times.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from speed_jobs import run_process, viewsmith

from viewsmith.cli.blender_process import find_blender, running_blender
from viewsmith.evaluation.evaluator import Evaluator
from viewsmith.exchange.atomic import write_json
from viewsmith.exchange.files.comparison import SCORES_FILE, Comparison
from viewsmith.exchange.files.transforms import Frame, Transforms, read_transforms, split_file, write_transforms
from viewsmith.exchange.options.refinement import CANDIDATES_FILE, REQUEST_FILE
from viewsmith.exchange.process.events import EventReader, Result, ignore
from viewsmith.images import metrics
from viewsmith.kernels.device import CPU
from viewsmith.runs.model import load_run
from viewsmith.training.job import train
from viewsmith.training.plan import TrainRequest

_SHOTS = ("hollows", "interior", "glossy")
_FEW, _MANY = (25, 50), 100


def scene_file(folder: Path, case: str) -> Path:
    blend = folder / f"{'hollows' if case == 'sphere' else case}.blend"
    if not blend.exists():
        run_process([sys.executable, Path(__file__).with_name("refine_scenes.py"), folder])
    return blend


class Placements:
    """One case's datasets and scores."""

    def __init__(self, options: argparse.Namespace, case: str) -> None:
        self._folder, self._seconds = options.folder / f"views-{case}", options.seconds
        self._follows_shot = case != "sphere"
        rig = "auto" if self._follows_shot else "sphere"
        self._scene = [str(scene_file(options.folder, case)), f"--size={options.size}", f"--rig={rig}"]
        self._scene += [f"--samples={options.samples}"]
        self._held_out = self._folder / "held-out"

    def prepare(self) -> None:
        for count in (*_FEW, _MANY):
            viewsmith("capture", *self._scene, "--views", count, "--test-views=0", "--out", self._folder / str(count))
        self._request(self._held_out, 0)
        if self._follows_shot:
            self._request(self._copy_of_held_out("along", keep=True), _MANY)

    def rows(self) -> dict[str, str]:
        rows = {f"{_MANY} of Capture's rig, no depth": self._even(self._folder / str(_MANY), _MANY, depth=False)}
        for count in _FEW:
            rows[f"{count} of Capture's rig, no depth"] = self._even(self._folder / str(count), count, depth=False)
            rows[f"{count} of Capture's rig"] = self._even(self._folder / str(count), count)
            if self._follows_shot:
                rows[f"{count} evenly along the shot"] = self._even(self._folder / "along/dataset", count)
            rows[f"{count} by `refine`"] = self._refined(count)
        if self._follows_shot:
            along = self._even(self._folder / "along/dataset", _MANY, depth=False)
            rows[f"{_MANY} evenly along the shot, no depth"] = along
        return rows

    def _request(self, project: Path, count: int) -> None:
        """Have refine's own Blender render the held-out views, and `count` of its candidates, evenly spaced."""
        with tempfile.TemporaryDirectory() as request_dir:
            command = [
                "serve-views",
                f"--request-dir={request_dir}",
                *self._scene,
                "--test-views=25",
                f"--project={project}",
            ]
            with running_blender(find_blender(), command) as blender:
                blender.next_result(ignore)
                listed = split_file(project / "dataset", "train")
                done = len(read_transforms(listed).frames) if listed.exists() else 0
                frames = _evenly(read_transforms(Path(request_dir, CANDIDATES_FILE)).frames, count)[done:]
                write_transforms(Path(request_dir, REQUEST_FILE), Transforms(frames))
                blender.next_result(ignore)

    def _copy_of_held_out(self, name: str, *, keep: bool = False) -> Path:
        if not keep:
            shutil.rmtree(self._folder / name, ignore_errors=True)
        if not (self._folder / name).exists():
            shutil.copytree(self._held_out, self._folder / name)
        return self._folder / name

    def _even(self, source: Path, count: int, *, depth: bool = True) -> str:
        """Without depth there are no seed points either, since those come from it."""
        project = self._copy_of_held_out("even")
        (project / "dataset/train").symlink_to(source / "train")
        listed = read_transforms(split_file(source, "train"))
        frames = [frame if depth else replace(frame, depth=None) for frame in _evenly(listed.frames, count)]
        write_transforms(split_file(project / "dataset", "train"), replace(listed, frames=frames, points=None))
        run = project / "runs/even"
        train(TrainRequest(project / "dataset", run, seconds=self._seconds), ignore)
        return _score(run)

    def _refined(self, count: int) -> str:
        budget = ("--target=99", "--max-views", count, "--seconds", self._seconds)
        result = viewsmith("refine", *self._scene, "--project", self._copy_of_held_out(f"refined-{count}"), *budget)
        print(result.values["rounds"], file=sys.stderr)
        return _score(Path(result.values["run"]))


def _evenly(frames: list[Frame], count: int) -> list[Frame]:
    return [frames[round(place)] for place in np.linspace(0, len(frames) - 1, count)]


def _score(run: Path) -> str:
    scored = Evaluator.of(run, load_run(run, CPU)).score({"psnr": metrics.psnr}, ignore)
    return f"{scored['psnr']:.2f} ({min(view['psnr'] for view in scored['views']):.1f})"


def compare_placements(options: argparse.Namespace) -> None:
    cases = {case: Placements(options, case) for case in options.cases or (*_SHOTS, "sphere")}
    for case in cases.values():
        case.prepare()
    if options.prepare:
        return
    columns = [case.rows() for case in cases.values()]
    print(f"| Views: mean PSNR (worst view) | {' | '.join(cases)} |\n|{'---|' * (len(cases) + 1)}")
    for row in max(columns, key=len):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns)} |")


def time_shot(options: argparse.Namespace, case: str) -> str:
    blend, project = scene_file(options.folder, case), options.folder / f"shot-{case}"
    cameras, frames, truth = project / "shot.json", project / "frames", options.folder / f"truth-{case}"
    addon, samples = [sys.executable, "-m", "viewsmith_addon"], f"--samples={options.samples}"
    if options.only != "cycles":
        shutil.rmtree(project, ignore_errors=True)
        goal = ("--target", options.target, "--max-views", options.max_views, "--seconds", options.seconds)
        refined = viewsmith(
            "refine", blend, "--project", project, "--size", options.size, samples, "--test-views=4", *goal
        )
        followed = run_process([*addon, "shot", blend, "--out", cameras, "--size", options.size.partition("x")[0]])
        rendered = viewsmith("render", refined.values["run"], "--cameras", cameras, "--out", frames)
        print(refined.values["rounds"], refined.values["summary"], file=sys.stderr)
        ours = {"refine": refined.seconds, "render": followed.seconds + rendered.seconds, **refined.values}
        write_json(project / "times.json", ours)
    if options.only == "refine":
        return ""
    ours, every = json.loads((project / "times.json").read_bytes()), f"--every={options.every}"
    run_process(
        [*addon, "--events", project / "events", "truth", blend, "--cameras", cameras, "--out", truth, samples, every]
    )
    each = [event for event in EventReader(project / "events").read() if isinstance(event, Result)][-1].values
    viewsmith("compare", frames, truth, "--out", project / "comparison", every)
    psnr = Comparison.load(project / "comparison" / SCORES_FILE).psnr[1:]  # A view always stands by the first frame.
    total, cycles = ours["refine"] + ours["render"], each["seconds_per_frame"] * len(read_transforms(cameras).frames)
    return (
        f"| {case} | {ours['rounds'][-1]['views']} + 4 | {ours['stopped_at']} | {ours['refine']:.0f} s "
        f"| {ours['render']:.1f} s | {total:.0f} s | {cycles:.0f} s | {cycles / total:.1f}× "
        f"| {np.mean(psnr):.1f} ({min(psnr):.1f}) dB |"
    )


def time_shots(options: argparse.Namespace) -> None:
    print(f"Cycles' time is scaled from one frame in {options.every}. The PSNR is of those, but for the first.\n")
    print("| Scene | Views | Stopped at | Refine | 250 frames | Total | Cycles | Faster by | PSNR (worst frame) |")
    print(f"|{'---|' * 9}")
    for case in options.cases or _SHOTS:
        print(time_shot(options, case), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    views, shot = parts.add_parser("views"), parts.add_parser("shot")
    for part in (views, shot):
        part.add_argument("folder", type=lambda text: Path(text).absolute())
        part.add_argument("--cases", nargs="+", choices=(*_SHOTS, "sphere") if part is views else _SHOTS)
        for flag, kind in (("--seconds", float), ("--size", str), ("--samples", int)):
            part.add_argument(flag, type=kind)
    views.add_argument("--prepare", action="store_true")
    views.set_defaults(run=compare_placements, seconds=6, size="192x108", samples=16)
    shot.add_argument("--target", type=float, default=35)
    shot.add_argument("--max-views", type=int, default=30)
    shot.add_argument("--every", type=int, default=23, metavar="K")
    shot.add_argument("--only", choices=("refine", "cycles"), help="one half, in this order")
    shot.set_defaults(run=time_shots, seconds=40, size="480x270", samples=32)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    options.run(options)


if __name__ == "__main__":
    main()
