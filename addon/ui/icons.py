"""The panel's pictures. A layout can show only square icons, so each is drawn whole into one."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import bpy.utils.previews
import numpy as np
from numpy.typing import NDArray

from viewsmith.exchange.pictures import Picture

SIDE = 384
CHOSEN, OTHER = (255, 160, 40), (125, 145, 175)
_PAPER, _GRID, _CURSOR, _BACKDROP = (36, 36, 38), (62, 62, 66), (225, 225, 225), 70
_MARGIN = 12

Curve = tuple[Sequence[float], Sequence[float], tuple[int, int, int]]  # x, y, colour

_collections: list[Any] = []
_drawn_for: dict[str, Hashable] = {}


def icon(name: str, key: Hashable, paint: Callable[[], Picture]) -> int:
    """The icon's id. It is painted again only when `key` changes."""
    if not _collections:
        _collections.append(bpy.utils.previews.new())
    preview = _collections[0].get(name) or _collections[0].new(name)
    if _drawn_for.get(name) != key:
        _drawn_for[name], picture = key, paint()
        preview.image_size = picture.shape[1::-1]
        preview.image_pixels.foreach_set(np.insert(picture[::-1], 3, 255, axis=2).view(np.int32).ravel())
    return int(preview.icon_id)


def release() -> None:
    _drawn_for.clear()
    while _collections:
        bpy.utils.previews.remove(_collections.pop())


def training_picture(truth: Picture, field: Picture, seconds: Sequence[float], psnr: Sequence[float]) -> Picture:
    """The truth and the field side by side, above the PSNR so far."""
    views = np.hstack([_fitted(truth, SIDE // 2), _fitted(field, SIDE // 2)])
    return np.vstack([views, chart([(seconds, psnr, CHOSEN)], scale_for(psnr, 3), SIDE // 2)])


def scale_for(values: Sequence[float], least_span: float) -> tuple[float, float]:
    """Wide enough that a small wobble does not look like a cliff."""
    middle, span = (min(values) + max(values)) / 2, max(max(values) - min(values), least_span)
    return middle - span / 2, middle + span / 2


def chart(curves: Sequence[Curve], scale: tuple[float, float], height: int, cursor: float | None = None) -> Picture:
    picture = np.full((height, SIDE, 3), _PAPER, np.uint8)
    picture[np.linspace(_MARGIN, height - _MARGIN, 5).astype(int)] = _GRID
    xs, ys = np.concatenate([curve[0] for curve in curves]), np.array(scale)
    if cursor is not None:
        picture[:, round(float(_spread([cursor], xs, _MARGIN, SIDE - _MARGIN)[0]))] = _CURSOR
    rows, columns = np.arange(height)[:, None], np.arange(SIDE)
    for x, y, colour in curves:
        across, down = _spread(x, xs, _MARGIN, SIDE - _MARGIN), _spread(y, ys, height - _MARGIN, _MARGIN)
        left, right = np.interp(columns - 1, across, down), np.interp(columns + 1, across, down)
        outside = np.maximum(np.minimum(left, right) - rows, rows - np.maximum(left, right))
        ink = np.clip(2 - outside, 0, 1) * ((columns >= across[0] - 2) & (columns <= across[-1] + 2))
        picture = (picture + (np.array(colour) - picture) * ink[..., None]).astype(np.uint8)
    return picture


def _spread(values: Sequence[float], among: NDArray[np.float64], first: float, last: float) -> NDArray[np.float64]:
    return np.interp(values, (among.min() - 1e-6, among.max() + 1e-6), (first, last))


def _fitted(view: Picture, side: int) -> Picture:
    """Straight RGBA, scaled into the middle of a grey square."""
    alpha = view[..., 3:] / 255
    flat = (view[..., :3] * alpha + _BACKDROP * (1 - alpha)).astype(np.uint8)
    step = max(view.shape[:2]) / side
    flat = flat[np.ix_(*(np.arange(0, length - 1e-6, step).astype(int)[:side] for length in view.shape[:2]))]
    spare = [((side - length) // 2, (side - length + 1) // 2) for length in flat.shape[:2]]
    return np.pad(flat, [*spare, (0, 0)], constant_values=_PAPER[0])
