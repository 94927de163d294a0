"""Proof that the emulator notices faults."""

import re

import numpy as np
import pytest
import torch
from emulated_device import GPU
from gpu_emulator import ptx
from gpu_emulator.fake_gpu import FakeGpu

from viewsmith.kernels.cuda import graphs
from viewsmith.methods.common.checking import load_check


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"bar\.sync\s+0;", "", "race in shared memory"),
        (r"fence\.proxy\.async[^;]*;", "", "proxy fence"),
        (r"wgmma\.wait_group[^;]*;", "", "not waited for|race"),
        (r"%ctaid\.x", "0", "race in global memory"),
        (r"(st\.global\S*\s+\[ %rd\d+ \+) 0", r"\1 16", "illegal address"),
    ],
)
def test_a_spoilt_kernel_is_noticed(sm, pattern, replacement, words):
    if sm != 90 and "bar" not in pattern:
        pytest.skip("written for Hopper")
    with FakeGpu(sm, edit=lambda text: re.sub(pattern, replacement, text)), pytest.raises(ptx.Fault, match=words):
        load_check("ngp").check_kernels(GPU)


def test_faults_around_the_kernels_are_noticed():
    with FakeGpu():
        held = [torch.ones(3, device=GPU.tensors)]
        with pytest.raises(RuntimeError, match="same device"):
            held[0] + torch.ones(3)
        with pytest.raises(TypeError, match="numpy"):
            np.asarray(held[0])
        with pytest.raises(RuntimeError, match="capturing"):
            graphs.GraphedStep(lambda: (held[0] * int(held[0][0]),))()
        step = graphs.GraphedStep(lambda: (held[0] * 2,))
        step(), held[0].fill_(2)
        assert step()[0].tolist() == [4, 4, 4]
        held[0] = held[0].clone()
        with pytest.raises(RuntimeError, match="freed"):
            step()
        assert held[0].to("cpu", non_blocking=True).isnan().all()
        staging = torch.ones(3).pin_memory()
        held[0].copy_(staging, non_blocking=True), staging.zero_()
        with pytest.raises(RuntimeError, match="pinned"):
            torch.cuda.synchronize()
