"""One command of a job, and the subprocess that runs it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.process.child import Child
from viewsmith.exchange.process.events import Event, EventSink, Failure, Result, ignore


@dataclass(frozen=True)
class Command:
    title: str  # Shown until the worker reports a stage of its own.
    program: Sequence[str]  # What comes before the worker's flags.
    arguments: Sequence[object]
    listen: EventSink = ignore  # Is told of the worker's events as they come.


class Worker(Child):
    def __init__(self, command: Command, folder: Path, *, takes_requests: bool = False) -> None:
        super().__init__(command.program, command.arguments, folder, takes_requests=takes_requests)
        self._title, self.listen = command.title, command.listen
        self._result: dict[str, Any] = {}
        self._failure: Failure | None = None

    def read_events(self) -> list[Event]:
        events = super().read_events()
        for event in events:
            if isinstance(event, Result):
                self._result |= event.values
            elif isinstance(event, Failure):
                self._failure = event
        return events

    def result(self) -> dict[str, Any]:
        """What the worker, which has ended, returned. Raises its failure."""
        self.read_events()
        if self._failure is not None:
            raise ViewsmithError(self._failure.message, self._failure.remedy)
        if self.exit_code != 0:
            raise self._death()
        return self._result

    def _death(self) -> ViewsmithError:
        print(self.output, file=sys.stderr)  # The whole of it, for a bug report.
        last_words = f' Its last words were "{self.last_words}".' if self.last_words else ""
        if "No module named" in last_words:
            remedy = "In the add-on's preferences, install the backend or name a Python that has it."
        else:
            remedy = "If memory ran out, use smaller or fewer views. Otherwise try again."
        return ViewsmithError(
            f"{self._title}: the worker ended unexpectedly (exit code {self.exit_code}).{last_words}", remedy
        )
