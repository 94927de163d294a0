"""Output folders, which are ours to write in only if they were empty when we first came."""

from pathlib import Path

from viewsmith.exchange.errors import ViewsmithError

_DESKTOP_LITTER = {"thumbs.db", "desktop.ini", ".ds_store"}


def claim_folder(folder: Path, kind: str) -> None:
    """Make `folder` a home for one `kind` of output ("run", "dataset", ...), or refuse if it holds anything else."""
    marker = folder / f".viewsmith-{kind}"
    folder.mkdir(parents=True, exist_ok=True)
    # One listing decides, so that two shards claiming a folder at once do not refuse each other.
    names = {entry.name for entry in folder.iterdir() if entry.name.lower() not in _DESKTOP_LITTER}
    if names and marker.name not in names:
        raise ViewsmithError(
            f"{folder} holds files that are not a Viewsmith {kind}, such as {min(names)}.",
            "Choose a new or empty folder.",
        )
    marker.touch()
