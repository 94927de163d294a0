"""The version that a stored format carries."""

import json
from pathlib import Path
from typing import Any

from viewsmith.exchange.atomic import write_json
from viewsmith.exchange.errors import ViewsmithError


def require_version(path: Path, found: object, known: object) -> None:
    if found != known:
        raise ViewsmithError(
            f"{path} has format version {found}, and this Viewsmith reads version {known}.", "Update Viewsmith."
        )


def write_versioned(path: Path, version: int, fields: dict[str, Any]) -> None:
    write_json(path, {"version": version, **fields})


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """The fields that `write_versioned` was given. A damaged file raises `ValueError`."""
    fields = json.loads(path.read_bytes())
    if not isinstance(fields, dict) or "version" not in fields:
        raise ValueError("it has no version")
    require_version(path, fields.pop("version"), version)
    return fields
