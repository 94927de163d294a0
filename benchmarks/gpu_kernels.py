"""What the compiler makes of each Triton kernel. It needs no GPU, and runs nothing.

    python benchmarks/gpu_kernels.py [--capability 90 86] [--json] [--keep DIR]

The kernels are compiled with the arguments that the methods' self-checks launch them with, which are training's.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from viewsmith.kernels import dispatch
from viewsmith.kernels.cuda.ngp import launch as gpu_loops
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods.ngp import check as ngp_check
from viewsmith.methods.splats import check as splat_check

_COLUMNS = {
    "name": "Kernel",
    "warps": "Warps",
    "registers": "Registers",
    "spilled": "Spilled bytes",
    "shared": "Shared bytes",
    "instructions": "Instructions",
    "barriers": "Barriers",
    "shuffles": "Shuffles",
    "tensor_cores": "Tensor cores",
    "vector_atomics": "Vector atomics",
}


class AbsentGpu:
    """All that Triton asks of a driver in order to compile. Its caches are by device, so each target is one."""

    def __init__(self, capability: int) -> None:
        self._capability = capability

    def get_current_device(self) -> int:
        return self._capability

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self._capability, 32)


def compiled_kernels(capability: int) -> dict[str, Any]:
    """By name. A kernel's second form gets a 2: `trace` records a tape for training, and `trace2` renders."""
    kernels, run = {}, triton.JITFunction.run

    def compile_only(function: Any, *arguments: Any, warmup: bool, **options: Any) -> None:
        kernel = run(function, *arguments, warmup=True, **options)
        kernels[kernel.hash] = kernel

    def ones(tensor: torch.Tensor, *size: int, **options: Any) -> torch.Tensor:
        """Since nothing runs, what a kernel should have counted would be whatever the memory held."""
        return tensor.new_ones(size, **options)

    triton.runtime.driver.set_active(AbsentGpu(capability))
    with (
        patch.object(triton.JITFunction, "run", compile_only),
        patch.object(torch.Tensor, "new_empty", ones),
        patch.object(dispatch, "loops_for", lambda _: gpu_loops),
    ):
        for check in (splat_check, ngp_check):
            check.small_step(ComputeDevice("cuda", torch.device("cpu")))
    names = [kernel.name for kernel in kernels.values()]
    forms = (names[: index + 1].count(name) for index, name in enumerate(names))
    return {
        f"{kernel.name}{form if form > 1 else ''}": kernel for kernel, form in zip(kernels.values(), forms, strict=True)
    }


def describe(kernel: Any, stem: Path) -> dict[str, Any]:
    """Also leaves the kernel's Triton IR, PTX and machine code in files named after `stem`."""
    binary, ptx = stem.with_suffix(".cubin"), kernel.asm["ptx"]
    binary.write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", "--dump-sass", binary]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for suffix, text in ((".ttgir", kernel.asm["ttgir"]), (".ptx", ptx), (".sass", listing)):
        stem.with_suffix(suffix).write_text(text)
    usage = dict(re.findall(r"\b(REG|STACK):(\d+)", listing))
    counts = Counter(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z0-9]+)", listing))
    return {
        "warps": kernel.metadata.num_warps,
        "registers": int(usage["REG"]),
        "spilled": int(usage["STACK"]),
        "shared": kernel.metadata.shared,
        "instructions": counts.total(),
        "barriers": counts["BAR"],
        "shuffles": counts["SHFL"],
        "tensor_cores": " and ".join(name for name, op in (("wgmma", "HGMMA"), ("mma", "HMMA")) if counts[op]),
        "vector_atomics": " and ".join(sorted(set(re.findall(r"add\.(v\d\.f32)", ptx)))),
        "doubles": ".f64" in ptx,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--capability", nargs="+", type=int, default=[90, 86], help="90 is an H100, 86 an RTX 30")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each capability")
    parser.add_argument("--keep", type=Path, help="leave each kernel's IR, PTX and machine code in this folder")
    options = parser.parse_args()
    for capability in options.capability:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.keep or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            kernels = compiled_kernels(capability).items()
            rows = [{"name": name} | describe(kernel, folder / f"{name}-{capability}") for name, kernel in kernels]
        if options.json:
            print(json.dumps(rows))
            continue
        print(f"\nsm_{capability}, Triton {triton.__version__}\n")
        print(f"| {' | '.join(_COLUMNS.values())} |\n{'|---' * len(_COLUMNS)}|")
        for row in rows:
            print(f"| {' | '.join(str(row[key]) for key in _COLUMNS)} |")


if __name__ == "__main__":
    main()
