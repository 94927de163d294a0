"""Events on their way out of a command: to standard error for people, and to a file for a parent process."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from viewsmith.exchange.process.events import Event, Failure, Note, Progress, append_event

if TYPE_CHECKING:
    import rich.progress


class Reporter:
    def __init__(self) -> None:
        self.events_file: Path | None = None
        self._stage: str | None = None
        self._bar: rich.progress.Progress | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._show(event)
        else:
            self.end_stage()
        if isinstance(event, Note):
            print(f"Warning: {event.text}" if event.topic == "warning" else event.text, file=sys.stderr)
        if isinstance(event, Failure):
            print(f"Error: {event.message} {event.remedy}", file=sys.stderr)
        if self.events_file is not None:
            # A parent that has gone, and taken its folder along, must not stop the work from being saved.
            with suppress(OSError):
                append_event(self.events_file, event)

    def end_stage(self) -> None:
        """Close the progress bar. Call it before printing."""
        if self._bar is not None:
            self._bar.stop()
        self._stage = self._bar = None

    def _show(self, progress: Progress) -> None:
        if not sys.stderr.isatty():
            return
        if self._bar is None or progress.stage != self._stage:
            self.end_stage()
            self._stage, self._bar = progress.stage, _start_bar(progress.stage)
        self._bar.update(self._bar.task_ids[0], completed=progress.fraction, detail=progress.detail, refresh=True)


def _start_bar(stage: str) -> "rich.progress.Progress":
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=console.Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    bar.add_task(stage, total=1, detail="")
    bar.start()
    return bar


reporter = Reporter()
