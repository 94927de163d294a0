"""SPZ, version 3: Niantic's format, about a tenth the size of a PLY.

SPZ is Y-up, so (x, y, z) is stored as (x, z, -y). Blender's importer undoes exactly that.
"""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.ply import MAX_VERTICES
from viewsmith.exchange.files.splat_ply import Splats
from viewsmith.images.limits import check_limit
from viewsmith.kernels.formulas import harmonics

GZIP_NAME = "viewsmith-splats"
_FILE_FROM_WORLD = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_HEADER = struct.Struct("<4sIIBBBB")  # Magic, version, splats, degree, fraction bits, flags and a spare byte
_MAGIC, _VERSION = b"NGSP", 3
_HAS_EXTENSIONS = 2  # A flag. An extension can name other axes.
_DEFLATE_MOST_RATIO = 1032
_BASE_COLOUR_SCALE = 0.15
_USUAL_FRACTION_BITS = 12
_LOG_SCALES = -10, 255 / 16 - 10
_REMEDY = "Export a PLY, or a smaller part with --box."


def write_spz(path: Path, splats: Splats) -> None:
    bits = _fraction_bits(splats)
    _check_scales(splats)
    functions = splats.harmonics.shape[1]
    positions = np.rint(splats.positions @ _FILE_FROM_WORLD.T * 2.0**bits).astype("<i4")
    parts = [
        positions.view(np.uint8).reshape(-1, 4)[:, :3],
        _bytes(splats.opacities * 255),
        _bytes((splats.harmonics[:, 0] * _BASE_COLOUR_SCALE + 0.5) * 255),
        _bytes((splats.log_scales - _LOG_SCALES[0]) * 16),
        _packed_rotations(splats.unit_quaternions),
        _higher_harmonics(splats.harmonics),
    ]
    header = _HEADER.pack(_MAGIC, _VERSION, len(splats), math.isqrt(functions) - 1, bits, 0, 0)
    with replacing(path) as partial, partial.open("wb") as file, igzip.IGzipFile(GZIP_NAME, "wb", 2, file, 0) as packed:
        packed.writelines([header, *(part.tobytes() for part in parts)])


def read_spz(path: Path) -> Splats:
    fraction_bits, (positions, opacities, colours, scales, rotations, higher) = _read_parts(path)
    fixed = np.pad(positions.reshape(-1, 3), [(0, 0), (1, 0)]).view("<i4") >> 8  # The shift extends the sign.
    opacity = (opacities[:, 0] / np.float32(255)).clip(1e-6, 1 - 1e-6)
    base = (colours / np.float32(255) - 0.5) / _BASE_COLOUR_SCALE
    functions = 1 + higher.shape[1] // 3
    in_file = np.hstack([base, higher / np.float32(128) - 1]).reshape(-1, functions, 3)
    return Splats(
        fixed.reshape(-1, 3) / 2.0**fraction_bits @ _FILE_FROM_WORLD,
        np.add(scales / np.float32(16), _LOG_SCALES[0]),
        _unpacked_rotations(rotations.view("<u4")[:, 0]),
        np.log(opacity / (1 - opacity)),
        np.matmul(_harmonic_rotation()[:functions, :functions].T, in_file),
    )


def _read_parts(path: Path) -> tuple[int, list[NDArray[np.uint8]]]:
    """The fraction bits, and each of the file's arrays as [splats, bytes]."""
    unsupported = ViewsmithError(
        f"{path} is not a plain SPZ file of version {_VERSION}, with harmonics of degree 3 or less.",
        "Export it again as that, or as a PLY.",
    )
    with path.open("rb") as file:
        if file.peek(len(_MAGIC)).startswith(_MAGIC):  # From version 4 on, the header is not compressed.
            raise unsupported
        try:
            stream = gzip.GzipFile(fileobj=file)
            magic, version, count, degree, fraction_bits, flags, _ = _HEADER.unpack(stream.read(_HEADER.size))
            if (magic, version) != (_MAGIC, _VERSION) or degree > 3 or flags & _HAS_EXTENSIONS:
                raise unsupported
            check_limit(path, count, MAX_VERTICES, "splats")
            widths = 9, 1, 3, 3, 4, 3 * (degree + 1) ** 2 - 3
            if count * sum(widths) > _DEFLATE_MOST_RATIO * path.stat().st_size:
                raise EOFError("it cannot hold as many splats as it claims")
            parts = [np.frombuffer(stream.read(count * width), np.uint8).reshape(count, width) for width in widths]
            stream.read(1)  # The checksum is tested on reaching the end.
        except (gzip.BadGzipFile, zlib.error, struct.error, EOFError, ValueError) as error:
            raise ViewsmithError(f"{path} is cut short or damaged ({error}).", "Copy or export it again.") from error
    return fraction_bits, parts


def _bytes(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _fraction_bits(splats: Splats) -> int:
    """Positions have 24 bits in all. The usual split is kept if it has both the range and the precision."""
    farthest = float(np.abs(splats.positions).max(initial=1e-3))
    most = min(math.floor(math.log2((2**23 - 1) / farthest)), 24)
    needed = max(0, math.ceil(-math.log2(min(2 * splats.tolerance, 1))))
    if needed > most:
        raise ViewsmithError(
            f"SPZ cannot hold these splats: they reach {farthest:.6g} units from the origin, "
            f"too far for its 24-bit positions to keep detail of {10 * splats.tolerance:.2g} units.",
            _REMEDY,
        )
    return min(most, max(needed + 2, _USUAL_FRACTION_BITS))


def _check_scales(splats: Splats) -> None:
    smallest, largest = np.exp(_LOG_SCALES)
    if splats.log_scales.max(initial=0) > _LOG_SCALES[1] or splats.tolerance < smallest / 2:
        raise ViewsmithError(
            f"SPZ cannot hold these splats: its sizes run only from {smallest:.2g} to {largest:.0f} units.", _REMEDY
        )


def _packed_rotations(quaternions: NDArray[np.float32]) -> NDArray[np.uint32]:
    """Which of xyzw is largest, then the other three as a sign and nine bits each."""
    w, x, y, z = quaternions.T
    turned = np.column_stack([x - w, y + z, z - y, w + x]) * math.sqrt(0.5)  # By -90° about x
    largest = np.abs(turned).argmax(axis=1)
    is_largest = np.arange(4) == largest[:, None]
    others = turned[~is_largest].reshape(-1, 3) * np.sign(turned[is_largest])[:, None]
    codes = (others < 0) << 9 | np.rint(np.abs(others) * 511 * math.sqrt(2)).clip(max=511).astype(np.int64)
    return (largest << 30 | codes[:, 0] << 20 | codes[:, 1] << 10 | codes[:, 2]).astype("<u4")


def _unpacked_rotations(words: NDArray[np.uint32]) -> NDArray[np.float32]:
    codes = words[:, None] >> np.array([20, 10, 0], np.uint32)
    others = np.where(codes & 512, -1, 1) * (codes & 511) / (511 * math.sqrt(2))
    is_largest = np.arange(4) == words[:, None] >> 30
    turned = np.empty((len(words), 4), np.float32)
    turned[~is_largest], turned[is_largest] = others.ravel(), np.sqrt((1 - np.square(others).sum(axis=1)).clip(min=0))
    x, y, z, w = turned.T
    return np.column_stack([w - x, x + w, y - z, y + z]) * np.float32(math.sqrt(0.5))  # By 90° about x


def _higher_harmonics(coefficients: NDArray[np.float32]) -> NDArray[np.uint8]:
    """A piece at a time, which stays in the cache, and as one product of matrices in place of one for each splat."""
    count, functions, _ = coefficients.shape
    turn = np.kron(128 * _harmonic_rotation()[1:functions, 1:functions].T, np.eye(3, dtype=np.float32))
    pieces = np.array_split(coefficients[:, 1:].reshape(count, len(turn)), 1 + count // 4096)
    return np.concatenate([_bytes(piece @ turn + 128) for piece in pieces])


def _harmonic_rotation() -> NDArray[np.float32]:
    """[16, 16]: takes coefficients in the world's axes to those that give the same colours in the file's."""
    directions = np.random.default_rng(0).normal(size=(3, 64))
    directions /= np.linalg.norm(directions, axis=0)
    in_world, in_file = (np.stack(harmonics.basis(*axes), 1) for axes in (directions, _FILE_FROM_WORLD @ directions))
    return np.linalg.lstsq(in_file, in_world, rcond=None)[0].astype(np.float32)
