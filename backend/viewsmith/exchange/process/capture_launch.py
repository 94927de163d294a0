"""The command line that starts the add-on in a background Blender."""

import sys
from pathlib import Path

import viewsmith


def blender_command(addon_folder: Path, binary: str) -> list[str]:
    """Append `[--events FILE] [--stop-with-stdin] COMMAND ...`. Without a `binary`, this Python's bpy is used."""
    script, backend_folder = str(addon_folder / "launch.py"), str(Path(viewsmith.__file__).parent)
    if binary:
        # The user's preferences stay on: they name the GPU that Cycles renders with.
        return [binary, "--background", "--python-exit-code", "1", "--python", script, "--", backend_folder]
    return [sys.executable, "-P", script, "--", backend_folder]
