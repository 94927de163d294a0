"""The worker that builds the private environment, with uv. It runs straight from the bundled wheel."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.process.events import EventSink, Progress, append_event
from viewsmith.exchange.process.stopping import exit_code_of, stop_when_stdin_closes

from .installation import Installation, expected_gigabytes, has_nvidia_driver

_UV = "uv>=0.9,<1"
_MANAGED_PYTHON = "3.12"
_LEAKING_VARIABLES = {"PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_USER", "PIP_REQUIRE_VIRTUALENV"}


class Installer:
    def __init__(self, installation: Installation, report: EventSink, *, match_gpu: bool, offline: bool) -> None:
        self._installation, self._report, self._match_gpu, self._offline = installation, report, match_gpu, offline
        self._tools = installation.home / "tools"

    def create_environment(self) -> None:
        shutil.rmtree(self._tools, ignore_errors=True)
        pip = [sys.executable, "-s", "-B", "-m", "pip", "install", "--only-binary=:all:", "--no-cache-dir"]
        self._run("Fetching uv", [*pip, "--target", self._tools, _UV])
        # Triton compiles against Python's headers. Blender's Python lacks them, and uv's own builds have them.
        python = ["--managed-python", "--python", _MANAGED_PYTHON] if self._match_gpu else ["--python", sys.executable]
        shutil.rmtree(self._installation.environment, ignore_errors=True)
        self._uv("Preparing Python", "venv", "--no-project", *python, self._installation.environment)

    def install_packages(self) -> None:
        assert self._installation.wheel is not None
        packages = [f"viewsmith[formats] @ {self._installation.wheel.as_uri()}"]
        if self._match_gpu:
            packages += ["--torch-backend=auto"]
            packages += ["triton-windows"] if sys.platform == "win32" and has_nvidia_driver() else []
        options = ["--python", self._installation.python, "--reinstall-package=viewsmith", "--compile-bytecode"]
        self._uv("Installing PyTorch", "pip", "install", *options, *packages)
        shutil.rmtree(self._installation.home / "cache", ignore_errors=True)

    def _uv(self, stage: str, *arguments: object) -> None:
        program = shutil.which("uv", path=os.pathsep.join(str(self._tools / name) for name in ("bin", "Scripts")))
        if program is None:
            raise ViewsmithError("The backend's installer is missing.", "Press Install Backend.")
        self._run(stage, [program, *(["--offline"] if self._offline else []), *arguments])

    def _run(self, stage: str, command: Sequence[object]) -> None:
        home = self._installation.home
        environment = {name: value for name, value in os.environ.items() if name not in _LEAKING_VARIABLES}
        environment |= {"UV_CACHE_DIR": str(home / "cache"), "UV_PYTHON_INSTALL_DIR": str(home / "python")}
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            child = subprocess.Popen(list(map(str, command)), cwd=home, env=environment, stdout=log, stderr=log)
            try:
                while child.poll() is None:
                    gigabytes = _bytes_in(home) / 1e9
                    fraction = min(gigabytes / expected_gigabytes(self._match_gpu), 0.95)
                    self._report(Progress(f"{stage} ({gigabytes:.1f} GB)", fraction))
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.5)
            finally:
                child.kill()
            if child.returncode != 0:
                log.seek(0)
                raise ViewsmithError(
                    f"{stage} failed: {' '.join(log.read().split())[-300:]}",
                    "Check the connection and the free disk space, and try again. Behind a mirror or a firewall, set "
                    "the add-on's Download preference to Package Index Only.",
                )


def _bytes_in(folder: Path) -> int:
    """uv links files from its cache, so each is counted once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("home", "wheel", "--events"):
        parser.add_argument(name, type=Path)
    for switch in ("--stop-with-stdin", "--match-gpu", "--offline", "--refresh"):
        parser.add_argument(switch, action="store_true")
    arguments = parser.parse_args()
    if arguments.stop_with_stdin:
        stop_when_stdin_closes()
    report = partial(append_event, arguments.events)
    installation = Installation(arguments.home, arguments.wheel)
    installer = Installer(installation, report, match_gpu=arguments.match_gpu, offline=arguments.offline)

    def install() -> None:
        if not arguments.refresh:
            installer.create_environment()
        installer.install_packages()

    sys.exit(exit_code_of(install, report))


if __name__ == "__main__":
    main()
