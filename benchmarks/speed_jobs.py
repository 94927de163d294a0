"""Running a job in a process of its own, for its time and its peak memory. Needs Linux or macOS."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewsmith.exchange.process.events import EventReader, Note, Progress, Result

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Outcome:
    seconds: float
    peak_bytes: int
    values: dict[str, Any]  # Of the job's result
    seconds_to_first_step: float | None = None


def run_process(command: Sequence[object], poll: Callable[[float], None] = lambda seconds: None) -> Outcome:
    """`poll` is called now and then with the seconds so far, and once at the end. A failure ends the benchmark."""
    started = time.monotonic()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while child.returncode is None:
        time.sleep(_POLL_SECONDS)
        ended, status, usage = os.wait4(child.pid, os.WNOHANG)
        child.returncode = os.waitstatus_to_exitcode(status) if ended else None
        poll(seconds := time.monotonic() - started)
    if child.returncode:
        sys.exit(child.returncode)
    return Outcome(seconds, usage.ru_maxrss * _BYTES_PER_RSS_UNIT, {})


def viewsmith(*arguments: object) -> Outcome:
    values: dict[str, Any] = {}
    step_times: list[float] = []

    def follow(seconds: float) -> None:
        for event in events.read():
            if isinstance(event, Progress) and event.step:
                step_times.append(seconds)
            if isinstance(event, Note) and event.topic == "device":
                values["device"] = event.text
            if isinstance(event, Result):
                values.update(event.values)

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "events")
        events = EventReader(file)
        ran = run_process([sys.executable, "-m", "viewsmith", "--events", file, *arguments], follow)
    return Outcome(ran.seconds, ran.peak_bytes, values, min(step_times, default=None))
