"""The add-on's command line, which runs in a Blender without a window."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import bpy

from viewsmith.exchange.capture_arguments import Parser
from viewsmith.exchange.capture_launch import blender_command
from viewsmith.exchange.events import Event, Failure, Note, Progress, Report, append_event
from viewsmith.exchange.stopping import exit_code_of, stop_when_stdin_closes

Run = Callable[[argparse.Namespace, Report], None]
AddCommand = Callable[[str, Run], argparse.ArgumentParser]  # The help text is the docstring of what is run.


def background_command() -> list[str]:
    """Starts this add-on in another Blender like this one. Append the arguments of `main`."""
    return blender_command(Path(__file__).parent, bpy.app.binary_path)


def main(argv: Sequence[str]) -> int:
    """`[--events FILE] [--stop-with-stdin] COMMAND ...`. Returns the exit code, as `register_cli_command` expects."""
    arguments = argparse.Namespace(events=None)

    def report(event: Event) -> None:
        _print(event)
        if arguments.events is not None:
            with suppress(OSError):  # The parent may have gone, and taken its folder along.
                append_event(arguments.events, event)

    def run() -> None:
        _parser().parse_args(argv, arguments)
        if arguments.stop_with_stdin:
            stop_when_stdin_closes()
        arguments.run(arguments, report)

    return exit_code_of(run, report)


def run_and_exit(argv: Sequence[str]) -> NoReturn:
    code = main(argv)
    if bpy.app.binary_path:
        sys.exit(code)
    # The bpy module can hang or crash while Python shuts down, when all the work is long done.
    with suppress(OSError):
        Path(bpy.app.tempdir).rmdir()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


@contextmanager
def addon_registered() -> Iterator[None]:
    """For commands that read the panel's settings. Under `blender --command` the add-on is enabled already."""
    from . import register, unregister

    with ExitStack() as stack:
        if not hasattr(bpy.context.scene, "viewsmith"):
            register()
            stack.callback(unregister)
        yield


def _parser() -> Parser:
    from . import capture_commands, demo_commands, refine_commands, render_commands

    parser = Parser(prog="viewsmith")
    parser.add_argument("--events", type=Path, metavar="FILE", help="append progress to this file as JSON lines")
    parser.add_argument("--stop-with-stdin", action="store_true", help="stop, as on Ctrl-C, when standard input closes")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, run: Run) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        return command

    for module in (capture_commands, refine_commands, render_commands, demo_commands):
        module.add_commands(add_command)
    return parser


def _print(event: Event) -> None:
    """One line an event, for a render farm's log."""
    if isinstance(event, Progress):
        print(f"{event.stage}: {event.fraction:.0%} {event.detail}", file=sys.stderr)
    elif isinstance(event, Note):
        print(event.text, file=sys.stderr)
    elif isinstance(event, Failure):
        print(f"Error: {event.message} {event.remedy}", file=sys.stderr)
    elif "summary" in event.values:
        print(event.values["summary"])
