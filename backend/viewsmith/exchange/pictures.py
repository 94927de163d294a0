"""8-bit pictures that show how a field differs from the truth."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]  # [height, width, 3 or 4], top row first

HOTTEST_ERROR = 64  # In 8-bit levels.
HEAT_COLOURS = ((10, 8, 24), (110, 24, 120), (225, 70, 50), (252, 175, 30), (255, 255, 210))
_STOPS = np.linspace(0, HOTTEST_ERROR, len(HEAT_COLOURS))
_HEAT = np.column_stack([np.interp(np.arange(256), _STOPS, channel) for channel in np.transpose(HEAT_COLOURS)])


def heat_map(truth: Picture, field: Picture) -> Picture:
    """Each pixel's largest error in any channel, from dark (none) to bright (`HOTTEST_ERROR` or more)."""
    return _HEAT.astype(np.uint8)[np.abs(truth.astype(np.int16) - field).max(axis=-1)]


def wipe(truth: Picture, field: Picture, position: float) -> Picture:
    """The truth left of `position` (0 to 1) and the field right of it, with a line between."""
    column, half_line = round(position * truth.shape[1]), max(1, truth.shape[1] // 600)
    picture = np.hstack([truth[:, :column], field[:, column:]])
    picture[:, max(column - half_line, 0) : column + half_line] = (255, 160, 40, 255)[: picture.shape[2]]
    return picture


def encode_png(picture: Picture, compression: int = 6) -> bytes:
    """Blender has no Pillow, and a PNG file is three chunks."""
    height, width, channels = np.atleast_3d(picture).shape
    rows = picture.reshape(height, -1)
    rows_less_those_above = np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1]))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, {1: 0, 3: 2, 4: 6}[channels], 0, 0, 0),
        b"IDAT" + zlib.compress(np.insert(rows_less_those_above, 0, 2, axis=1).tobytes(), compression),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
