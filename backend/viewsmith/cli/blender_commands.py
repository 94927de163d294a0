"""Commands that start Blender. The add-on does the work and parses the arguments; its events are passed on."""

import subprocess

import typer

from viewsmith.cli import refine_job
from viewsmith.cli.blender_process import find_blender, running_blender
from viewsmith.cli.reporting import reporter
from viewsmith.exchange.options.capture_arguments import Parser, add_capture_arguments, settings_from
from viewsmith.exchange.options.refinement import STOPPED
from viewsmith.exchange.process.events import Note, Result

app = typer.Typer()

_FORWARDING = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


@app.command(context_settings=_FORWARDING)
def capture(context: typer.Context) -> None:
    """Render a dataset from a .blend file."""
    parser = Parser(prog="viewsmith capture", description=capture.__doc__)
    add_capture_arguments(parser)
    settings_from(parser.parse_args(context.args))  # A slip is refused before Blender has started.
    _run_in_blender(["capture", *context.args])


@app.command(context_settings=_FORWARDING, help=refine_job.DESCRIPTION)
def refine(context: typer.Context) -> None:
    try:
        _finish(refine_job.run_refine(context.args, reporter))
    except KeyboardInterrupt:
        reporter(Note(STOPPED))
        raise


@app.command(context_settings=_FORWARDING)
def demo(context: typer.Context) -> None:
    """Run the whole loop on a built-in scene."""
    if {"-h", "--help"} & set(context.args):
        raise typer.Exit(subprocess.run([*find_blender(), "demo", "--help"], check=False).returncode)
    _run_in_blender(["demo", *context.args])


def _run_in_blender(arguments: list[str]) -> None:
    with running_blender(find_blender(), arguments) as blender:
        _finish(blender.next_result(reporter))


def _finish(values: dict) -> None:
    reporter(Result(values))
    print(values["summary"])
