"""Which photographs are worth matching in full. Matching every pair grows with the square of their number."""

import numpy as np
from numpy.typing import NDArray

PREVIEW_FEATURES = 256
_NEXT_IN_ORDER = 2
_MOST_ALIKE = 8
_DISTANCE_RATIO = 0.8


def choose_pairs(previews: list[NDArray[np.uint8]]) -> list[tuple[int, int]]:
    """Each photograph with those taken just after it, and with those that share most of its largest features.

    `previews` holds the SIFT descriptors [features, 128] of those features (preemptive matching, Wu 2013).
    """
    count = len(previews)
    units = [each.astype(np.float32) for each in previews]
    units = [each / np.linalg.norm(each, axis=1, keepdims=True).clip(min=1) for each in units]
    likeness = np.zeros((count, count), np.int32)
    for first in range(count):
        for second in range(first + 1, count):
            likeness[first, second] = likeness[second, first] = _distinct_matches(units[first], units[second])
    np.fill_diagonal(likeness, -1)
    pairs = set()
    for first, row in enumerate(likeness):
        following = range(first + 1, min(first + 1 + _NEXT_IN_ORDER, count))
        for second in [*following, *np.argsort(-row, kind="stable")[: min(_MOST_ALIKE, count - 1)].tolist()]:
            pairs.add((min(first, second), max(first, second)))
    return sorted(pairs)


def _distinct_matches(a: NDArray[np.float32], b: NDArray[np.float32]) -> int:
    """How many of `b`'s features are the clearly nearest one to some feature of `a` (Lowe's ratio test)."""
    if not len(a) or len(b) < 2:
        return 0
    cosines, rows = a @ b.T, np.arange(len(a))
    nearest = cosines.argmax(axis=1)
    best = cosines[rows, nearest]
    cosines[rows, nearest] = -1
    return len(set(nearest[1 - best < _DISTANCE_RATIO**2 * (1 - cosines.max(axis=1))].tolist()))
