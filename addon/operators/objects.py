"""The operators that add objects to the scene."""

from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.names import (
    CAMERAS_FILE,
)
from viewsmith.exchange.files.transforms import read_transforms
from viewsmith.exchange.files.view_table import ViewTable

from ..blender.colour import measure_view
from ..jobs import steps
from ..jobs.session import Session
from ..scene.dataset_import import world_from_dataset
from ..scene.overlays import rig_preview
from ..scene.projects import absolute, anchor_of, dataset_of, placement_of, project_of, run_of
from ..scene.settings import capture_settings, view_table_file
from ..scene.splats import import_splats
from ..scene.turntable import add_turntable
from ..worker.job import Steps
from .base import Action, FileAction, JobAction


def _selection(context: Any) -> tuple[str, ...]:
    return tuple(context.view_layer.objects.selected.keys())


def _imported_cameras(scene: Any) -> list[Camera]:
    """Where they stand in the scene."""
    if scene.viewsmith.source != "dataset" or (anchor := anchor_of(scene, dataset_of(scene))) is None:
        return []
    frames = read_transforms(project_of(scene).staged(dataset_of(scene)) / CAMERAS_FILE).frames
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


class ImportSplats(JobAction):
    """Add the run's splats to the scene as an object: real splats from Blender 5.3 on, and coloured points before"""

    bl_idname = "viewsmith.import_splats"
    bl_label = "Import Splats"

    filepath: bpy.props.StringProperty(
        description="A PLY file to import in place of the run", subtype="FILE_PATH", options={"SKIP_SAVE"}
    )

    def plan(self, session: Session) -> Steps[str]:
        if self.filepath:
            return _import_splat_file(session.scene, self.filepath)
        run = run_of(session.scene)
        backend, file = (yield from steps.ready_backend()), session.scratch / f"{run.name}.ply"
        box = steps.box_option(session.scene, run.dataset, session.scratch)
        yield backend.command("Exporting splats", "export", run.folder, "--out", file, *box)
        scene = session.scene
        view, placement = ViewTable.load(view_table_file(scene, run)), placement_of(scene, run.dataset)
        added = import_splats(scene, file, view.linear_from_display, np.array(placement.world_from_field, float))
        return f'Added "{added.name}".'


class ImportSplatFile(FileAction):
    """Add the splats of a PLY file from any tool to the scene"""

    bl_idname = "viewsmith.import_splat_file"
    bl_label = "Import Splat File"

    filter_glob: bpy.props.StringProperty(default="*.ply", options={"HIDDEN"})

    def plan(self, session: Session) -> Steps[str]:
        yield from ()
        return _import_splat_file(session.scene, self.filepath)


def _import_splat_file(scene: Any, path: str) -> str:
    return f'Added "{import_splats(scene, absolute(path), measure_view(scene).linear_from_display).name}".'


CLASSES = (AddTurntable, PreviewRig, ImportSplats, ImportSplatFile)
