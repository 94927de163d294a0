"""Compiles Triton kernels for GPUs that this machine need not have.

`compile_launches(__file__, "launch_all", 90)` calls that function in a process without the interpreter. There, every
launch on CPU tensors is compiled just as it would be on the GPU, and not run.
"""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

SHARED_MEMORY_BYTES = {86: 99 * 1024, 90: 227 * 1024}  # The most that one block may ask for.


def compile_launches(file, function, capability):
    """Each kernel's name, PTX and bytes of shared memory."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, __file__, str(file), function, str(capability)]
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    kernels = json.loads(child.stdout)
    assert all(kernel["shared"] <= SHARED_MEMORY_BYTES[capability] for kernel in kernels)
    assert all(f".target sm_{capability}" in kernel["ptx"] for kernel in kernels)
    return kernels


def _compile_here(file, function, capability):
    import triton
    from triton.backends.compiler import GPUTarget

    class AbsentGPU:
        def get_current_device(self):
            return 0

        def get_current_stream(self, device):
            return 0

        def get_current_target(self):
            return GPUTarget("cuda", int(capability), 32)

    kernels, run = [], triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        kernels.append({"name": self.__name__, "ptx": kernel.asm["ptx"], "shared": kernel.metadata.shared})

    triton.runtime.driver.set_active(AbsentGPU())
    triton.JITFunction.run = compile_only
    sys.path.append(str(Path(file).parent))
    runpy.run_path(file)[function]()
    print(json.dumps(kernels))


if __name__ == "__main__":
    _compile_here(*sys.argv[1:])
