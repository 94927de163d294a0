"""The backend's private environment: where it lies, and whether it can be used."""

import hashlib
import json
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from viewsmith.exchange.atomic import write_json

from .process import Command

_STAMP_VERSION = 1
_ADDON_FOLDER = Path(__file__).parents[1]


@dataclass(frozen=True)
class Installation:
    home: Path
    wheel: Path | None  # Only the zip brings one.

    @property
    def environment(self) -> Path:
        return self.home / "environment"

    @property
    def log(self) -> Path:
        return self.home / "install.log"

    @property
    def python(self) -> Path:
        return self.environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    @property
    def state(self) -> Literal["missing", "outdated", "ready"]:
        if self.wheel is None or not (self._stamp.exists() and self.python.exists()):
            return "missing"
        with suppress(ValueError):  # A power cut may leave it empty.
            if json.loads(self._stamp.read_bytes()) == self._expected_stamp():
                return "ready"
        return "outdated"

    def mark_ready(self) -> None:
        write_json(self._stamp, self._expected_stamp())

    def mark_missing(self) -> None:
        self._stamp.unlink(missing_ok=True)

    def installer(self, *options: str) -> Command:
        """Runs `installer.py` in Blender's own Python, which it only reads."""
        start = (
            "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
            "runpy.run_module('viewsmith_addon.worker.installer', run_name='__main__')"
        )
        program = [sys.executable, "-I", "-B", "-c", start, str(self.wheel)]
        return Command("Installing the backend", program, [self.home, self.wheel, *options])

    @property
    def _stamp(self) -> Path:
        return self.home / "ready.json"

    def _expected_stamp(self) -> dict[str, object]:
        assert self.wheel is not None
        return {"version": _STAMP_VERSION, "wheel": _digest(self.wheel, self.wheel.stat().st_mtime_ns)}


def bundled_wheel() -> Path | None:
    return next(_ADDON_FOLDER.glob("wheels/viewsmith-*.whl"), None)


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def expected_gigabytes(match_gpu: bool) -> float:
    """On disk, roughly. The package index's own PyTorch for Linux brings CUDA whether or not there is a GPU."""
    with_cuda = has_nvidia_driver() if match_gpu else sys.platform == "linux"
    return 6.0 if with_cuda else 1.5


@lru_cache(maxsize=1)
def _digest(wheel: Path, modified: int) -> str:
    return hashlib.sha256(wheel.read_bytes()).hexdigest()
