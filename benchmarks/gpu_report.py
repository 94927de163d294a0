"""Tests and times this machine's GPU, and writes a table to send to us: DIR/gpu-report.md or DIR/gsplat-report.md.

    python benchmarks/gpu_report.py LEGO --out DIR            # The self-check, the kernels' tests, and lego
    python benchmarks/gpu_report.py LEGO --out DIR --gsplat   # lego beside gsplat, which needs nvcc and ninja

It needs Linux and the packages that docs/gpu.md lists, but no network, Blender or installed Viewsmith. It ends within
ten minutes. A part that fails or runs out of time is reported, and the others still run.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_TESTS = "test_ngp_kernels", "test_splat_kernels"
_GOALS = "--reach", "32.5", "35", "35.8", "36.8"
_SECONDS = 585
_SELF_CHECK = """
from viewsmith.devices.doctor import diagnose
from viewsmith.exchange.options.settings import METHODS
findings, _ = diagnose(print)
print("; ".join(f"{method} {findings[method]}" for method in METHODS))
raise SystemExit(not all("times the CPU's speed" in findings[method] for method in METHODS))
"""

Arguments = tuple[object, ...]


def run_part(name: str, arguments: Arguments, folder: Path, deadline: float) -> str:
    """A row of the table. All that Python prints, given these `arguments`, is left in `folder`."""
    path = os.pathsep.join(filter(None, [str(_ROOT / "backend"), os.environ.get("PYTHONPATH")]))
    command, log, started = [sys.executable, *map(str, arguments)], folder / f"{name}.log", time.monotonic()
    with log.open("wb") as output:
        environment = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
        child = subprocess.Popen(command, cwd=_ROOT, env=environment, stdout=output, stderr=output, process_group=0)
    try:
        outcome = f"FAILED: see {log.name}" if child.wait(max(0, deadline - started)) else "Passed"
    except subprocess.TimeoutExpired:
        outcome = "FAILED: time ran out"
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)  # Its own children would keep the GPU.
    if name in (*_TESTS, "self-check"):
        outcome += "".join(f" ({line})" for line in log.read_text(errors="replace").splitlines()[-1:])
    print(row := f"| {name} | {outcome} | {time.monotonic() - started:.0f} s |", flush=True)
    return row


def _machine() -> str:
    query = "nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"
    card = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    packages = ", ".join(f"{package} {version(package)}" for package in ("torch", "triton", "numba"))
    return f"{card}; {os.cpu_count()} cores; Python {platform.python_version()}, {packages}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lego", type=Path, help="that scene of NeRF-Synthetic")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--gsplat", action="store_true")
    options = parser.parse_args()
    out, machine, deadline = options.out.resolve(), _machine(), time.monotonic() + _SECONDS
    out.mkdir(parents=True, exist_ok=True)
    speed = "benchmarks/speed.py", options.lego.resolve(), "--out", out, "--device", "cuda", *_GOALS

    untimed: dict[str, Arguments] = {"self-check": ("-c", _SELF_CHECK)}
    budgets = [("splats", 3), ("ngp", 10), ("splats", 20), ("splats", 0.5)]
    if options.gsplat:
        untimed["gsplat-build"] = "-c", "from gsplat.cuda._backend import _C; assert _C"
        budgets = [("splats", 1), ("splats", 2)]
    else:
        pytest = "-m", "pytest", "-q", "-m", "", "-k", "triton or a_gpu"
        untimed |= {name: (*pytest, f"tests/backend/kernels/{name}.py") for name in _TESTS}
    timed: dict[str, Arguments] = {f"{name}-{seconds}s": (*speed, f"--{name}", seconds) for name, seconds in budgets}
    if options.gsplat:
        timed["gsplat"] = *speed, "--gsplat"
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        rows = list(threads.map(lambda name: run_part(name, untimed[name], out, deadline), untimed))

    report = out / ("gsplat-report.md" if options.gsplat else "gpu-report.md")
    for name, arguments in timed.items():
        rows.append(run_part(name, arguments, out, deadline))
        table = "\n".join(["| Part | Outcome | Took |", "|---|---|---|", *rows, ""])
        figures = [file.read_text(encoding="utf-8") for file in out.glob("report.md")]
        report.write_text("\n".join([machine, table, *figures]), encoding="utf-8")
    print(f"Wrote {report}")
    sys.exit(any("FAILED" in row for row in rows))


if __name__ == "__main__":
    main()
