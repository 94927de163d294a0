"""Which views of a folder are whole, and of what scene. This is what resuming and shards rest on.

A view's receipt goes before its files are touched and comes back once they are all written, so a crash at any moment
leaves either a whole view or none.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.events import Progress, Report, progress_of
from viewsmith.exchange.files.versions import read_versioned, write_versioned
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.transforms import Frame

from ..worker.project import CAPTURE_FOLDER

VERSION = 1


@dataclass(frozen=True)
class Order:
    """One view to be made."""

    frame: Frame
    key: str  # Changes whenever its files would.

    @property
    def files(self) -> list[str]:
        return [name for name in (self.frame.image, self.frame.depth, self.frame.normal, self.frame.mask) if name]


class Receipts:
    """Views go by names such as "train_0001"."""

    def __init__(self, folder: Path, kind: str) -> None:
        claim_folder(folder, kind)
        names = {entry.name for entry in folder.iterdir()}
        if CAPTURE_FOLDER not in names and any(name.startswith(("transforms", "images")) for name in names):
            raise ViewsmithError(f"{folder} holds a {kind} that is not a capture.", "Choose a new or empty folder.")
        self._folder, self._home = folder, folder / CAPTURE_FOLDER / "views"
        self._home.mkdir(parents=True, exist_ok=True)

    def missing(self, orders: Mapping[str, Order]) -> list[str]:
        return [name for name, order in orders.items() if not self._is_whole(name, order)]

    def fulfil(self, orders: Mapping[str, Order], make: Callable[[Frame], None], stage: str, report: Report) -> int:
        """Make the views that are missing. Returns how many that was."""
        missing = self.missing(orders)
        done, seconds = len(orders) - len(missing), list[float]()
        if missing:
            report(Progress(stage, done / len(orders)))
        for name in missing:
            seconds.append(self._make(name, orders[name], make))
            # The first view also pays for loading the scene.
            report(progress_of(stage, done + len(seconds), len(orders), statistics.fmean(seconds[1:] or seconds)))
        return len(missing)

    def names(self) -> list[str]:
        return sorted(receipt.stem for receipt in self._home.glob("*.json"))

    def seconds_each(self, orders: Mapping[str, Order]) -> float:
        """What the whole ones among these views took, whenever they were made."""
        return statistics.median([receipt["seconds"] for name in orders if (receipt := self._read(name))] or [0.0])

    def discard_others(self, orders: Mapping[str, Order]) -> None:
        """Delete the views of earlier captures that are no longer wanted, and nothing that we did not write."""
        for name in self.names():
            if name not in orders:
                self._discard(name)

    def _make(self, name: str, order: Order, make: Callable[[Frame], None]) -> float:
        self._discard(name)
        for file in order.files:
            (self._folder / file).parent.mkdir(exist_ok=True)
        started = time.perf_counter()
        make(order.frame)
        seconds = time.perf_counter() - started
        receipt = {"key": order.key, "sizes": self._sizes(order), "seconds": seconds}
        write_versioned(self._home / f"{name}.json", VERSION, receipt)
        return seconds

    def _discard(self, name: str) -> None:
        files = self._read(name).get("sizes", {})
        (self._home / f"{name}.json").unlink(missing_ok=True)
        for path in (self._folder / file for file in files):
            if path.parent.resolve().is_relative_to(self._folder.resolve()):  # A receipt may come from a stranger.
                path.unlink(missing_ok=True)

    def _is_whole(self, name: str, order: Order) -> bool:
        receipt = self._read(name)
        with suppress(FileNotFoundError):
            return receipt.get("key") == order.key and receipt["sizes"] == self._sizes(order)
        return False

    def _sizes(self, order: Order) -> dict[str, int]:
        return {file: (self._folder / file).stat().st_size for file in order.files}

    def _read(self, name: str) -> dict[str, Any]:
        """Empty unless there is a receipt that this version can rely on."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError, ViewsmithError):
            receipt = read_versioned(self._home / f"{name}.json", VERSION)
            return {"key": receipt["key"], "sizes": dict(receipt["sizes"]), "seconds": float(receipt["seconds"])}
        return {}
