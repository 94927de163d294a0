"""A subprocess that reports through an events file, and stops when its standard input closes."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from viewsmith.exchange.process.events import Event, EventReader

_SECONDS_BEFORE_KILL = 5.0  # Longer than `stopping` gives a worker to save.


class Child:
    def __init__(
        self,
        program: Sequence[str],
        arguments: Sequence[object],
        folder: Path,
        *,
        takes_requests: bool = False,
        environment: Mapping[str, str] | None = None,
        shows_output: bool = False,
        shares_console: bool = False,
    ) -> None:
        """`folder` is the child's own. One that `takes_requests` reads its standard input itself."""
        folder.mkdir(exist_ok=True)
        self._log, events = folder / "output.log", folder / "events.jsonl"
        self._events = EventReader(events)
        self._kill_at: float | None = None
        flags = ["--events", str(events), *([] if takes_requests else ["--stop-with-stdin"])]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*program, *flags, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=None if shows_output else log,
                stderr=None if shows_output else log,
                env=environment,
                bufsize=0,
                creationflags=0 if shares_console else getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    @property
    def output(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace").strip()

    @property
    def last_words(self) -> str:
        return self.output.rpartition("\n")[2][:200]

    def is_running(self) -> bool:
        if self._kill_at is not None and time.monotonic() > self._kill_at:
            self._process.kill()
        return self._process.poll() is None

    def read_events(self) -> list[Event]:
        """Those since the last call. Ask `is_running` first, so that the events of one that has ended are all there."""
        return self._events.read()

    def send(self, line: str) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # It has ended, and its events say why.
            self._process.stdin.write(f"{line}\n".encode())

    def ask_to_stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._kill_at = self._kill_at or time.monotonic() + _SECONDS_BEFORE_KILL

    def stop_and_wait(self) -> None:
        self.ask_to_stop()
        while self.is_running():
            time.sleep(0.01)
