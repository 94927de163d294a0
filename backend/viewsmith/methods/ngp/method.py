"""The `Method`."""

from viewsmith.methods.ngp.field import load_field
from viewsmith.methods.ngp.trainer import resume, start, warm_up

OPTIONS: dict[str, str] = {}

__all__ = ["OPTIONS", "load_field", "resume", "start", "warm_up"]
