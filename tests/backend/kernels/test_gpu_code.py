"""What the compiler makes of the Triton kernels, as benchmarks/gpu_kernels.py reports it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytest.importorskip("triton")
pytestmark = pytest.mark.slow

SPLATS = {"project", "intersect_tiles", "render", "forward", "backward", "update"}
NETWORKS = {"trace", "trace2", "densities", "colour_mlp_backward", "density_mlp_backward"}
CAPABILITIES = [90, 86]
each_gpu = pytest.mark.parametrize("capability", CAPABILITIES)


def report(capability):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).parents[3] / "benchmarks/gpu_kernels.py"
    command = [sys.executable, script, "--json", "--capability", str(capability)]
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return {kernel["name"]: kernel for kernel in json.loads(child.stdout)}


@pytest.fixture(scope="module")
def kernels():
    with ThreadPoolExecutor() as threads:
        return dict(zip(CAPABILITIES, threads.map(report, CAPABILITIES), strict=True))


@each_gpu
def test_steps_and_frames_of_different_sizes_share_one_compilation_of_each_kernel(kernels, capability):
    assert set(kernels[capability]) == SPLATS | NETWORKS | {
        "draw",
        "loss_backward",
        "choose_samples",
        "hash_grid_backward",
        "adam_step",
    }


@each_gpu
def test_kernels_fit_registers_and_the_least_shared_memory_of_any_gpu(kernels, capability):
    for name, kernel in kernels[capability].items():
        assert kernel["spilled"] <= (128 if (name, capability) == ("colour_mlp_backward", 86) else 0), name
        assert kernel["shared"] <= 48 * 1024, name


@each_gpu
def test_the_networks_run_on_the_fastest_tensor_cores_and_only_drawing_uses_doubles(kernels, capability):
    assert {kernels[capability][name]["tensor_cores"] for name in NETWORKS} == {"wgmma" if capability == 90 else "mma"}
    assert [name for name, kernel in kernels[capability].items() if kernel["doubles"]] == ["draw"]


def test_turing_which_gets_no_tensor_cores_spills_under_a_kilobyte():
    assert max(kernel["spilled"] for kernel in report(75).values()) < 1024


def test_hopper_adds_a_table_entrys_gradient_in_one_instruction(kernels):
    assert kernels[90]["hash_grid_backward"]["vector_atomics"] == "v4.f32"


@each_gpu
def test_blocks_stay_in_the_threads_that_made_them(kernels, capability):
    """A small change can make Triton move them about, at several times these counts."""
    found = kernels[capability]
    assert all(found[name]["barriers"] == found[name]["shared"] == 0 for name in SPLATS)
    assert found["forward"]["shuffles"] < 80 and found["backward"]["shuffles"] < 40
    assert found["trace"]["barriers"] < 70 and found["densities"]["barriers"] < 20
