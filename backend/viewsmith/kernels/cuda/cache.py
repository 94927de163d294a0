"""The folder for all that is kept on disk of this version of the kernels.

Triton's own key misses constants that are read as `module.NAME`, so after an update it could run old kernels on a new
layout.
"""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from viewsmith import kernels
from viewsmith.kernels.sources import digest

_NAME = re.compile("viewsmith-[0-9a-f]{12}")
_KEPT_SECONDS = 14 * 24 * 3600  # Unused. Until then, another installation may be running from it.


def cache_folder() -> Path:
    """It lies in Triton's usual folder, where those of versions that are no longer used are deleted."""
    usual = Path(os.environ.get("TRITON_HOME") or Path.home(), ".triton", "cache")
    parent = Path(os.environ.get("TRITON_CACHE_DIR") or usual)
    if _NAME.fullmatch(parent.name):  # We set it, in this process or its parent.
        parent = parent.parent
    folder = parent / f"viewsmith-{digest(Path(kernels.__file__).parent.rglob('*.py'))}"
    with suppress(OSError):  # If it cannot be written to, Triton will say so.
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for other in parent.iterdir():
            if _NAME.fullmatch(other.name) and other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    return folder
