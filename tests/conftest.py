import os
import sys
from contextlib import suppress

import pytest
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

# They have no builds for these Pythons, on which the rest of the backend is still tested. Elsewhere they are required.
_UNPUBLISHED = {"bpy", "mathutils", "pycolmap", "skimage"} if sys.version_info >= (3, 14) else set()


def _skip_if_unpublished(report, call):
    error = call.excinfo.value if report.failed and call.excinfo else None
    while error:
        if isinstance(error, ModuleNotFoundError) and error.name in _UNPUBLISHED:
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"{error.name} is not installed")
        error = error.__context__
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return _skip_if_unpublished(report, report.call) if report.failed else report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return _skip_if_unpublished((yield), call)
