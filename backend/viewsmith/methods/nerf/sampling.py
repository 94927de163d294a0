"""Where on a ray the networks are asked, and how much each answer counts. A ray runs from t = 0 to t = 1."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from viewsmith.kernels.formulas import volume

_WEIGHT_FLOOR = 1e-5  # Lets a ray that met nothing be sampled evenly.


def stratified(rays: int, count: int, device: torch.device, generator: torch.Generator | None) -> Tensor:
    """Equation 2: [rays, count], one t in each of `count` equal bins. Without a generator, their middles."""
    shape = (rays, count)
    offsets = (
        torch.rand(shape, generator=generator, device=device) if generator else torch.full(shape, 0.5, device=device)
    )
    return (torch.arange(count, device=device) + offsets) / count


def resample(t: Tensor, weights: Tensor, count: int, generator: torch.Generator | None) -> Tensor:
    """Section 5.2: [rays, count] more, by inverse transform sampling.

    Each of the sorted `t` [rays, samples] owns the stretch nearest to it, which is drawn in proportion to its weight.
    """
    edges = pad(pad((t[:, 1:] + t[:, :-1]) / 2, (1, 0), value=0), (0, 1), value=1)
    cumulative = pad((weights + _WEIGHT_FLOOR).cumsum(dim=1), (1, 0))
    cumulative = cumulative / cumulative[:, -1:]
    quantiles = stratified(len(t), count, t.device, generator)
    after = torch.searchsorted(cumulative, quantiles, right=True).clamp_max(t.shape[1])
    low, high = cumulative.gather(1, after - 1), cumulative.gather(1, after)
    return torch.lerp(edges.gather(1, after - 1), edges.gather(1, after), (quantiles - low) / (high - low))


def rendering_weights(density: Tensor, intervals: Tensor) -> Tensor:
    """Equation 3: the chance that light from the camera gets as far as each sample, and stops there."""
    optical_depth = density * intervals
    transmittance = torch.exp(-pad(optical_depth[:, :-1].cumsum(dim=1), (1, 0)))
    return volume.absorb(transmittance, optical_depth)[0]
