"""What a worker tells its parent: JSON lines, appended to a file that the parent polls."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Progress:
    stage: str  # As shown to the user: "Training".
    fraction: float
    seconds_left: float | None = None
    step: int | None = None
    psnr: float | None = None

    @property
    def detail(self) -> str:
        """Such as "step 120, 24.3 dB, 1:05 left"."""
        parts = []
        if self.step is not None:
            parts.append(f"step {self.step:,}")
        if self.psnr is not None:
            parts.append(f"{self.psnr:.1f} dB")
        if self.seconds_left is not None:
            minutes, seconds = divmod(round(self.seconds_left), 60)
            parts.append(f"{minutes}:{seconds:02} left")
        return ", ".join(parts)


@dataclass(frozen=True)
class Note:
    """A sentence for the user. `topic` is "device", "warning" or "info"."""

    text: str
    topic: str = "info"


@dataclass(frozen=True)
class Result:
    values: dict[str, Any]


@dataclass(frozen=True)
class Failure:
    message: str
    remedy: str


Event = Progress | Note | Result | Failure
EventSink = Callable[[Event], None]

_KINDS: dict[str, type[Event]] = {"progress": Progress, "note": Note, "result": Result, "error": Failure}


def ignore(event: Event) -> None:
    """The `EventSink` of a caller who does not listen."""


def progress_of(stage: str, done: int, total: int, seconds_each: float) -> Progress:
    return Progress(stage, done / max(total, 1), seconds_left=(total - done) * seconds_each)


def append_event(path: Path, event: Event) -> None:
    kind = next(name for name, kind in _KINDS.items() if isinstance(event, kind))
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **asdict(event)}) + "\n")


class EventReader:
    """Each `read` returns the events completed since the last, and never waits."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def read(self) -> list[Event]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        events = []
        for line in lines:
            with suppress(ValueError):  # A disk that was full for a moment leaves half a line.
                fields = json.loads(line)
                events.append(_KINDS[fields.pop("kind")](**fields))
        return events
