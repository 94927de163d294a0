"""The GPU's `kernels.splats.Rasteriser`. A frame waits for the device once, and a training step not at all."""

from collections import deque
from functools import partial
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from viewsmith.kernels.cuda.graphs import GraphedStep, Uniforms
from viewsmith.kernels.cuda.splats import backward, blend
from viewsmith.kernels.cuda.splats import parameters as splat_parameters
from viewsmith.kernels.cuda.splats import tiles as splat_tiles
from viewsmith.kernels.cuda.splats.blend import Checkpoints
from viewsmith.kernels.cuda.splats.tiles import Bins, Ranking
from viewsmith.kernels.cuda.splats.uniforms import new_uniforms, set_uniforms
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.splats.layout import BLOCK, PROJECTED, SUMS_STRIDE, LossWeights, OptimiserParams
from viewsmith.kernels.splats import RasterSettings, Target
from viewsmith.kernels.transfer import AsyncReadback

_TILE, _GROUP, _SEGMENT = splat_tiles.TILE.value, splat_tiles.GROUP.value, blend.SEGMENT.value
_SPARE_SPLATS, _SPARE_PAIRS = 1.25, 1.4
_FULL = 0.93  # Of the room for pairs. More is made before it runs out, which would slow a step down.
_EMPTY, _STEPS_REMEMBERED = 0.5, 256  # Room that so many steps have left so empty is given up: it is sorted too.
_MOST_PAIRS = 1 << 30  # Places in a tile's queue are 32-bit numbers.
_MOST_VISITS = 1 << 31  # Of tiles to unlisted splats. A step that needs more could outlast Windows' watchdog.
_PAIRS_A_SLICE = 1 << 23  # A frame with more is blended slice by slice, which bounds its memory and each launch's time.
_BYTES_A_PAIR, _BYTES_A_TILE, _BYTES_A_SPLAT = 64, 2900, 200  # At a step's peak


class _Room(NamedTuple):
    """How much a recorded step has room for."""

    splats: int
    tiles: int
    pairs: int


class CudaRasteriser:
    def __init__(self, device: ComputeDevice, parameters: Tensor, state: Tensor) -> None:
        self._device, self.parameters, self.state = device, parameters, state
        self._room, self._pair_counts = _Room(0, 0, 0), AsyncReadback()
        self._recent_pairs: deque[int] = deque(maxlen=_STEPS_REMEMBERED)
        self._uniforms = new_uniforms(device.tensors)
        self._step: GraphedStep | None = None

    def render(self, raster: RasterSettings) -> tuple[Tensor, Tensor]:
        parameters, uniforms, tiles = self.parameters, self._uniforms, _tiles(raster)
        set_uniforms(uniforms, parameters, raster)
        height, width = raster.camera.height, raster.camera.width
        rgba, depth = parameters.new_empty(height, width, 4), parameters.new_empty(height, width)
        ranking = _rank(uniforms, len(parameters) * BLOCK)
        total = int(ranking.ends[-1])
        pairs = _in_groups(min(total, _PAIRS_A_SLICE))
        for first in range(0, max(total, 1), pairs):
            bins = _bin(uniforms, ranking, tiles, range(first, first + pairs), total)
            blend.render[tiles,](
                uniforms.integers, uniforms.reals, ranking, len(ranking.ends), bins, rgba, depth,
                int(first > 0), int(first + pairs >= total), num_warps=1,
            )  # fmt: skip
        return rgba, depth

    def train_step(self, raster: RasterSettings, target: Target, loss: LossWeights, rates: OptimiserParams) -> Tensor:
        parameters, uniforms = self.parameters, self._uniforms
        set_uniforms(uniforms, parameters, raster, (self.state, target, loss, rates))
        splats, tiles = len(parameters) * BLOCK, _tiles(raster)
        if not (self._step and self._suits(splats, tiles)):
            self._step = None
            self._device.release_unused_memory()  # A graph's memory serves nothing else until then.
            self._room = self._room_for(uniforms, splats, tiles)
            self._step = GraphedStep(partial(_train_step, uniforms, self._room))
        totals, pairs = self._step()
        self._recent_pairs.extend(int(count) for count, _ in self._pair_counts.exchange(pairs))
        return totals.sum(0)

    def select(self, indices: Tensor) -> None:
        self.parameters, self.state = _gathered(self.parameters, indices), _gathered(self.state, indices)

    def _suits(self, splats: int, tiles: int) -> bool:
        room, recent = self._room, self._recent_pairs
        if len(recent) == recent.maxlen and max(recent) + _GROUP < _EMPTY * room.pairs:
            # A photo that needs the room may come round more rarely than that, and must not lose it every time.
            self._recent_pairs = deque(recent, 2 * len(recent))
            return False
        return splats <= room.splats and tiles <= room.tiles and recent[-1] <= _FULL * room.pairs

    def _room_for(self, uniforms: Uniforms, splats: int, tiles: int) -> _Room:
        self._recent_pairs.append(int(_rank(uniforms, splats).ends[-1]))
        splats, tiles, pairs = int(splats * _SPARE_SPLATS), max(tiles, self._room.tiles), max(self._recent_pairs)
        spare_bytes = self._device.free_bytes() - splats * _BYTES_A_SPLAT - tiles * _BYTES_A_TILE
        affordable = min(spare_bytes // _BYTES_A_PAIR, _MOST_PAIRS)
        if pairs > _FULL * affordable:
            raise MemoryError
        return _Room(splats, tiles, _in_groups(min(int(pairs * _SPARE_PAIRS), affordable)))


def _gathered(blocks: Tensor, indices: Tensor) -> Tensor:
    taken = blocks[indices // BLOCK, :, indices % BLOCK]
    return taken.view(-1, BLOCK, blocks.shape[1]).transpose(1, 2).contiguous()


def _tiles(raster: RasterSettings) -> int:
    return -(-raster.camera.width // _TILE) * -(-raster.camera.height // _TILE)


def _in_groups(count: int) -> int:
    return max(1, triton.cdiv(count, _GROUP)) * _GROUP


def _rank(uniforms: Uniforms, splats: int) -> Ranking:
    room, like = _in_groups(splats), uniforms.reals
    projected, depths = like.new_empty(room, PROJECTED), like.new_empty(room)
    spans = like.new_empty(3, room, dtype=torch.int32)
    splat_parameters.project[room // _GROUP,](uniforms.integers, uniforms.reals, projected, depths, spans)
    by_depth = depths.sort(stable=True).indices
    spans = spans.index_select(1, by_depth)
    return Ranking(projected, by_depth, spans, spans[2].cumsum(0))


def _bin(uniforms: Uniforms, ranking: Ranking, tiles: int, pairs: range, limit: int) -> Bins:
    """These `pairs`, a whole number of groups, of the splats whose pairs end by `limit`."""
    pair_tiles, pair_splats, unlisted = (ranking.spans.new_empty(size) for size in (len(pairs), len(pairs), 2))
    splat_tiles.intersect_tiles[len(pairs) // _GROUP,](
        uniforms.integers, ranking, len(ranking.ends), tiles, pairs.start, limit, pair_tiles, pair_splats, unlisted
    )
    # The sort makes a pass for each byte of its keys. Being stable, it keeps each tile's splats in order of depth.
    keys, by_tile = pair_tiles.to(torch.int16 if tiles < 1 << 15 else torch.int32).sort(stable=True)
    starts = torch.searchsorted(keys, torch.arange(tiles + 1, dtype=keys.dtype, device=keys.device), out_int32=True)
    return Bins(pair_splats, by_tile, starts, unlisted)


def _new_checkpoints(like: Tensor, room: _Room) -> Checkpoints:
    slots, area = room.pairs // _SEGMENT + room.tiles, _TILE * _TILE
    return Checkpoints(
        segments=like.new_zeros(slots, 2, dtype=torch.int32),
        lights=like.new_empty(slots, area, 4),
        transmittances=like.new_empty(slots, area),
        d_accumulated=like.new_empty(room.tiles, area, 4),
        linearised_losses=like.new_empty(room.tiles, area),
        ends=like.new_empty(room.tiles, area, dtype=torch.int32),
    )


def _train_step(uniforms: Uniforms, room: _Room) -> tuple[Tensor, Tensor]:
    """Each tile's totals, and the number of pairs."""
    ranking, integers, reals = _rank(uniforms, room.splats), uniforms.integers, uniforms.reals
    bins, splats = _bin(uniforms, ranking, room.tiles, range(room.pairs), room.pairs), len(ranking.ends)
    checkpoints, totals = _new_checkpoints(reals, room), reals.new_empty(room.tiles, 4)
    most_unlisted = min(_MOST_VISITS // room.tiles, splats)
    blend.forward[room.tiles,](integers, reals, ranking, splats, bins, most_unlisted, checkpoints, totals, num_warps=1)
    sums = reals.new_zeros(splats, SUMS_STRIDE)
    backward.backward[len(checkpoints.segments),](integers, ranking, splats, bins, checkpoints, sums, num_warps=1)
    splat_parameters.update[splats // _GROUP,](integers, reals, sums)
    return totals, ranking.ends[-1]
