"""Instant-NGP (Müller et al. 2022): a multiresolution hash grid, two small networks and an occupancy grid."""

from viewsmith.methods.ngp.check import check_kernels
from viewsmith.methods.ngp.field import load_field
from viewsmith.methods.ngp.trainer import resume, start, warm_up

OPTIONS: dict[str, str] = {}

__all__ = ["OPTIONS", "check_kernels", "load_field", "resume", "start", "warm_up"]
