"""The operators that add objects to the scene."""

from dataclasses import replace
from typing import Any

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.transforms import read_transforms

from ..scene import rig_preview
from ..scene.dataset_import import world_from_dataset
from ..scene.projects import anchor_of, dataset_of, project_of
from ..scene.settings import capture_settings
from ..scene.turntable import add_turntable
from .base import Action


def _selection(context: Any) -> tuple[str, ...]:
    return tuple(context.view_layer.objects.selected.keys())


def _imported_cameras(scene: Any) -> list[Camera]:
    """Where they stand in the scene."""
    if scene.viewsmith.source != "dataset" or (anchor := anchor_of(scene, dataset_of(scene))) is None:
        return []
    frames = read_transforms(project_of(scene).staged(dataset_of(scene)) / "cameras.json").frames
    poses = (world_from_dataset(anchor) @ frame.camera.world_from_camera for frame in frames)
    return [replace(frame.camera, world_from_camera=pose) for frame, pose in zip(frames, poses, strict=True)]


class AddTurntable(Action):
    """Add a camera that circles the subject once over the frame range, and make it the active one"""

    bl_idname = "viewsmith.add_turntable"
    bl_label = "Add Turntable Camera"

    def act(self, context: Any) -> None:
        chosen = _selection(context) if context.scene.viewsmith.selected_only else ()
        add_turntable(context.scene, frozenset(chosen), _imported_cameras(context.scene))


class PreviewRig(Action):
    """Show in the viewport where the views will stand, or hide that again"""

    bl_idname = "viewsmith.preview_rig"
    bl_label = "Show the Views"

    def act(self, context: Any) -> None:
        if rig_preview.is_shown(context.scene):
            rig_preview.hide_rig(context.scene)
        else:
            views = rig_preview.show_rig(context.scene, capture_settings(context.scene, _selection(context)))
            self.report({"INFO"}, f"{views} views")


CLASSES = (AddTurntable, PreviewRig)
