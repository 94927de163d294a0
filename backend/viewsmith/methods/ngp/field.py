"""The hash-grid field: its shape, its tensors and its pictures."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.kernels import dispatch, ngp
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.ngp.layout import FAR, LAYERS, LEVEL_FEATURES, LEVELS, NEAR, WEIGHTS, Marching, Network
from viewsmith.kernels.transfer import upload
from viewsmith.methods.common.rays import Rays, camera_rays, frame_of, span_in_box
from viewsmith.methods.contract import RenderOutput, Tensors

_COARSEST = 16
_MAX_RESOLUTION = 1 << 16
_MIN_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class HashField:
    network: Network
    working: Network  # Its `working_copy`
    grid: Marching
    backdrop: Tensor  # [4], premultiplied: what shows in directions that no photo saw
    box: Box | None = None

    @classmethod
    def on(cls, device: torch.device, network: Network, grid: Marching, backdrop: Tensor) -> "HashField":
        network, grid = (
            placed(network, device),
            grid._replace(clearance=grid.clearance.to(device, copy=True).contiguous()),
        )
        return cls(network, dispatch.working_copy(network), grid, backdrop.to(device, torch.float32))

    def render(self, camera: Camera) -> RenderOutput:
        rays = camera_rays(camera, self.network.table.device)
        packed = pack_rays(rays, rays.origins.new_full((1, 2), 0.5))
        if self.box is not None:
            packed[:, NEAR], packed[:, FAR] = span_in_box(rays, self.box)
        pixels = dispatch.trace(self.working, self.grid, packed).pixels
        frame = frame_of(camera, rays, pixels[:, :4], pixels[:, 4])
        return replace(frame, rgba=torch.addcmul(frame.rgba, 1 - frame.rgba[..., 3:], self.backdrop))

    def cropped(self, box: Box) -> "HashField":
        return replace(self, box=box, backdrop=torch.zeros_like(self.backdrop))

    def tensors(self) -> Tensors:
        clearance, *numbers = self.grid
        marching = torch.tensor(numbers, dtype=torch.float64)
        return self.network._asdict() | {"clearance": clearance, "marching": marching, "backdrop": self.backdrop}


def pack_rays(rays: Rays, randomness: Tensor) -> Tensor:
    """Rays as the kernels take them, unlimited in length. `randomness` is [rays or 1, 2], in [0, 1)."""
    count = len(rays.origins)
    limits = upload(np.array([0, math.inf], np.float32), rays.origins.device)
    return torch.cat([rays.origins, rays.directions, randomness.expand(count, 2), limits.expand(count, 2)], dim=1)


def level_table(finest: float, max_entries: int) -> Tensor:
    """`Network.levels`, for resolutions in geometric progression. `max_entries` is a power of two."""
    rows, first = [], 0
    for level in range(LEVELS):
        resolution = round(_COARSEST * (finest / _COARSEST) ** (level / (LEVELS - 1)))
        entries = min(-(-((resolution + 1) ** 3) // ngp.ALIGNMENT) * ngp.ALIGNMENT, max_entries)
        rows.append((resolution, first, entries))
        first += entries
    return torch.tensor(rows, dtype=torch.int32)


def new_network(levels: Tensor, generator: torch.Generator) -> Network:
    def uniform(count: int, bound: float) -> Tensor:
        return torch.empty(count).uniform_(-bound, bound, generator=generator)

    table = uniform(int(levels[:, 2].sum()) * LEVEL_FEATURES, 1e-4).view(-1, LEVEL_FEATURES)
    weights = torch.cat([uniform(inputs * outputs, math.sqrt(6 / (inputs + outputs))) for inputs, outputs in LAYERS])
    return Network(table, weights, levels)


def placed(network: Network, device: torch.device) -> Network:
    table, weights = (dispatch.zeros(*part.shape, device=device).copy_(part) for part in network[:2])
    return Network(table, weights, network.levels.to(device))


def load_field(tensors: Tensors, device: ComputeDevice) -> HashField:
    """The kernels check no index, so everything that becomes one is checked here."""
    network, clearance = Network(*(tensors[name] for name in Network._fields)), tensors["clearance"]
    step, contracted, cutoff = tensors["marching"].flatten().tolist()
    if network.levels.shape != (LEVELS, 3) or network.levels.dtype != torch.int32:
        raise ValueError("the levels have the wrong shape")
    resolutions, firsts, entries = network.levels.long().unbind(1)
    if not ((resolutions > 0) & (resolutions <= _MAX_RESOLUTION) & (entries > 0) & (entries <= 1 << 22)).all():
        raise ValueError("a level's size is out of range")
    if (firsts != entries.cumsum(0) - entries).any() or network.table.shape != (entries.sum(), LEVEL_FEATURES):
        raise ValueError("the table does not match its levels")
    if network.weights.shape != (WEIGHTS,) or len(network.table) % ngp.ALIGNMENT:
        raise ValueError("the networks have the wrong size")
    if clearance.dtype != torch.uint8 or clearance.ndim != 3 or len(set(clearance.shape)) != 1 or not len(clearance):
        raise ValueError("the occupancy grid has the wrong shape")
    if not (_MIN_STEP <= step <= 1 and contracted in (0, 1) and 0 <= cutoff < 1):
        raise ValueError("the marching settings are out of range")
    if tensors["backdrop"].shape != (4,):
        raise ValueError("the backdrop is not a colour")
    return HashField.on(device.tensors, network, Marching(clearance, step, contracted, cutoff), tensors["backdrop"])
