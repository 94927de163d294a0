"""The add-on's command line, which runs in a Blender without a window."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import bpy

from viewsmith.exchange.options.capture_arguments import Parser
from viewsmith.exchange.process.events import Event, Failure, Note, Progress, append_event
from viewsmith.exchange.process.stopping import exit_code_of, print_any_text, stop_when_stdin_closes

from . import capture, refine, render
from .contract import Run
from .demo import command as demo


def main(argv: Sequence[str]) -> int:
    """`[--events FILE] [--stop-with-stdin] COMMAND ...`. Returns the exit code, as `register_cli_command` expects."""
    print_any_text()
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


def _parser() -> Parser:
    parser = Parser(prog="viewsmith")
    parser.add_argument("--events", type=Path, metavar="FILE", help="append progress to this file as JSON lines")
    parser.add_argument("--stop-with-stdin", action="store_true", help="stop, as on Ctrl-C, when standard input closes")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, run: Run) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        return command

    for module in (capture, refine, render, demo):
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
