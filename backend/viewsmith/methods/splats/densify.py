"""Density control: splats that hardly show are pruned, and those with the largest absgrad are split."""

import math

import torch
from torch import Tensor

from viewsmith.kernels.formulas.splats import layout
from viewsmith.kernels.formulas.splats.layout import BLOCK
from viewsmith.kernels.splats import Rasteriser
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats.cloud import GEOMETRY, LOG_SCALE, OPACITY_LOGIT, POSITION

_LEAST_LOGIT = -4.6
_SKY = 60.0  # Splats beyond this stand in for what no photo saw.
_GRADIENT_SHARE = 0.55  # Of its parent's, that a half can expect


def densify_and_prune(rasteriser: Rasteriser, wanted: int, least_contribution: float) -> None:
    """Leave about `wanted` splats, in Morton order.

    A `least_contribution` also prunes the splats that never showed that many pixels, and starts that tally afresh.
    """
    parameters, state = rasteriser.parameters, rasteriser.state
    geometry = cloud.to_table(parameters[:, GEOMETRY])
    absgrad, views, contribution = cloud.to_table(state[:, layout.ABSGRAD :]).unbind(1)
    sound = parameters.sum(1).flatten().isfinite()
    needed = (contribution >= least_contribution) | (geometry[:, POSITION].norm(dim=1) > _SKY)
    kept = (sound & (geometry[:, OPACITY_LOGIT] > _LEAST_LOGIT) & needed).nonzero()[:, 0]
    if len(kept) < 2 * BLOCK:
        return
    splits = min(max(wanted - len(kept), 0), len(kept) // 2)
    splits += -(len(kept) + splits) % BLOCK
    score = absgrad / (views + 3) ** 0.7 * (geometry[:, LOG_SCALE].amax(1) / 2).exp()
    parents = kept[score[kept].topk(splits, sorted=False).indices]
    geometry[parents], twins = split(geometry[parents])
    state[parents // BLOCK, layout.EXP_AVG : layout.EXP_AVG_SQ, parents % BLOCK] *= _GRADIENT_SHARE
    state[parents // BLOCK, layout.EXP_AVG_SQ : layout.BIAS_CORRECTION, parents % BLOCK] *= _GRADIENT_SHARE**2
    rasteriser.state = state

    geometry = torch.cat([geometry[kept], twins])
    order = cloud.morton_order(geometry[:, POSITION])
    rasteriser.select(torch.cat([kept, parents])[order])
    parameters, state = rasteriser.parameters, rasteriser.state
    parameters[:, GEOMETRY] = cloud.to_blocks(geometry[order])
    state[:, layout.ABSGRAD : layout.STATE_ROWS if least_contribution else layout.MAX_CONTRIBUTION] = 0
    rasteriser.parameters, rasteriser.state = parameters, state


def prune_to(rasteriser: Rasteriser, wanted: int) -> None:
    """Keep the `wanted` splats that cover most."""
    geometry = cloud.to_table(rasteriser.parameters[:, GEOMETRY])
    area = geometry[:, LOG_SCALE].topk(2).values.sum(1).exp()
    kept = (area * geometry[:, OPACITY_LOGIT].sigmoid()).topk(wanted - wanted % BLOCK).indices.sort().values
    rasteriser.select(kept)


def split(geometry: Tensor) -> tuple[Tensor, Tensor]:
    """Two splats along each one's longest axis, which together look much as it did."""
    each = torch.arange(len(geometry), device=geometry.device)
    log_length, longest = geometry[:, LOG_SCALE].max(1)
    offset = cloud.axes(geometry)[each, longest] * (0.8 * log_length.exp())[:, None]
    first = geometry.clone()
    first[:, LOG_SCALE] += math.log(0.9)
    first[each, layout.LOG_SCALE + longest] = log_length + math.log(0.6)
    first[:, OPACITY_LOGIT] = (1 - (-geometry[:, OPACITY_LOGIT]).sigmoid() ** 0.7).clamp(1e-3, 0.9).logit()
    second = first.clone()
    first[:, POSITION] += offset
    second[:, POSITION] -= offset
    return first, second
