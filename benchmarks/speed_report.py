"""The tables and the plot of `speed.py`."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from viewsmith.exchange.options.settings import METHODS


class Measurement(NamedTuple):
    name: str
    seconds: float  # Of training, with initialisation
    psnr: float
    steps: int
    start_seconds: float  # Until the first step: starting, loading and compiling
    frame_seconds: float  # With no file written
    peak_bytes: int
    details: dict[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def report(measurements: list[Measurement], thresholds: list[float]) -> str:
    header = "Trainer", "Training", "PSNR", "SSIM", "Steps", "Start", "Frame", "With its PNG", "Peak memory"
    parts = [table(header, map(_row, measurements))]
    if thresholds:
        rows = ([name, *(_time_to(psnr, runs) for psnr in thresholds)] for name, runs in _by_name(measurements))
        parts.append(table(["Shortest budget that reached", *(f"{psnr:g} dB" for psnr in thresholds)], rows))
    parts += [_kernels(each) for each in measurements if "kernels" in each.details]
    for peer in measurements:
        if peer.name not in METHODS:
            parts.append(_lead_over(peer, measurements))
        if "our_step_seconds" in peer.details:
            theirs, ours = peer.details["step_seconds"], peer.details["our_step_seconds"]
            parts.append(f"A step on the same splats: {peer.name} {_ms(theirs)}, Viewsmith {_ms(ours)}.\n")
    return "\n".join(parts)


def plot(measurements: list[Measurement], thresholds: list[float], title: str, path: Path) -> None:
    from matplotlib.figure import Figure  # Last of all, so that the figures survive on a machine without it.

    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xscale="log", xlabel="Training time (s)", ylabel="Held-out PSNR (dB)")
    for name, runs in _by_name(measurements):
        axes.plot([run.seconds for run in runs], [run.psnr for run in runs], "o-", label=name)
    for psnr in thresholds:
        axes.axhline(psnr, color="grey", linewidth=0.5, linestyle=":")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend()
    figure.savefig(path, dpi=110)


def _by_name(measurements: list[Measurement]) -> list[tuple[str, list[Measurement]]]:
    return [(name, list(runs)) for name, runs in groupby(measurements, lambda each: each.name)]


def _lead_over(peer: Measurement, measurements: list[Measurement]) -> str:
    theirs = f"{peer.name}'s {peer.psnr:.2f} dB at {peer.seconds:.0f} s"
    if not (better := [run for run in measurements if run.name in METHODS and run.psnr >= peer.psnr]):
        return f"No run reached {theirs}.\n"
    first = min(better, key=lambda run: run.seconds)
    return f"{first.name} passed {theirs} in {first.seconds:g} s, {peer.seconds / first.seconds:.0f} times sooner.\n"


def _time_to(psnr: float, runs: list[Measurement]) -> str:
    return next((f"{run.seconds:g} s" for run in runs if run.psnr >= psnr), f"Not in {runs[-1].seconds:.0f} s")


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e3:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def _row(run: Measurement) -> list[str]:
    ssim = f"{run.details['ssim']:.3f}" if "ssim" in run.details else ""
    quality = [run.name, f"{run.seconds:.3g} s", f"{run.psnr:.2f} dB", ssim, f"{run.steps:,}"]
    waits = [f"{run.start_seconds:.1f} s", _ms(run.frame_seconds), _ms(run.details.get("file_seconds"))]
    return [*quality, *waits, f"{run.peak_bytes / 1e9:.1f} GB"]


def _kernels(run: Measurement) -> str:
    step, kernels = run.details["step_seconds"], run.details["kernels"]
    rows = []
    for name, times in sorted(kernels.items(), key=lambda item: -item[1]["seconds"]):
        seconds, floors = times["seconds"], times.get("floors")
        bounds = [*map(_ms, floors), f"{seconds / max(floors):.1f}×"] if floors else [""] * 3
        rows.append([name, _ms(seconds), f"{seconds / step:.0%}", *bounds])
    rest = step - sum(times["seconds"] for times in kernels.values())
    rows.append(["Outside the kernels", _ms(rest), f"{rest / step:.0%}", "", "", ""])
    header = "Kernel", "Time", "Share", "Floor from operations", "Floor from bytes", "Distance"
    facts = "".join(f"; {fact}" for fact in run.details["facts"])
    return f"{run.name} after {run.seconds:g} s: {_ms(step)} a step{facts}.\n\n{table(header, rows)}"
