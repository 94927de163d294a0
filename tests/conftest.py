import os
from contextlib import suppress

import torch

# Triton reads this when a kernel is defined, so it comes before any test module is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# Triton's LLVM crashes if it loads after Mesa's, which Eevee brings in. Only the tests have both in one process.
with suppress(ImportError):
    import triton  # noqa: F401
