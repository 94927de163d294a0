"""One job at a time in a folder. Only the backend locks, since Blender has no filelock."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from viewsmith.exchange.errors import ViewsmithError


def lock_folder(folder: Path, lock_name: str, activity: str) -> AbstractContextManager[object]:
    """Held until the end of its block, or of the process. `activity` completes "Another job is ... FOLDER"."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / lock_name).acquire(blocking=False)
    except Timeout:
        raise ViewsmithError(f"Another job is {activity} {folder}.", "Wait for it, or choose another folder.") from None
