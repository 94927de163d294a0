"""The GPU's `kernels.splats.Rasteriser`. It waits for the device once a view, to learn the number of pairs."""

import torch
import triton
from torch import Tensor

from viewsmith.kernels.formulas.splat_layout import BLOCK, PROJECTED, SUMS_STRIDE
from viewsmith.kernels.gpu import splat_blend, splat_parameters
from viewsmith.kernels.splats import Loss, Rates, Sight, Target

_TILE, _GROUP = splat_parameters.TILE.value, splat_parameters.GROUP.value


class GpuRasteriser:
    def render(self, parameters: Tensor, sight: Sight) -> tuple[Tensor, Tensor]:
        height, width = sight.camera.height, sight.camera.width
        projected, order, starts = _project(parameters, sight)
        rgba, depth = parameters.new_empty(height, width, 4), parameters.new_empty(height, width)
        splat_blend.render[len(starts) - 1,](
            projected, order, starts, width, height, sight.cutoff, rgba, depth, num_warps=1
        )
        return rgba, depth

    def learn(
        self, parameters: Tensor, state: Tensor, sight: Sight, target: Target, loss: Loss, rates: Rates
    ) -> Tensor:
        projected, order, starts = _project(parameters, sight)
        splats, tiles = len(projected), len(starts) - 1
        sums, totals = parameters.new_zeros(splats, SUMS_STRIDE), parameters.new_empty(tiles, 4)
        # An absent array is never read, so any pointer of the right type stands in for it.
        masks = target.rgba if target.valid is None else target.valid.view(torch.uint8)
        depths = totals if target.depth is None else target.depth
        photo = (
            target.rgba.view(torch.int32),
            masks,
            float(target.valid is not None),
            depths,
            float(target.depth is not None),
        )
        frame = sight.camera.width, sight.camera.height, sight.cutoff
        splat_blend.learn[tiles,](
            projected,
            order,
            starts,
            *frame,
            photo,
            target.rgba.shape[1],
            target.shrink,
            tuple(map(float, loss)),
            sums,
            totals,
            num_warps=1,
        )
        if splats:
            splat_parameters.update[triton.cdiv(splats, _GROUP),](
                parameters, state, splats, sight.numbers(), sight.harmonics, tuple(map(float, rates)), sums
            )
        return totals.sum(0)

    def take(self, blocks: Tensor, indices: Tensor) -> Tensor:
        taken = blocks[indices // BLOCK, :, indices % BLOCK]
        return taken.view(-1, BLOCK, blocks.shape[1]).transpose(1, 2).contiguous()


def _project(parameters: Tensor, sight: Sight) -> tuple[Tensor, Tensor, Tensor]:
    """The projected splats; the splats of each tile in turn, nearest first; and where each tile starts among those."""
    splats, device = len(parameters) * BLOCK, parameters.device
    across, down = triton.cdiv(sight.camera.width, _TILE), triton.cdiv(sight.camera.height, _TILE)
    projected, spans = parameters.new_empty(splats, PROJECTED), parameters.new_empty(3, splats, dtype=torch.int32)
    if splats:
        splat_parameters.project[triton.cdiv(splats, _GROUP),](
            parameters, splats, sight.numbers(), sight.harmonics, sight.seed, float(sight.kept), projected, spans
        )
    ends = spans[2].cumsum(0)
    pairs = int(ends[-1]) if splats else 0
    if pairs >= 2**31:
        raise MemoryError
    owners = torch.searchsorted(ends, torch.arange(pairs, device=device), right=True, out_int32=True)
    keys = ends.new_empty(pairs)
    if pairs:
        splat_parameters.list_pairs[triton.cdiv(pairs, _GROUP),](
            projected, spans, splats, ends, owners, pairs, across, keys
        )
    keys, order = keys.sort(stable=True)
    starts = torch.searchsorted(keys, torch.arange(across * down + 1, device=device) << 32, out_int32=True)
    return projected, owners[order], starts
