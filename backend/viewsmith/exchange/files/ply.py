"""The vertices of PLY files, as NumPy structured arrays. It needs only NumPy, so that Blender can use it too."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.errors import ViewsmithError

MAX_VERTICES = 100_000_000
_ROWS_IN_CACHE = 2048
_MAX_HEADER_LINES = 10_000
_MAX_LINE_BYTES = 10_000

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPE_NAMES = {code: name for name, code in _TYPES.items()}
_TYPES |= {np.dtype(code).name: code for code in _TYPE_NAMES}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass(frozen=True, eq=False)
class Vertices:
    rows: NDArray[Any]  # [vertices], one named field for each property
    comments: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.rows.dtype.names or ()

    def columns(self, names: Sequence[str], dtype: type[np.generic]) -> NDArray[Any]:
        """[vertices, len(names)], contiguous."""
        table = np.empty((len(self.rows), len(names)), dtype)
        for piece in pieces_of(len(table)):
            for index, name in enumerate(names):
                table[piece, index] = self.rows[name][piece]
        return table


@dataclass
class _Element:
    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)

    def dtype(self, encoding: str) -> np.dtype[Any]:
        if not self.properties or any(words[0] == "list" for words in self.properties):
            raise ValueError(f"its {self.name} element is not a plain table")
        return np.dtype([(name, _BYTE_ORDERS[encoding] + _TYPES[kind]) for kind, name in self.properties])


def pieces_of(rows: int) -> list[slice]:
    """Going through a table column by column is much faster a piece at a time, since that stays in the cache."""
    return [slice(start, start + _ROWS_IN_CACHE) for start in range(0, rows, _ROWS_IN_CACHE)]


def read_vertices(path: Path) -> Vertices:
    """Read a text or binary file. Faces and other elements are passed over."""
    try:
        with path.open("rb") as file:
            encoding, elements, comments = _read_header(file)
            for element in elements:
                rows = _read_rows(file, element, encoding, path.stat().st_size - file.tell())
                if element.name == "vertex":
                    return Vertices(rows, comments)
        raise ValueError("it has no vertices")
    except (ValueError, LookupError, OverflowError) as error:
        cause = "its header is malformed" if isinstance(error, LookupError) else str(error).rstrip(".")
        raise ViewsmithError(f"{path} cannot be read as PLY: {cause}.", "Export or copy the file again.") from error


def write_vertices(path: Path, rows: NDArray[Any], comments: Sequence[str] = ()) -> None:
    """Write a structured array as binary little-endian PLY."""
    fields = [(name, rows.dtype[name].str[1:]) for name in rows.dtype.names or ()]
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    header += [f"element vertex {len(rows)}", *(f"property {_TYPE_NAMES[code]} {name}" for name, code in fields)]
    with replacing(path) as partial, partial.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.write(np.ascontiguousarray(rows, [(name, f"<{code}") for name, code in fields]).data)


def write_points(path: Path, positions: NDArray[np.floating], colours: NDArray[np.uint8]) -> None:
    """A point cloud, from [points, 3] arrays. It has zero normals, as the reference splat trainer demands some."""
    # Single precision loses the detail of a small scene far from the origin.
    far = len(positions) > 0 and np.abs(positions).max() > 100 * np.ptp(positions, axis=0).max()
    groups = {("x", "y", "z"): "f8" if far else "f4", ("nx", "ny", "nz"): "f4", ("red", "green", "blue"): "u1"}
    rows = np.zeros(len(positions), [(name, code) for names, code in groups.items() for name in names])
    rows["x"], rows["y"], rows["z"] = positions.T
    rows["red"], rows["green"], rows["blue"] = colours.T
    write_vertices(path, rows)


def _read_header(file: BinaryIO) -> tuple[str, list[_Element], tuple[str, ...]]:
    if file.readline(_MAX_LINE_BYTES).decode("utf-8-sig", "replace").strip() != "ply":
        raise ValueError('it does not start with "ply"')
    encoding = ""
    elements: list[_Element] = []
    comments = []
    for _ in range(_MAX_HEADER_LINES):
        match file.readline(_MAX_LINE_BYTES).decode(errors="replace").split():
            case ["format", encoding, _]:
                pass
            case ["comment", *words]:
                comments.append(" ".join(words))
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", *words] if words:
                elements[-1].properties.append(words)
            case ["end_header"]:
                return encoding, elements, tuple(comments)
            case [] | ["obj_info", *_]:
                pass
            case words:
                raise ValueError(f"its header has the unknown line {' '.join(words)[:40]!r}")
    raise ValueError("its header does not end")


def _read_rows(file: BinaryIO, element: _Element, encoding: str, bytes_left: int) -> NDArray[Any]:
    dtype = element.dtype(encoding)
    if not 0 <= element.count <= MAX_VERTICES:
        raise ValueError(f"it claims {element.count:,} rows, and the limit is {MAX_VERTICES:,}")
    if encoding == "ascii":
        with warnings.catch_warnings(action="ignore"):  # An empty table is no cause for a warning.
            rows = np.loadtxt(itertools.islice(filter(bytes.strip, file), element.count), dtype, ndmin=1)
    else:
        rows = np.fromfile(file, dtype, min(element.count, bytes_left // dtype.itemsize))
    if len(rows) < element.count:
        raise ValueError(f"it ends after {len(rows):,} of {element.count:,} rows")
    return rows
