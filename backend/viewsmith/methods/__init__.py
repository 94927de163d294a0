"""The ways to model a scene, behind the contract in `contract`. Each is imported only when it is asked for."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.settings import METHODS

if TYPE_CHECKING:
    from viewsmith.exchange.files.splat_ply import Splats
    from viewsmith.methods.contract import Method


def load_method(name: str) -> "Method":
    if name not in METHODS:
        raise ViewsmithError(f"There is no method called {name!r}.", f"Use one of: {', '.join(METHODS)}.")
    return cast("Method", import_module(f"{__name__}.{name}.method"))


def export(run: Path) -> "Splats":
    """A method with `export_suffixes` has a module `checkpoint`, which does this without torch."""
    from viewsmith.exchange.files.run_record import read_record

    record, exporters = read_record(run), [name for name, spec in METHODS.items() if spec.export_suffixes]
    if record.method not in exporters:
        raise ViewsmithError(f"{run} holds no splats.", f"Train with --method {' or '.join(exporters)}.")
    return import_module(f"{__name__}.{record.method}.checkpoint").export(run, record)
