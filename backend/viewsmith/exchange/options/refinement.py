"""What `refine` is asked for, what it says to its background Blender, and what it records of its rounds."""

import argparse
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from viewsmith.exchange.errors import ViewsmithError, require_positive
from viewsmith.exchange.files.versions import read_versioned, write_versioned
from viewsmith.exchange.options.capture import MAX_VIEWS
from viewsmith.exchange.options.capture_arguments import add_file_arguments, add_view_arguments
from viewsmith.exchange.options.settings import DEFAULT_SECONDS, METHODS

METHOD = next(name for name, spec in METHODS.items() if spec.can_add_views)
MOST_CHOSEN_VIEWS = MAX_VIEWS // 40
STOPPED = "Stopped. The views and the field so far are kept, and refining again goes on from them."

# In the run's folder:
HISTORY_FILE = "rounds.json"
COVERAGE_FILE = "poorly_covered.ply"
# In the request folder, through which the backend and Blender pass cameras as transforms JSON:
CANDIDATES_FILE = "candidates.json"
FIRST_FILE = "first.json"
REQUEST_FILE = "order.json"

_VERSION = 1


@dataclass(frozen=True)
class RefineSettings:
    target: float = 35.0  # PSNR in decibels
    max_views: int = 50  # For training, with those that the project already has
    seconds: float = DEFAULT_SECONDS  # Of training, over all rounds
    steps: int | None = None  # In place of `seconds`

    def __post_init__(self) -> None:
        require_positive(target=self.target, seconds=self.seconds, steps=self.steps)
        if not 1 <= self.max_views <= MOST_CHOSEN_VIEWS:
            raise ViewsmithError(
                f"Cannot choose {self.max_views} views.", f"Ask for 1 to {MOST_CHOSEN_VIEWS}. For more, use capture."
            )

    @property
    def first_views(self) -> int:
        """How many are placed evenly, before there is a field to choose by."""
        return min(max(round(0.3 * self.max_views), 4), 16, self.max_views)

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "RefineSettings":
        return cls(**{field.name: getattr(arguments, field.name) for field in fields(cls)})

    def arguments(self) -> list[str]:
        training = f"--steps={self.steps}" if self.steps else f"--seconds={self.seconds}"
        return [f"--target={self.target}", f"--max-views={self.max_views}", training]


def add_refine_arguments(parser: argparse.ArgumentParser) -> None:
    """The backend and its Blender read the same command line."""
    usual, add = RefineSettings(), parser.add_argument
    add_file_arguments(parser)
    add("--project", type=Path, required=True, metavar="DIR", help="a new folder, or a project to go on with")
    add("--target", type=float, default=usual.target, metavar="DB", help="the PSNR to stop at (%(default)g)")
    add("--max-views", type=int, default=usual.max_views, metavar="N", help="training views in all (%(default)s)")
    add_either = parser.add_mutually_exclusive_group().add_argument
    add_either("--seconds", type=float, default=usual.seconds, metavar="S", help="of training in all (%(default)g)")
    add_either("--steps", type=int, metavar="N", help="of training in all, in place of --seconds")
    add_view_arguments(parser)
    add("--device", default="auto", metavar="D", help="where to train: auto, cpu, cuda or cuda:N")
    add("--preview", type=Path, metavar="DIR", help="keep a small held-out view up to date in this folder")
    add("--blender-command", type=json.loads, help=argparse.SUPPRESS)  # The panel's own Blender


@dataclass(frozen=True)
class Round:
    views: int  # That it trained on
    added: int
    psnr: float | None  # Of the added views' pooled error, before they were learnt. None without a field.

    @property
    def description(self) -> str:
        score = "" if self.psnr is None else f", {self.psnr:.1f} dB on the {self.added} new"
        return f"{self.views} views{score}"


@dataclass(frozen=True)
class History:
    rounds: tuple[Round, ...] = ()
    stopped_at: str | None = None  # "target" or "budget"; None until a job has come to its end
    target: float = RefineSettings.target
    held_out_psnr: float | None = None

    @property
    def verdict(self) -> str:
        if self.held_out_psnr is None or not self.rounds:
            return ""
        reason = "the target" if self.stopped_at == "target" else "the budget"
        side = "short of" if self.held_out_psnr < self.target else "at or above"
        return (
            f"Stopped at {reason}, with {self.rounds[-1].views} views. "
            f"Held-out views score {self.held_out_psnr:.1f} dB, {side} the {self.target:g} dB asked for."
        )

    def save(self, path: Path) -> None:
        write_versioned(path, _VERSION, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "History":
        try:
            stored = read_versioned(path, _VERSION)
            rounds = (Round(int(each["views"]), int(each["added"]), _score(each["psnr"])) for each in stored["rounds"])
            return cls(tuple(rounds), stored["stopped_at"], float(stored["target"]), _score(stored["held_out_psnr"]))
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise ViewsmithError(f"{path} is damaged.", "Delete it: it only lists the rounds so far.") from error


def _score(stored: float | None) -> float | None:
    return None if stored is None else float(stored)
