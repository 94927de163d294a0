"""Which Python runs the backend, and its command line."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from viewsmith.exchange.errors import ViewsmithError

from .installation import Installation
from .process import Command


@dataclass(frozen=True)
class Backend:
    python: Path

    def command(self, title: str, *arguments: object) -> Command:
        # Neither Blender's environment nor the working folder may add to what the backend imports.
        return Command(title, [str(self.python), "-E", "-P", "-m", "viewsmith"], arguments)


def find_backend(preferred: str, installation: Installation | None, *, may_be_ours: bool) -> Backend:
    """`may_be_ours` says that Blender is a module in an ordinary Python, which may have the backend too."""
    for origin, named in (("VIEWSMITH_PYTHON", os.environ.get("VIEWSMITH_PYTHON")), ("The preferences", preferred)):
        if named:
            return Backend(_interpreter(named, origin))
    if installation is not None and installation.state != "missing":
        return Backend(installation.python)
    if may_be_ours and _has_torch():
        return Backend(Path(sys.executable))
    raise ViewsmithError("The backend is not installed.", "Press Install Backend.")


def _interpreter(named: str, origin: str) -> Path:
    """Paths come quoted from Explorer's Copy as Path. Links stay unresolved: a venv's Python is one."""
    found = shutil.which(Path(named.strip().strip('"')).expanduser().as_posix())
    if found is None:
        raise ViewsmithError(
            f"{origin}: {named} is not a program.",
            "Name the python file of an environment that has Viewsmith, or clear the setting.",
        )
    return Path(found).absolute()


@cache
def _has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None
