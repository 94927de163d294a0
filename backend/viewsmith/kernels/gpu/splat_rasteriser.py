"""The GPU's `kernels.splats.Rasteriser`. A frame waits for the device once, and a training step not at all."""

from functools import partial
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from viewsmith.kernels.formulas.splat_layout import BLOCK, PROJECTED, SUMS_STRIDE
from viewsmith.kernels.gpu import splat_blend, splat_parameters
from viewsmith.kernels.gpu.splat_dials import new_dials, set_dials
from viewsmith.kernels.relay import Dials, Feedback, Replay
from viewsmith.kernels.splats import Loss, Rates, Sight, Target

_TILE, _GROUP = splat_parameters.TILE.value, splat_parameters.GROUP.value
_SPARE_SPLATS, _SPARE_PAIRS = 1.25, 1.5
_FULL = 0.9  # Of the room for pairs. More is made before it runs out, which would slow a step down.
_MOST_PAIRS = 1 << 30  # Places in a tile's queue are 32-bit numbers.


class _Room(NamedTuple):
    """How much a recorded step has room for."""

    splats: int
    tiles: int
    pairs: int


class _Ranking(NamedTuple):
    projected: Tensor
    by_depth: Tensor  # The splats, nearest first
    spans: Tensor  # In that order
    ends: Tensor  # The running count of their pairs


class GpuRasteriser:
    def __init__(self) -> None:
        self._room, self._most_pairs, self._pair_counts = _Room(0, 0, 0), 0, Feedback()
        self._dials: Dials | None = None
        self._step: Replay | None = None

    def render(self, parameters: Tensor, sight: Sight) -> tuple[Tensor, Tensor]:
        dials, tiles = self._set(parameters, sight), _tiles(sight)
        ranking = _rank(dials, len(parameters) * BLOCK)
        bins = _bin(dials, ranking, tiles, int(ranking.ends[-1]))
        height, width = sight.camera.height, sight.camera.width
        rgba, depth = parameters.new_empty(height, width, 4), parameters.new_empty(height, width)
        splat_blend.render[tiles,](dials.integers, dials.reals, bins, len(ranking.ends), rgba, depth, num_warps=1)
        return rgba, depth

    def learn(
        self, parameters: Tensor, state: Tensor, sight: Sight, target: Target, loss: Loss, rates: Rates
    ) -> Tensor:
        dials = self._set(parameters, sight, (state, target, loss, rates))
        splats, tiles, room = len(parameters) * BLOCK, _tiles(sight), self._room
        if not self._step or splats > room.splats or tiles > room.tiles or self._most_pairs > _FULL * room.pairs:
            self._step = None  # Its memory is free for the next one.
            self._most_pairs = max(self._most_pairs, int(_rank(dials, splats).ends[-1]))
            self._room = _Room(
                int(splats * _SPARE_SPLATS), max(tiles, room.tiles), int(self._most_pairs * _SPARE_PAIRS)
            )
            self._step = Replay(partial(_learn, dials, self._room))
        totals, pairs = self._step()
        for count, _ in self._pair_counts.exchange(pairs):
            self._most_pairs = max(self._most_pairs, int(count))
        return totals.sum(0)

    def take(self, blocks: Tensor, indices: Tensor) -> Tensor:
        taken = blocks[indices // BLOCK, :, indices % BLOCK]
        return taken.view(-1, BLOCK, blocks.shape[1]).transpose(1, 2).contiguous()

    def _set(self, parameters: Tensor, sight: Sight, lesson: tuple[Tensor, Target, Loss, Rates] | None = None) -> Dials:
        self._dials = self._dials or new_dials(parameters.device)
        set_dials(self._dials, parameters, sight, lesson)
        return self._dials


def _tiles(sight: Sight) -> int:
    return -(-sight.camera.width // _TILE) * -(-sight.camera.height // _TILE)


def _rank(dials: Dials, splats: int) -> _Ranking:
    groups, like = max(1, triton.cdiv(splats, _GROUP)), dials.reals
    room = groups * _GROUP
    projected, depths = like.new_empty(room, PROJECTED), like.new_empty(room)
    spans = like.new_empty(3, room, dtype=torch.int32)
    splat_parameters.project[groups,](dials.integers, dials.reals, projected, depths, spans)
    by_depth = depths.sort(stable=True).indices
    spans = spans.index_select(1, by_depth)
    return _Ranking(projected, by_depth, spans, spans[2].cumsum(0))


def _bin(dials: Dials, ranking: _Ranking, tiles: int, pairs: int) -> tuple[Tensor, ...]:
    """What the blending kernels take as `bins`, with room for at least `pairs`."""
    if pairs > _MOST_PAIRS:
        raise MemoryError
    projected, by_depth, spans, ends = ranking
    groups = pairs // _GROUP + 1
    pair_tiles, pair_splats = spans.new_empty(groups * _GROUP), spans.new_empty(groups * _GROUP)
    unlisted = spans.new_empty(2)
    splat_parameters.list_pairs[groups,](
        dials.integers, by_depth, spans, ends, len(ends), tiles, pair_tiles, pair_splats, unlisted
    )
    # The sort makes a pass for each byte of its keys. Being stable, it keeps each tile's splats in order of depth.
    keys, by_tile = pair_tiles.to(torch.int16 if tiles < 1 << 15 else torch.int32).sort(stable=True)
    starts = torch.searchsorted(keys, torch.arange(tiles + 1, dtype=keys.dtype, device=keys.device), out_int32=True)
    return projected, pair_splats, by_tile, starts, by_depth, spans, unlisted


def _learn(dials: Dials, room: _Room) -> tuple[Tensor, Tensor]:
    """Each tile's totals, and the number of pairs."""
    ranking = _rank(dials, room.splats)
    bins, splats = _bin(dials, ranking, room.tiles, room.pairs), len(ranking.ends)
    sums, totals = dials.reals.new_zeros(splats, SUMS_STRIDE), dials.reals.new_empty(room.tiles, 4)
    splat_blend.learn[room.tiles,](dials.integers, dials.reals, bins, splats, sums, totals, num_warps=1)
    splat_parameters.update[splats // _GROUP,](dials.integers, dials.reals, sums)
    return totals, ranking.ends[-1]
