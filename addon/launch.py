"""A script for a background Blender: `launch.py -- BACKEND_FOLDER ARGUMENTS...`.

It finds both packages by their folders, so it works whether the add-on is an enabled extension, came from pip, or is
unknown to this Blender.
"""

import importlib
import importlib.util
import sys
from pathlib import Path


def _load_package(name: str, folder: Path) -> str:
    """Import the package in `folder` as `name`, unless Blender already has. Returns the name that it goes by."""
    entry = (folder / "__init__.py").resolve()
    for module in list(sys.modules.values()):
        spec = getattr(module, "__spec__", None)
        if spec and spec.origin and spec.name.endswith("viewsmith") and Path(spec.origin).resolve() == entry:
            return str(spec.name)
    # An installed extension may have brought another version under the same name.
    for stale in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
        del sys.modules[stale]
    spec = importlib.util.spec_from_file_location(name, entry)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return name


if __name__ == "__main__":
    backend_folder, *arguments = sys.argv[sys.argv.index("--") + 1 :]
    _load_package("viewsmith", Path(backend_folder))
    addon = _load_package("viewsmith_addon", Path(__file__).parent)
    importlib.import_module(f"{addon}.commands.main").run_and_exit(arguments)
