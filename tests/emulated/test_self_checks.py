"""The self-checks pass on the emulated GPU, and fail when one of its kernels is spoilt."""

import ctypes
import re

import pytest
from emulated_device import GPU
from gpu_emulator.fake_gpu import FakeGpu
from spoilt_steps import SPOILT

from viewsmith.exchange.options.settings import METHODS
from viewsmith.methods.common.checking import WrongResults, load_check


@pytest.mark.parametrize("method", METHODS)
def test_the_self_check_passes(sm, method):
    with FakeGpu(sm):
        load_check(method).check_kernels(GPU)


@pytest.mark.parametrize("fault", [fault for fault in SPOILT if "the rate" not in fault])  # The CPU's tests try each.
def test_a_spoilt_step_fails_the_check(sm, fault, monkeypatch):
    check, words = SPOILT[fault](monkeypatch, GPU)
    with FakeGpu(sm, races=False), pytest.raises(WrongResults, match=f"{words}.* differ from the CPU's"):
        check.check_kernels(GPU)


@pytest.mark.parametrize("method", ["splats", "ngp"])
def test_a_wrong_instruction_fails_the_check(sm, method):
    gpu = FakeGpu(sm, races=False, edit=lambda text: re.sub(r"\bsqrt\.approx(\.ftz)?\.f32", "abs.f32", text))
    with gpu, pytest.raises(WrongResults):
        load_check(method).check_kernels(GPU)


def test_losing_the_splats_that_a_full_list_leaves_out_fails_the_check(sm):
    class Forgetful(FakeGpu):
        def launch(self, kernel, grid, bits):
            super().launch(kernel, grid, bits)
            if (
                kernel.name == "intersect_tiles"
            ):  # Its last argument, before Triton's own two, gets their place and count.
                ctypes.memset(bits[-3], 0, 8)

    with Forgetful(sm, races=False), pytest.raises(WrongResults, match="losses of step 2 differ"):
        load_check("splats").check_kernels(GPU)
