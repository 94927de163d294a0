"""What the steps of one job share."""

from functools import cached_property
from pathlib import Path
from typing import Any

import bpy

from viewsmith.exchange.errors import ViewsmithError

from ..blender.blend_files import save_copy
from ..scene.projects import open_project
from ..worker.process import Command
from ..worker.project import Project
from .background import background_command


class Session:
    def __init__(self, context: Any, scratch: Path) -> None:
        self.scratch = scratch
        self.selection = tuple(obj.name for obj in context.view_layer.objects.selected)
        self._scene_uid = context.scene.session_uid

    @property
    def scene(self) -> Any:
        """Undo replaces a scene, so nothing of it may be held from one step to the next."""
        for scene in bpy.data.scenes:
            if scene.session_uid == self._scene_uid:
                return scene
        raise ViewsmithError("The scene was deleted while its job ran.", "Start again from another scene.")

    @property
    def settings(self) -> Any:
        return self.scene.viewsmith

    @cached_property
    def project(self) -> Project:
        return open_project(self.scene)

    def in_blender(self, title: str, command: str, *arguments: object) -> Command:
        """A command for a background Blender. All of a job's see the scene as it was for the first."""
        return Command(title, background_command(), [command, *self.copy, *arguments])

    @cached_property
    def copy(self) -> list[str]:
        """The arguments that open a copy of the scene."""
        return self.save_copy()

    def save_copy(self) -> list[str]:
        return save_copy(self.scratch / "scene.blend", self.scene)
