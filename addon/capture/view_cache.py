"""Which views of a folder are whole, and of what scene. This is what resuming and shards rest on.

A view's entry holds its key and its files' sizes. It is deleted before those files are touched and written once they
are all there, so a crash at any moment leaves either a whole view or none.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.transforms import Frame
from viewsmith.exchange.files.versions import read_versioned, write_versioned
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.process.events import EventSink, Progress, progress_of

from ..worker.project import CAPTURE_FOLDER

VERSION = 1


@dataclass(frozen=True)
class PlannedView:
    """One view to be made."""

    frame: Frame
    key: str  # Changes whenever its files would.

    @property
    def files(self) -> list[str]:
        return [name for name in (self.frame.image, self.frame.depth, self.frame.normal, self.frame.mask) if name]


class ViewCache:
    """Views go by names such as "train_0001"."""

    def __init__(self, folder: Path, kind: str) -> None:
        claim_folder(folder, kind)
        names = {entry.name for entry in folder.iterdir()}
        if CAPTURE_FOLDER not in names and any(name.startswith(("transforms", "images")) for name in names):
            raise ViewsmithError(f"{folder} holds a {kind} that is not a capture.", "Choose a new or empty folder.")
        self._folder, self._home = folder, folder / CAPTURE_FOLDER / "views"
        self._home.mkdir(parents=True, exist_ok=True)

    def missing(self, views: Mapping[str, PlannedView]) -> list[str]:
        return [name for name, view in views.items() if not self._is_whole(name, view)]

    def make_missing(
        self, views: Mapping[str, PlannedView], make: Callable[[Frame], None], stage: str, report: EventSink
    ) -> int:
        """Make the views that are missing. Returns how many that was."""
        missing = self.missing(views)
        done, seconds = len(views) - len(missing), list[float]()
        if missing:
            report(Progress(stage, done / len(views)))
        for name in missing:
            seconds.append(self._make(name, views[name], make))
            # The first view also pays for loading the scene.
            report(progress_of(stage, done + len(seconds), len(views), statistics.fmean(seconds[1:] or seconds)))
        return len(missing)

    def names(self) -> list[str]:
        return sorted(entry.stem for entry in self._home.glob("*.json"))

    def seconds_each(self, views: Mapping[str, PlannedView]) -> float:
        """What the whole ones among these views took, whenever they were made."""
        return statistics.median([entry["seconds"] for name in views if (entry := self._read(name))] or [0.0])

    def discard_others(self, views: Mapping[str, PlannedView]) -> None:
        """Delete the views of earlier captures that are no longer wanted, and nothing that we did not write."""
        for name in self.names():
            if name not in views:
                self._discard(name)

    def _make(self, name: str, view: PlannedView, make: Callable[[Frame], None]) -> float:
        self._discard(name)
        for file in view.files:
            (self._folder / file).parent.mkdir(exist_ok=True)
        started = time.perf_counter()
        make(view.frame)
        seconds = time.perf_counter() - started
        entry = {"key": view.key, "sizes": self._sizes(view), "seconds": seconds}
        write_versioned(self._home / f"{name}.json", VERSION, entry)
        return seconds

    def _discard(self, name: str) -> None:
        files = self._read(name).get("sizes", {})
        (self._home / f"{name}.json").unlink(missing_ok=True)
        for path in (self._folder / file for file in files):
            if path.parent.resolve().is_relative_to(self._folder.resolve()):  # An entry may come from a stranger.
                path.unlink(missing_ok=True)

    def _is_whole(self, name: str, view: PlannedView) -> bool:
        entry = self._read(name)
        with suppress(FileNotFoundError):
            return entry.get("key") == view.key and entry["sizes"] == self._sizes(view)
        return False

    def _sizes(self, view: PlannedView) -> dict[str, int]:
        return {file: (self._folder / file).stat().st_size for file in view.files}

    def _read(self, name: str) -> dict[str, Any]:
        """Empty unless there is an entry that this version can rely on."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError, ViewsmithError):
            entry = read_versioned(self._home / f"{name}.json", VERSION)
            return {"key": entry["key"], "sizes": dict(entry["sizes"]), "seconds": float(entry["seconds"])}
        return {}
