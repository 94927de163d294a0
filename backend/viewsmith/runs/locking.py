"""One job at a time in a folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from viewsmith.exchange.errors import ViewsmithError


def holding_lock(file: Path, activity: str) -> AbstractContextManager[object]:
    """`activity` completes "Another job is ... FOLDER". The system frees the lock if the process dies."""
    try:
        return FileLock(file).acquire(blocking=False)
    except Timeout:
        message = f"Another job is {activity} {file.parent}."
        raise ViewsmithError(message, "Wait for it, or choose another folder.") from None
