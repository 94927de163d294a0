"""A `GrowingMethod` and a `FileMethod`."""

from viewsmith.methods.splats.config import OPTIONS
from viewsmith.methods.splats.extension import extend
from viewsmith.methods.splats.field import load_field
from viewsmith.methods.splats.files import load_file
from viewsmith.methods.splats.trainer import resume, start, warm_up

__all__ = ["OPTIONS", "extend", "load_field", "load_file", "resume", "start", "warm_up"]
