"""Building the backend's private environment, and keeping it in step with the add-on."""

from typing import Any

import bpy

from viewsmith.exchange.errors import ViewsmithError

from ..ui.preferences import current_backend, matches_gpu, needs_refresh, private_installation
from ..worker.backend import Backend
from ..worker.installation import Installation
from ..worker.job import Steps
from .base import JobAction, has_backend, idle
from .session import Session


def _installation(scene: Any = None) -> Installation:
    installation = private_installation()
    if installation is None or installation.wheel is None:
        raise ViewsmithError("This copy of the add-on did not come from its zip.", "Name an existing Python instead.")
    return installation


def _online(scene: Any) -> None:
    if not bpy.app.online_access:
        raise ViewsmithError("Blender is not allowed online.", "Turn on Preferences > System > Allow Online Access.")


def refresh_if_outdated(backend: Backend) -> Steps[None]:
    if needs_refresh(backend):
        yield from _install(_installation(), "--refresh", *([] if bpy.app.online_access else ["--offline"]))


def _install(installation: Installation, *options: str) -> Steps[str]:
    """Returns the device that the backend found."""
    installation.home.mkdir(parents=True, exist_ok=True)
    yield installation.installer(*options, *(["--match-gpu"] if matches_gpu() else []))
    findings = yield Backend(installation.python).command("Checking the backend", "doctor")
    installation.mark_ready()
    return str(findings["device"])


class InstallBackend(JobAction):
    """Download PyTorch and the rest of the backend into a private folder. Blender's own Python is left alone"""

    bl_idname = "viewsmith.install_backend"
    bl_label = "Install Backend"
    needs = (idle, _installation, _online)

    def plan(self, session: Session) -> Steps[str]:
        installation = _installation()
        installation.mark_missing()
        return f"The backend is ready, on {(yield from _install(installation))}."


class CheckBackend(JobAction):
    """Have the backend test itself and name its device"""

    bl_idname = "viewsmith.check_backend"
    bl_label = "Check Backend"
    needs = (idle, has_backend)

    def plan(self, session: Session) -> Steps[str]:
        backend = current_backend()
        yield from refresh_if_outdated(backend)
        findings = yield backend.command("Checking the backend", "doctor")
        return f"The backend works, on {findings['device']}."


CLASSES = (InstallBackend, CheckBackend)
