"""The `Method`."""

from viewsmith.methods.nerf.field import load_field
from viewsmith.methods.nerf.settings import OPTIONS
from viewsmith.methods.nerf.trainer import resume, start, warm_up

__all__ = ["OPTIONS", "load_field", "resume", "start", "warm_up"]
