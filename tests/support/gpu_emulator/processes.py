"""Carrying the emulated GPU into other processes."""

import json
import os
from pathlib import Path

SETTINGS = "GPU_EMULATOR"


def environment(**settings):
    """Under it, every Python starts inside a `FakeGpu(**settings)`."""
    here = Path(__file__).parent
    paths = [str(here / "startup"), str(here.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    kept = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    return kept | {"PYTHONPATH": os.pathsep.join(paths), SETTINGS: json.dumps(settings)}
