"""Photos that are too many for memory."""

import mmap
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from viewsmith.datasets.model import Photo

_UNMAP_SECONDS = 0.02  # A sparse pass over the photos maps tens of gigabytes a second.


def spill(photos: Iterator[Photo], folder: Path) -> list[Photo]:
    """The same photos, with their arrays mapped from a nameless file in `folder`."""
    with tempfile.TemporaryFile(dir=folder) as file:
        places = []
        for photo in photos:
            place = {}
            for name in ("rgba", "valid", "depth"):
                if (array := getattr(photo, name)) is not None:
                    place[name] = (array.shape, array.dtype, file.tell())
                    file.write(array.tobytes() + bytes(-array.nbytes % 64))
            places.append((photo.camera, place))
        file.flush()
        stored = mmap.mmap(file.fileno(), 0)
    if hasattr(mmap, "MADV_DONTNEED"):
        threading.Thread(target=_keep_unmapping, args=(weakref.ref(stored),), daemon=True).start()

    def mapped(shape: tuple[int, ...], dtype: np.dtype[Any], offset: int) -> Any:
        return np.ndarray(shape, dtype, stored, offset)

    return [Photo(camera, **{name: mapped(*where) for name, where in place.items()}) for camera, place in places]


def _keep_unmapping(mapping: "weakref.ref[mmap.mmap]") -> None:
    """Pages that were read count as the process's memory, for which schedulers kill it. They stay in the file cache."""
    while (stored := mapping()) is not None:
        stored.madvise(mmap.MADV_DONTNEED)
        del stored
        time.sleep(_UNMAP_SECONDS)
