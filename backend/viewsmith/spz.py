"""Writing SPZ, version 3: Niantic's format, about a tenth the size of a PLY.

SPZ is Y-up, so (x, y, z) is stored as (x, z, -y). Blender's importer undoes exactly that.
"""

import math
import struct
from pathlib import Path

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from viewsmith.exchange.atomic import replacing
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.splat_ply import Splats
from viewsmith.kernels.formulas import harmonics

GZIP_NAME = "viewsmith-splats"
_FILE_FROM_WORLD = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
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
        _bytes((splats.harmonics[:, 0] * 0.15 + 0.5) * 255),
        _bytes((splats.log_scales - _LOG_SCALES[0]) * 16),
        _packed_rotations(splats.unit_quaternions),
        _higher_harmonics(splats.harmonics),
    ]
    header = struct.pack("<4sIIBBBB", b"NGSP", 3, len(splats), math.isqrt(functions) - 1, bits, 0, 0)
    with replacing(path) as partial, partial.open("wb") as file, igzip.IGzipFile(GZIP_NAME, "wb", 2, file, 0) as packed:
        packed.writelines([header, *(part.tobytes() for part in parts)])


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
