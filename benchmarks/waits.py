"""All that people wait for besides training, at the usual size and at ten times that. Needs Linux or macOS.

    python benchmarks/waits.py DATASET [--parts start shot ...] [--scales 1 10] [--run RUN] [--photos FOLDER]

Commands are timed from their start to their exit, and operators from the call to its return. Kernels are compiled
first, except in the part `cold`. Without --run, splats are trained for 10 s. The part `poses` needs --photos.
"""

import argparse
import tempfile
from pathlib import Path

import waits_commands
import waits_panel
from speed_jobs import viewsmith
from waits_inputs import Bench, Part

PARTS: dict[str, Part] = waits_commands.PARTS | waits_panel.PARTS
_OF_ONE_SIZE = ("start", "cold", "scoring", "poses", "viewport")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--run", type=Path, help="splats that were trained on the dataset")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--no-warm-up", action="store_true", help="the kernels are compiled already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        run = (options.run or Path(home, "run")).absolute()
        if options.run is None:
            viewsmith("train", options.dataset, "--out", run, "--seconds", 10)
        if not options.no_warm_up:
            waits_commands.warm_up(Bench(options.dataset.absolute(), run, None, Path(home), 1))
        print("| Wait | Size | Time | Peak memory |\n|---|---|---|---|")
        for name in options.parts:
            for scale in [1] if name in _OF_ONE_SIZE else options.scales:
                with tempfile.TemporaryDirectory() as scratch:
                    for wait in PARTS[name](
                        Bench(options.dataset.absolute(), run, options.photos, Path(scratch), scale)
                    ):
                        memory = f"{wait.peak_bytes / 1e9:.2f} GB" if wait.peak_bytes else ""
                        print(f"| {wait.name} | {wait.size} | {wait.seconds:.2f} s | {memory} |", flush=True)


if __name__ == "__main__":
    main()
