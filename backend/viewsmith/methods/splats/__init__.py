"""3D Gaussian Splatting (Kerbl et al. 2023), on a schedule of a few thousand steps."""

from viewsmith.methods.splats.check import check_kernels
from viewsmith.methods.splats.config import OPTIONS
from viewsmith.methods.splats.field import load_field
from viewsmith.methods.splats.trainer import resume, start, warm_up

__all__ = ["OPTIONS", "check_kernels", "load_field", "resume", "start", "warm_up"]
