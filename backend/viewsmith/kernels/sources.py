"""Digests of the kernels' source files. Compiled code is cached under them, since neither compiler sees all changes."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import viewsmith

_PACKAGE = Path(viewsmith.__file__).parent


def digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:12]


def with_imports(source: Path, package: str) -> set[Path]:
    """A file of `package`, and each of Viewsmith's that it imports, however indirectly."""
    found, pending = set(), [(source, package)]
    while pending:
        source, package = pending.pop()
        if source not in found:
            found.add(source)
            pending += [
                (file, ".".join(file.relative_to(_PACKAGE.parent).parts[:-1])) for file in _imported(source, package)
            ]
    return found


@cache
def _imported(source: Path, package: str) -> list[Path]:
    modules, maybe_modules = [], []
    for node in _outside_functions(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(resolve_name("." * node.level + (node.module or ""), package))
            maybe_modules += [f"{modules[-1]}.{alias.name}" for alias in node.names]
    files = {name: _file_of(name) for name in modules + maybe_modules if name.split(".")[0] == viewsmith.__name__}
    for name in modules:
        if name in files and files[name] is None:
            raise ModuleNotFoundError(f"{source} imports {name}, whose source is not in {_PACKAGE}")
    return [file for file in files.values() if file]


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    """A kernel can use only what its module imports as a whole."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from _outside_functions(child)


def _file_of(module: str) -> Path | None:
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)
