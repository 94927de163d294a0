"""Starting this add-on in a second Blender."""

from pathlib import Path

import bpy

from viewsmith.exchange.process.capture_launch import blender_command


def background_command() -> list[str]:
    """A Blender like this one, without a window. Append the arguments of `commands.main`."""
    return blender_command(Path(__file__).parents[1], bpy.app.binary_path)
