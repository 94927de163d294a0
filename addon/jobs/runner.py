"""The one job that may run at a time, and the timer that drives it from a window."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import bpy

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.process.events import EventSink, ignore

from ..blender.redrawing import redraw
from ..worker.job import Job, Status, Steps

_TICK_SECONDS = 0.25  # Each may redraw the sidebar, which takes time from a worker on the same processor.


class Runner:
    def __init__(self) -> None:
        self.job: Job | None = None
        self.status = Status()
        self.listener: EventSink = ignore

    @property
    def is_busy(self) -> bool:
        return self.job is not None and self.job.is_running

    def start(self, plan: Callable[[Path], Steps[str]]) -> None:
        self.job = Job(plan, self.listener)
        self.job.status.device, self.status = self.status.device, self.job.status

    def watch(self) -> None:
        """Go on without blocking Blender."""
        if not bpy.app.timers.is_registered(tick):
            bpy.app.timers.register(tick, first_interval=_TICK_SECONDS)

    def wait(self) -> None:
        try:
            while self.job is not None and self.job.is_running:
                self.job.tick()
                time.sleep(0.02)
        except BaseException:
            self.reset()
            raise

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def fail(self, failure: ViewsmithError) -> None:
        if not self.is_busy:
            self.status = Status(failure=failure, device=self.status.device)

    def reset(self) -> None:
        """Leave no worker and no timer behind."""
        if bpy.app.timers.is_registered(tick):
            bpy.app.timers.unregister(tick)
        if self.job is not None:
            self.job.abandon()
        self.job, self.status = None, Status()


runner = Runner()


def tick() -> float | None:
    """Returns the time to the next tick, as Blender's timers expect."""
    if runner.job is None:
        return None
    # A step may change the scene, which a render reads from its own thread.
    if not bpy.app.is_job_running("RENDER"):
        before = repr(runner.status)
        runner.job.tick()
        if repr(runner.status) != before:
            redraw(sidebars_only=runner.is_busy)
    if runner.is_busy:
        return _TICK_SECONDS
    with suppress(RuntimeError):  # There is no undo without a window.
        bpy.ops.ed.undo_push(message="Viewsmith")
    return None
