"""The add-on's preferences. They alone, never a .blend file, say which programs run."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..worker.backend import Backend, find_backend
from ..worker.installation import Installation, bundled_wheel

PACKAGE = __name__.removesuffix(".ui.preferences")


class Preferences(bpy.types.AddonPreferences):
    bl_idname = PACKAGE

    python: StringProperty(
        name="Existing Python",
        description="Use this interpreter, which already has Viewsmith, in place of the private environment",
        subtype="FILE_PATH",
    )
    download: EnumProperty(
        name="Download",
        description="Where Install Backend gets PyTorch and Python",
        items=[
            ("GPU", "Match This Computer's GPU", "PyTorch from download.pytorch.org, and a Python from uv's makers"),
            ("INDEX", "Package Index Only", "Everything from PyPI, or from the mirror that pip and uv are set to use"),
        ],
    )

    def draw(self, context: bpy.types.Context) -> None:
        from .status import draw_backend, draw_status

        layout: Any = self.layout
        layout.prop(self, "download")
        layout.prop(self, "python")
        draw_backend(layout, context)
        layout.operator("viewsmith.check_backend")
        draw_status(layout, context)


def _preferences() -> Any:
    """None where the package was imported and registered without being enabled as an add-on."""
    addon = bpy.context.preferences.addons.get(PACKAGE)
    return addon and addon.preferences


def matches_gpu() -> bool:
    return getattr(_preferences(), "download", "GPU") == "GPU"


def private_installation() -> Installation | None:
    """None unless this is an extension."""
    if not PACKAGE.startswith("bl_ext."):
        return None
    return Installation(Path(bpy.utils.extension_path_user(PACKAGE)) / "backend", bundled_wheel())


def needs_refresh(backend: Backend) -> bool:
    installation = private_installation()
    return installation is not None and backend.python == installation.python and installation.state == "outdated"


def current_backend() -> Backend:
    preferred = getattr(_preferences(), "python", "")
    return find_backend(preferred, private_installation(), may_be_ours=not bpy.app.binary_path)
