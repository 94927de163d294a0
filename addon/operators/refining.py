"""The operators that let the field choose its own views."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from viewsmith.exchange.capture_arguments import VIEW_OPTIONS, arguments_for
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Event, Progress
from viewsmith.exchange.refinement import STOPPED, Goal

from ..background import background_command
from ..scene import coverage
from ..scene.projects import project_of
from ..scene.settings import capture_settings, real_engine
from ..worker.job import Steps, Stopped
from ..worker.project import Project
from . import steps
from .base import Action, JobAction, has_backend, idle
from .edits import edits
from .session import Session


def _coverage_file(project: Project) -> Path | None:
    run = project.last_refined()
    return run.coverage_file if run and run.coverage_file.exists() else None


def _has_coverage(scene: Any) -> None:
    if not coverage.is_shown(scene) and _coverage_file(project_of(scene)) is None:
        raise ViewsmithError("Nothing is refined yet.", "Press Refine.")


class _Follower:
    """As each stage begins, it hands the worker any edit of the scene, and shows the newest coverage."""

    def __init__(self, session: Session) -> None:
        self._session, self._stage = session, ""
        self._shown = self._newest()

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Progress) or event.stage == self._stage:
            return
        self._stage = event.stage
        if edits.take():
            with edits.our_own():
                self._session.save_copy()  # The worker sees that, and stops if the scene now looks different.
        self.show_coverage()

    def show_coverage(self) -> None:
        if (newest := self._newest()) and newest != self._shown:
            self._shown = newest
            with edits.our_own():
                coverage.show(self._session.scene, newest[0])

    def _newest(self) -> tuple[Path, int] | None:
        file = _coverage_file(self._session.project)
        return (file, file.stat().st_mtime_ns) if file else None


class Refine(JobAction):
    """Capture and train splats in rounds, rendering only the views that the field lacks, until the target is reached"""

    bl_idname = "viewsmith.refine"
    bl_label = "Refine"
    needs = (idle, has_backend, project_of)

    def plan(self, session: Session) -> Steps[str]:
        backend = yield from steps.ready_backend()
        project, settings = session.project, session.settings
        settings.real_engine, settings.source = real_engine(session.scene), "scene"
        options = [
            *Goal(settings.target, settings.views, settings.seconds, settings.steps or None).arguments(),
            "--subject=",  # Or the last job's would stay, with Frame Selection off.
            *arguments_for(capture_settings(session.scene, session.selection), VIEW_OPTIONS),
            f"--device={settings.device}",
            f"--preview={session.scratch / steps.PREVIEW_FOLDER}",
            f"--blender-command={json.dumps(background_command())}",
        ]
        command = backend.command("Preparing to refine", "refine", *session.copy, f"--project={project.root}", *options)
        follower, before = _Follower(session), {run.name: run.revision for run in project.runs()}
        edits.take()
        try:
            yield replace(command, listen=follower)
        except Stopped:
            raise Stopped(STOPPED) from None
        finally:
            for trained in (run for run in project.runs() if run.revision != before.get(run.name)):
                session.settings.run = trained.name
        follower.show_coverage()
        run = project.last_refined()
        assert run is not None and run.history is not None
        return run.history.verdict


class ShowCoverage(Action):
    """Mark in the viewport the surface that no view has seen well, or hide that again"""

    bl_idname = "viewsmith.show_coverage"
    bl_label = "Poorly Covered Surface"
    needs = (_has_coverage,)

    def act(self, context: Any) -> None:
        if coverage.is_shown(context.scene):
            coverage.hide(context.scene)
        elif file := _coverage_file(project_of(context.scene)):
            self.report({"INFO"}, f"{coverage.show(context.scene, file):,} poorly covered spots")


CLASSES = (Refine, ShowCoverage)
