"""One subprocess that reports through an events file, and stops when its standard input closes."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Event, EventReader, Failure, Report, Result, ignore

_SECONDS_BEFORE_KILL = 5.0


@dataclass(frozen=True)
class Command:
    title: str  # Shown until the worker reports a stage of its own.
    program: Sequence[str]  # What comes before the worker's flags.
    arguments: Sequence[object]
    listen: Report = ignore  # Is told of the worker's events as they come.


class Worker:
    def __init__(self, command: Command, folder: Path, *, takes_requests: bool = False) -> None:
        """`folder` is new and the worker's own. One that `takes_requests` reads its standard input itself."""
        folder.mkdir()
        self._title, self.listen = command.title, command.listen
        self._log = folder / "output.log"
        self._events = EventReader(folder / "events.jsonl")
        self._result: dict[str, Any] = {}
        self._failure: Failure | None = None
        self._kill_at: float | None = None
        flags = ["--events", str(folder / "events.jsonl"), *([] if takes_requests else ["--stop-with-stdin"])]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command.program, *flags, *map(str, command.arguments)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                bufsize=0,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_running(self) -> bool:
        if self._kill_at is not None and time.monotonic() > self._kill_at:
            self._process.kill()
        return self._process.poll() is None

    def read_events(self) -> list[Event]:
        events = self._events.read()
        for event in events:
            if isinstance(event, Result):
                self._result |= event.values
            elif isinstance(event, Failure):
                self._failure = event
        return events

    def send(self, line: str) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # It has ended, and `result` says why.
            self._process.stdin.write(f"{line}\n".encode())

    def ask_to_stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._kill_at = self._kill_at or time.monotonic() + _SECONDS_BEFORE_KILL

    def stop_and_wait(self) -> None:
        self.ask_to_stop()
        while self.is_running():
            time.sleep(0.01)

    def result(self) -> dict[str, Any]:
        """What the worker, which has ended, returned. Raises its failure."""
        self.read_events()
        if self._failure is not None:
            raise ViewsmithError(self._failure.message, self._failure.remedy)
        if self._process.returncode != 0:
            raise self._death()
        return self._result

    def _death(self) -> ViewsmithError:
        output = self._log.read_text(encoding="utf-8", errors="replace").strip()
        print(output, file=sys.stderr)  # The whole of it, for a bug report.
        last_words = f' Its last words were "{output.splitlines()[-1][:200]}".' if output else ""
        if "No module named" in last_words:
            remedy = "In the add-on's preferences, install the backend or name a Python that has it."
        else:
            remedy = "If memory ran out, use smaller or fewer views. Otherwise try again."
        return ViewsmithError(
            f"{self._title}: the worker ended unexpectedly (exit code {self._process.returncode}).{last_words}", remedy
        )
