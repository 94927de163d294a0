"""Commands that start Blender. The add-on does the work and parses the arguments; its events are passed on."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import typer

from viewsmith.cli.reporting import reporter
from viewsmith.exchange.capture_arguments import Parser, add_capture_arguments, settings_from
from viewsmith.exchange.capture_launch import blender_command
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import EventReader, Failure, Result

app = typer.Typer()

_FORWARDING = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
_POLL_SECONDS = 0.1


@app.command(context_settings=_FORWARDING)
def capture(context: typer.Context) -> None:
    """Render a dataset from a .blend file."""
    parser = Parser(prog="viewsmith capture", description=capture.__doc__)
    add_capture_arguments(parser)
    settings_from(parser.parse_args(context.args))  # A slip is refused before Blender has started.
    _run_in_blender(["capture", *context.args])


@app.command(context_settings=_FORWARDING)
def demo(context: typer.Context) -> None:
    """Run the whole loop on a built-in scene."""
    if {"-h", "--help"} & set(context.args):
        raise typer.Exit(subprocess.run([*_blender(), "demo", "--help"], check=False).returncode)
    _run_in_blender(["demo", *context.args])


def _blender() -> list[str]:
    """The program that VIEWSMITH_BLENDER names, or else this Python's bpy module, or else `blender` on the path."""
    named = os.environ.get("VIEWSMITH_BLENDER")
    binary = "" if not named and importlib.util.find_spec("bpy") else shutil.which(named or "blender")
    addon = importlib.util.find_spec("viewsmith_addon")
    if binary is None or addon is None or addon.origin is None:
        raise ViewsmithError(
            f"Blender was not found{f' at {named}' if named else ''}.",
            'Install it with pip install "viewsmith[blender]", or set VIEWSMITH_BLENDER to the Blender program.',
        )
    return blender_command(Path(addon.origin).parent, binary)


def _run_in_blender(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="viewsmith-") as scratch:
        events, log = Path(scratch, "events.jsonl"), Path(scratch, "blender.log")
        command = [*_blender(), f"--events={events}", "--stop-with-stdin", *arguments]
        environment = {"VIEWSMITH_PYTHON": sys.executable, **os.environ}
        with log.open("wb") as chatter:
            output = None if os.environ.get("VIEWSMITH_TRACEBACK") else chatter
            # Leaving the block closes Blender's input, which stops it, and waits for that.
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment
            ) as child:
                finished = _relay(child, EventReader(events))
        if not finished:
            last_words = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
            raise ViewsmithError(
                " ".join([f"Blender ended early, with exit code {child.returncode}.", *last_words]),
                "Run the command again to continue. VIEWSMITH_TRACEBACK=1 shows all that Blender says.",
            )


def _relay(child: subprocess.Popen[bytes], events: EventReader) -> bool:
    """Pass events on until the child ends. Returns whether it came to a result."""
    finished = ended = False
    while not ended:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
            ended = True
        for event in events.read():
            if isinstance(event, Failure):
                raise ViewsmithError(event.message, event.remedy)
            reporter(event)
            if isinstance(event, Result) and "summary" in event.values:
                finished = True
                print(event.values["summary"])
    return finished or child.returncode == 0
