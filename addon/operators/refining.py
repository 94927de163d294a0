"""The operators that let the field choose its own views."""

from typing import Any

from viewsmith.exchange.errors import ViewsmithError

from ..jobs.refining import last_coverage_file, refine
from ..jobs.session import Session
from ..scene.overlays import coverage
from ..scene.projects import project_of
from ..worker.job import Steps
from .base import Action, JobAction, has_backend, idle


def _has_coverage(scene: Any) -> None:
    if not coverage.is_shown(scene) and last_coverage_file(project_of(scene)) is None:
        raise ViewsmithError("Nothing is refined yet.", "Press Refine.")


class Refine(JobAction):
    """Capture and train splats in rounds, rendering only the views that the field lacks, until the target is reached"""

    bl_idname = "viewsmith.refine"
    bl_label = "Refine"
    needs = (idle, has_backend, project_of)

    def plan(self, session: Session) -> Steps[str]:
        return refine(session)


class ShowCoverage(Action):
    """Mark in the viewport the surface that no view has seen well, or hide that again"""

    bl_idname = "viewsmith.show_coverage"
    bl_label = "Poorly Covered Surface"
    needs = (_has_coverage,)

    def act(self, context: Any) -> None:
        if coverage.is_shown(context.scene):
            coverage.hide(context.scene)
        elif file := last_coverage_file(project_of(context.scene)):
            self.report({"INFO"}, f"{coverage.show(context.scene, file):,} poorly covered spots")


CLASSES = (Refine, ShowCoverage)
