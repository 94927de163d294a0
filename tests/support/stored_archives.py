"""The archives in `tests/stored`, which released versions made."""

import tarfile
from pathlib import Path


def unpack(name, folder):
    with tarfile.open(Path(__file__).parents[1] / f"stored/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
