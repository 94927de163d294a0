import os
import sys
from contextlib import suppress

import torch

# The emulator needs a process of its own, since Triton either interprets all kernels or compiles them: make emulate
if "gpu_emulator.plugin" not in sys.modules:
    collect_ignore = ["emulated"]
    # Triton reads this when a kernel is defined, so it comes before any test module is imported.
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"

# Triton's LLVM crashes if it loads after Mesa's, which Eevee brings in. Only the tests have both in one process.
with suppress(ImportError):
    import triton  # noqa: F401
