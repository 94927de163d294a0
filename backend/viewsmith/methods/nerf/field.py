"""Rendering a ray: the coarse network finds where matter is, and the fine network looks there closely."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods.common.rays import Rays, camera_rays, frame_of, span_in_box
from viewsmith.methods.contract import RenderOutput, Tensors
from viewsmith.methods.nerf.domain import Domain, load_domain
from viewsmith.methods.nerf.network import Network
from viewsmith.methods.nerf.sampling import rendering_weights, resample, stratified
from viewsmith.methods.nerf.settings import Settings

_ENDLESS = 1e10
# Samples times width in one call of a network: what a processor's cache holds, or a small GPU's memory.
_ACTIVATIONS_ON_CPU, _ACTIVATIONS_ON_GPU = 2**20, 2**26


@dataclass(frozen=True, eq=False)
class Pass:
    """What one network makes of some rays."""

    t: Tensor  # [rays, samples], sorted
    weights: Tensor  # [rays, samples]
    rgba: Tensor  # [rays, 4], premultiplied


@dataclass(frozen=True, eq=False)
class NerfField:
    settings: Settings
    domain: Domain
    networks: nn.ModuleDict  # "coarse", and "fine" unless there is no hierarchy
    box: Box | None = None

    @classmethod
    def untrained(cls, settings: Settings, domain: Domain, device: torch.device, seed: int = 0) -> "NerfField":
        generator = torch.Generator().manual_seed(seed)
        networks = {name: Network(settings) for name in ["coarse", "fine"][: 2 if settings.fine_samples else 1]}
        for network in networks.values():
            network.initialise(generator)
        return cls(settings, domain, nn.ModuleDict(networks).to(device))

    def trace(self, rays: Rays, generator: torch.Generator | None = None) -> list[Pass]:
        """The coarse pass, then the fine one. Training gives a `generator`, for random samples and noise."""
        t = stratified(len(rays.origins), self.settings.coarse_samples, rays.origins.device, generator)
        coarse = self._pass("coarse", rays, t, generator)
        if not self.settings.fine_samples:
            return [coarse]
        more = resample(t, coarse.weights.detach(), self.settings.fine_samples, generator)
        return [coarse, self._pass("fine", rays, torch.cat([t, more], dim=1).sort(dim=1).values, generator)]

    def _pass(self, network: str, rays: Rays, t: Tensor, generator: torch.Generator | None) -> Pass:
        segments = self.domain.segments(rays)
        positions = segments.start[:, None] + t[..., None] * segments.run[:, None]
        with _mixed_precision(t.device):
            density, colour = self.networks[network](positions, rays.directions)
        if generator is not None and self.domain.has_background:
            density = density + self.settings.density_noise * torch.randn(t.shape, generator=generator, device=t.device)
        # The last sample stands for all that lies beyond it: a background, or the rest of an otherwise empty cube.
        end = torch.full_like(t[:, :1], _ENDLESS if self.domain.has_background else 1)
        intervals = t.diff(dim=1, append=end) * segments.run.norm(dim=1, keepdim=True)
        if self.box is not None:
            intervals = self._within(self.box, rays, t, intervals)
        weights = rendering_weights(density.relu(), intervals)
        rgb = (weights[..., None] * colour).sum(dim=1)
        return Pass(t, weights, torch.cat([rgb, weights.sum(dim=1, keepdim=True)], dim=1))

    def _within(self, box: Box, rays: Rays, t: Tensor, intervals: Tensor) -> Tensor:
        enter, leave = span_in_box(rays, box)
        distances = self.domain.distances(rays, t)
        return intervals * ((enter[:, None] <= distances) & (distances <= leave[:, None]))

    def chunks(self, rays: Rays) -> list[tuple[Tensor, Rays]]:
        """The rays that meet the domain, with their indices, in lots small enough to trace at once."""
        budget = _ACTIVATIONS_ON_CPU if rays.origins.is_cpu else _ACTIVATIONS_ON_GPU
        size = max(1, budget // (self.settings.width * (self.settings.coarse_samples + self.settings.fine_samples)))
        hits = self.domain.segments(rays).run.any(dim=1).nonzero()[:, 0]
        lots = hits.split(size) if len(hits) else ()
        return [(lot, Rays(rays.origins[lot], rays.directions[lot], rays.depth_per_distance[lot])) for lot in lots]

    @torch.no_grad()
    def render(self, camera: Camera) -> RenderOutput:
        rays = camera_rays(camera, next(self.networks.parameters()).device)
        rgba, distance = rays.origins.new_zeros(len(rays.origins), 4), rays.origins.new_zeros(len(rays.origins))
        for indices, chunk in self.chunks(rays):
            last = self.trace(chunk)[-1]
            rgba[indices] = last.rgba
            distance[indices] = (last.weights * self.domain.distances(chunk, last.t)).sum(dim=1)
        return frame_of(camera, rays, rgba, distance)

    def cropped(self, box: Box) -> "NerfField":
        return replace(self, box=box)

    def tensors(self) -> Tensors:
        return {"settings": self.settings.as_tensor(), **self.domain.tensors(), **self.networks.state_dict()}


def load_field(tensors: Tensors, device: ComputeDevice) -> NerfField:
    field = NerfField.untrained(Settings.from_tensor(tensors["settings"]), load_domain(tensors), device.tensors)
    try:
        field.networks.load_state_dict({name: tensors[name] for name in field.networks.state_dict()})
    except RuntimeError as error:
        raise ValueError("The weights do not have the shapes that the settings give") from error
    return field


def _mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 has the range of float32, so the loss needs no scaling. The encoding and compositing stay float32."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())
