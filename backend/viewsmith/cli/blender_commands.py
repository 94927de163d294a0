"""Commands that start Blender. The add-on does the work and parses the arguments; its events are passed on."""

import subprocess
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

import typer

from viewsmith.cli.blender_process import find_blender, running_blender
from viewsmith.cli.reporting import reporter
from viewsmith.exchange.capture import CaptureSettings
from viewsmith.exchange.capture_arguments import Parser, add_capture_arguments, settings_from
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Result
from viewsmith.exchange.refinement import Goal, add_refine_arguments

app = typer.Typer()

_FORWARDING = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


@app.command(context_settings=_FORWARDING)
def capture(context: typer.Context) -> None:
    """Render a dataset from a .blend file."""
    parser = Parser(prog="viewsmith capture", description=capture.__doc__)
    add_capture_arguments(parser)
    settings_from(parser.parse_args(context.args))  # A slip is refused before Blender has started.
    _run_in_blender(["capture", *context.args])


@app.command(context_settings=_FORWARDING)
def refine(context: typer.Context) -> None:
    """Capture and train in rounds, rendering only the views that the field lacks."""
    parser = Parser(prog="viewsmith refine", description=refine.__doc__)
    add_refine_arguments(parser)
    arguments = parser.parse_args(context.args)
    goal = Goal.of(arguments)
    if arguments.blend is None or not arguments.blend.is_file():
        parser.error(f"there is no file {arguments.blend}" if arguments.blend else "no .blend file was given")
    # Blender fills in what is left out from the project, so only what was given can be checked here.
    if settings_from(arguments, CaptureSettings(rig_object="stored")).test_views < 1:
        parser.error("refining needs at least one held-out view")
    with _holding_project(arguments.project), tempfile.TemporaryDirectory(prefix="viewsmith-") as desk:
        studio = ["studio", f"--desk={desk}", *context.args]
        with running_blender(arguments.blender_command or find_blender(), studio) as blender:
            from viewsmith import refining  # While Blender reads the scene.

            job = refining.Job(goal, Path(desk), blender.next_result, arguments.device, arguments.preview)
            _finish(refining.refine(job, reporter))


@app.command(context_settings=_FORWARDING)
def demo(context: typer.Context) -> None:
    """Run the whole loop on a built-in scene."""
    if {"-h", "--help"} & set(context.args):
        raise typer.Exit(subprocess.run([*find_blender(), "demo", "--help"], check=False).returncode)
    _run_in_blender(["demo", *context.args])


def _holding_project(project: Path) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    project.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(project / ".refine.lock").acquire(blocking=False)
    except Timeout:
        raise ViewsmithError(f"Another job is refining {project}.", "Wait for it, or choose another folder.") from None


def _run_in_blender(arguments: list[str]) -> None:
    with running_blender(find_blender(), arguments) as blender:
        _finish(blender.next_result(reporter))


def _finish(values: dict) -> None:
    reporter(Result(values))
    print(values["summary"])
