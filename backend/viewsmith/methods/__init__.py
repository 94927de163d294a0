"""The ways to model a scene, behind the contract in `contract`."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.settings import METHODS

if TYPE_CHECKING:
    from viewsmith.methods.contract import Method


def load_method(name: str) -> "Method":
    if name not in METHODS:
        raise ViewsmithError(f"There is no method called {name!r}.", f"Use one of: {', '.join(METHODS)}.")
    return cast("Method", import_module(f"{__name__}.{name}"))
