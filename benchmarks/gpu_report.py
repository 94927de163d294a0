"""Tests and times this machine's GPU, and writes a table to send to us: DIR/gpu-report.md or DIR/gsplat-report.md.

    python benchmarks/gpu_report.py LEGO --out DIR            # The self-check, the kernels' tests, and lego
    python benchmarks/gpu_report.py LEGO --out DIR --gsplat   # lego beside gsplat, which needs nvcc and ninja

Neither needs a network, Blender or an installed Viewsmith. A part that fails is reported, and the others still run.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_TESTS = "test_ngp_kernels.py", "test_splat_kernels.py"
_GOALS = "--reach", "32.5", "35", "35.8", "36.8"
_PART_SECONDS = 480
_DESCRIPTION = """
import os, numba, torch, triton
print(f"{os.cpu_count()} cores, torch {torch.__version__}, Triton {triton.__version__}, Numba {numba.__version__}")
"""


def run_part(name: str, folder: Path, *arguments: object) -> str:
    """A row of the table. All that Python prints, given these `arguments`, is left in `folder`."""
    path = os.pathsep.join(filter(None, [str(_ROOT / "backend"), os.environ.get("PYTHONPATH")]))
    command, log, started = [sys.executable, *map(str, arguments)], folder / f"{name}.log", time.monotonic()
    with log.open("wb") as output:
        try:
            options = {"cwd": _ROOT, "env": os.environ | {"PYTHONPATH": path}, "timeout": _PART_SECONDS}
            code = subprocess.run(command, stdout=output, stderr=output, **options).returncode  # type: ignore[call-overload]
            outcome = f"FAILED: see {log.name}" if code else "Passed"
        except subprocess.TimeoutExpired:
            outcome = "FAILED: it never ended"
    if "pytest" in arguments:
        outcome += f" ({log.read_text(errors='replace').splitlines()[-1]})"
    print(row := f"| {name} | {outcome} | {time.monotonic() - started:.0f} s |", flush=True)
    return row


def _output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lego", type=Path, help="that scene of NeRF-Synthetic")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--gsplat", action="store_true")
    options = parser.parse_args()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    card = _output_of("nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")
    speed = "benchmarks/speed.py", options.lego.resolve(), "--out", out, "--device", "cuda", *_GOALS

    untimed: dict[str, tuple[object, ...]] = {"self-check": ("-m", "viewsmith", "doctor")}
    timed: dict[str, tuple[object, ...]]
    if options.gsplat:
        untimed["gsplat-build"] = "-c", "from gsplat.cuda._backend import _C; assert _C"
        timed = {"gsplat": (*speed, "--splats", 1, 2, "--gsplat")}
    else:
        untimed |= {
            Path(file).stem: ("-m", "pytest", "-q", "-k", "triton or a_gpu", f"tests/backend/kernels/{file}")
            for file in _TESTS
        }
        # On a slow processor, preparing the field may take all of the shortest budget.
        timed = {"lego": (*speed, "--splats", 3, 20, "--ngp", 10), "lego-short": (*speed, "--splats", 0.5)}
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        rows = list(threads.map(lambda name: run_part(name, out, *untimed[name]), untimed))
    rows += [run_part(name, out, *arguments) for name, arguments in timed.items()]

    software = _output_of(sys.executable, "-c", _DESCRIPTION)
    parts = [f"{card}; {platform.system()}, Python {platform.python_version()}, {software}\n"]
    parts.append("\n".join(["| Part | Outcome | Took |", "|---|---|---|", *rows, ""]))
    parts += [file.read_text(encoding="utf-8") for file in out.glob("report.md")]
    report = out / ("gsplat-report.md" if options.gsplat else "gpu-report.md")
    report.write_text("\n".join(parts), encoding="utf-8")
    print(f"Wrote {report}")
    sys.exit(any("FAILED" in row for row in rows))


if __name__ == "__main__":
    main()
