"""Commands on datasets."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from viewsmith.cli.reporting import reporter
from viewsmith.exchange.process.events import Note, Result

if TYPE_CHECKING:
    from viewsmith.datasets.model import Dataset

app = typer.Typer()

DatasetPath = Annotated[Path, typer.Argument(help="A dataset's folder, or its file of cameras.")]
OutFolder = Annotated[Path, typer.Option(help="A new or empty folder.")]


@app.command()
def inspect(
    dataset: DatasetPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print every view, as JSON.")] = False,
) -> None:
    """What a dataset holds, and what is wrong with it."""
    from viewsmith.datasets import load_dataset
    from viewsmith.datasets.summary import describe, summarise

    loaded = load_dataset(dataset)
    rows = summarise(loaded)
    reporter(Result({"summary": rows, "warnings": list(loaded.warnings)}))
    if as_json:
        print(json.dumps(describe(loaded)))
        return
    for label, text in [*rows.items(), *(("Warning", warning) for warning in loaded.warnings)]:
        print(f"{label:<16}{text}")


@app.command()
def convert(
    dataset: DatasetPath,
    to: Annotated[str, typer.Option(help="nerf, ngp, nerfstudio or colmap.")],
    out: OutFolder,
    undistort: Annotated[
        bool, typer.Option("--undistort", help="Write pinhole images even if the format can describe the lens.")
    ] = False,
) -> None:
    """Write a dataset for another tool."""
    from viewsmith.datasets.export import export_dataset

    views = export_dataset(_load(dataset), to, out, reporter, undistort=undistort)
    reporter(Result({"dataset": str(out), "format": to, "views": views}))
    print(f"Wrote {views:,} views to {out}")


@app.command()
def poses(photos: Annotated[Path, typer.Argument(help="A folder of photographs.")], out: OutFolder) -> None:
    """Solve cameras for photographs, and write them as a COLMAP dataset."""
    from viewsmith.datasets.sfm.poses import solve_poses

    solution = solve_poses(photos, out, reporter)
    reporter(Result({"dataset": str(out), **asdict(solution)}))
    for name in solution.unregistered:
        print(f"Not registered: {name}")
    print(
        f"Solved {solution.registered:,} cameras and {solution.points:,} points into {out}, "
        f"with a reprojection error of {solution.reprojection_error_px:.2f} px"
    )


@app.command(hidden=True)
def stage(dataset: DatasetPath, out: OutFolder, longest_side: Annotated[int, typer.Option(min=1)] = 1600) -> None:
    """Prepare a dataset's cameras, photographs and points for the add-on to show."""
    from viewsmith.datasets.staging import stage_dataset

    reporter(Result(stage_dataset(_load(dataset), out, longest_side, reporter)))


def _load(path: Path) -> "Dataset":
    from viewsmith.datasets import load_dataset

    dataset = load_dataset(path)
    for warning in dataset.warnings:
        reporter(Note(warning, "warning"))
    return dataset
