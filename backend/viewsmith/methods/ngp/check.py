"""The kernels' self-check: one small training step, on the device and on the CPU."""

import torch

from viewsmith.kernels import ngp
from viewsmith.kernels.ngp_layout import PIXEL_COLUMNS, Marching, Shaping
from viewsmith.methods.checking import compare_with_cpu
from viewsmith.methods.contract import Tensors
from viewsmith.methods.ngp.field import level_table, new_network, pack_rays, placed
from viewsmith.methods.ngp.occupancy import clearance_of
from viewsmith.methods.rays import Rays

_RAYS = 100
_TOLERANCE = 0.05  # Tensor cores keep ten bits, which flips a few ReLUs. A broken kernel is off by far more.


def check_kernels(device: torch.device) -> None:
    compare_with_cpu(small_step, device, _TOLERANCE)


def small_step(device: torch.device) -> Tensors:
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=generator).to(device)

    network = new_network(level_table(64, 1 << 13), generator)
    network = placed(network._replace(table=network.table * 1e4), device)
    grid = Marching(clearance_of(uniform(8, 8, 8) < 0.3), step=0.1, shell=0.0, cutoff=0.3)
    directions = torch.nn.functional.normalize(uniform(_RAYS, 3) - 0.5)
    rays = pack_rays(Rays(uniform(_RAYS, 3) - 0.5 - 2 * directions, directions, uniform(_RAYS)), uniform(_RAYS, 2))
    tape = ngp.new_tape(1 << 14, device)
    traced = ngp.trace(network, grid, rays, tape)
    gradient = ngp.zero_gradient(network)
    ngp.backward(network, grid, tape, traced, uniform(_RAYS, PIXEL_COLUMNS) - 0.5, Shaping(0.1), gradient)
    moved = torch.zeros(1024, device=device)
    ngp.adam_step(moved, uniform(1024) - 0.5, uniform(2, 1024), rate=0.1)
    return {
        "pixels": traced.pixels,
        "pixels of a render": ngp.trace(network, grid, rays).pixels,
        "densities": ngp.densities(network, uniform(_RAYS, 3)),
        "table's gradients": gradient.table,
        "networks' gradients": gradient.weights,
        "Adam steps": moved,
    }
