"""Rebuilds a module of formulas for one device."""

from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

from viewsmith.kernels import formulas as all_formulas

_FORMULAS = f"{all_formulas.__name__}."


def binder(replacements: dict[str, Any], jit: Callable[[Any], Any], constant: Callable[[Any], Any]) -> Any:
    """Return `bind(module)`, which copies a formula module with the functions it defines compiled by `jit`.

    `replacements` gives the device's own value for global names such as `ops`. Numbers pass through `constant`.
    Formulas reach one another's modules by name: `from viewsmith.kernels.formulas import harmonics`.
    """

    @cache
    def bind(formulas: ModuleType) -> ModuleType:
        bound = ModuleType(formulas.__name__)
        names = vars(bound)
        names.update(replacements)
        for name, value in vars(formulas).items():
            if name in replacements or name == "__annotate__":  # Python 3.14 and later make that function.
                continue
            if isinstance(value, ModuleType) and value.__name__.startswith(_FORMULAS):
                names[name] = bind(value)
            elif isinstance(value, FunctionType) and value.__module__ == formulas.__name__:
                names[name] = jit(FunctionType(value.__code__, names, name, value.__defaults__))
            else:
                names[name] = constant(value) if isinstance(value, int | float) else value
        return bound

    return bind
