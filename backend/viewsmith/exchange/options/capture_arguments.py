"""`CaptureSettings` on a command line, in both directions. Blender has no Typer, so this is argparse."""

import argparse
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import NoReturn

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.capture import PRESETS, RIGS, WORLDS, CaptureSettings, Shard

VIEW_OPTIONS = ("rig", "test_views", "size", "samples", "frame", "world", "engine", "subject", "rig_object")


class Parser(argparse.ArgumentParser):
    """Fails as everything else does, so that a parent process hears why."""

    def error(self, message: str) -> NoReturn:
        raise ViewsmithError(f"{message[0].upper()}{message[1:]}.", f"See {self.prog} --help.")


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    """For every command that works on a .blend file."""
    parser.add_argument("blend", nargs="?", type=Path, metavar="SCENE.blend", help="by default, the file that is open")
    parser.add_argument("--scene", metavar="NAME", help="by default, the file's active scene")
    parser.add_argument("--trust-scripts", action="store_true", help="let the file run its Python scripts and drivers")


def add_moment_arguments(parser: argparse.ArgumentParser) -> None:
    """What a capture and its ground truth must agree on."""
    parser.add_argument("--frame", type=int, metavar="N", help="the moment that every view shows (the current frame)")
    parser.add_argument("--world", choices=WORLDS, help="whether the world is seen (as the scene says)")
    parser.add_argument("--engine", metavar="ID", help="CYCLES, BLENDER_EEVEE or BLENDER_WORKBENCH (the scene's)")


def add_view_arguments(parser: argparse.ArgumentParser) -> None:
    """What `capture` and `refine` share: `VIEW_OPTIONS`."""
    quick, add = CaptureSettings(), parser.add_argument
    add("--rig", choices=RIGS, help=f"where the views stand ({quick.rig})")
    add("--test-views", type=int, metavar="N", help=f"held-out views ({quick.test_views})")
    add("--size", type=_parse_size, metavar="WxH", help=f"pixels ({quick.size[0]}x{quick.size[1]})")
    add("--samples", type=int, metavar="N", help=f"per pixel ({quick.samples})")
    add_moment_arguments(parser)
    add("--subject", action="append", metavar="OBJECT", help="frame this object; may be repeated")
    add("--rig-object", metavar="OBJECT", help="the mesh whose faces the mesh rig uses")


def add_capture_arguments(parser: argparse.ArgumentParser) -> None:
    quick = CaptureSettings()
    add_file_arguments(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder, or an earlier capture to continue")
    add("--shard", type=Shard.parse, default=Shard(), metavar="I/N", help="render only share I of N, counted from 1")
    add("--set-aside", action="store_true", help="if DIR holds views that refine chose, rename it to DIR-1 first")
    add("--preset", choices=PRESETS, default="quick", help="what the other options default to")
    add("--views", type=int, metavar="N", help=f"training views ({quick.views})")
    add("--val-views", type=int, metavar="N", help=f"validation views ({quick.val_views})")
    add_view_arguments(parser)
    switch = argparse.BooleanOptionalAction
    add("--depth", action=switch, help="write z-depth (on)")
    add("--normals", action=switch, help="write world-space normals (off)")
    add("--masks", action=switch, help="write masks of where there is geometry (off)")
    add("--points", action=switch, help="write coloured seed points from depth (on)")
    add("--photographs", action=switch, help="use the cameras' background images in place of renders (off)")


def settings_from(arguments: argparse.Namespace, defaults: CaptureSettings | None = None) -> CaptureSettings:
    given = {field.name: getattr(arguments, field.name, None) for field in fields(CaptureSettings)}
    given["subject"] = given["subject"] and tuple(filter(None, given["subject"]))  # An empty name asks for none.
    defaults = defaults or PRESETS[arguments.preset]
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


def arguments_for(settings: CaptureSettings, only: tuple[str, ...] | None = None) -> list[str]:
    """Values are joined to their flags, so that an object named like an option stays a name."""
    values = asdict(settings) | {"size": "{}x{}".format(*settings.size)}
    arguments = [f"--subject={name}" for name in values.pop("subject")]
    for name, value in values.items():
        if only and name not in only:
            continue
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            arguments.append(f"--{flag}={value}")
    return arguments


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of 1 or more')
    return int(text)


def _parse_size(text: str) -> tuple[int, int]:
    sides = text.lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise argparse.ArgumentTypeError(f'"{text}" is not a size such as 800x600')
    return int(sides[0]), int(sides[-1])
