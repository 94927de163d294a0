"""NeRF (Mildenhall et al. 2020) in plain torch. Read `network`, `sampling`, `field` and `trainer`, in that order."""

from viewsmith.methods.nerf.check import check_kernels
from viewsmith.methods.nerf.field import load_field
from viewsmith.methods.nerf.settings import OPTIONS
from viewsmith.methods.nerf.trainer import resume, start, warm_up

__all__ = ["OPTIONS", "check_kernels", "load_field", "resume", "start", "warm_up"]
