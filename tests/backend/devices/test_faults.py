"""Each failure of a check gets its own cause and remedy."""

from subprocess import CalledProcessError

import pytest
import torch

from viewsmith.devices.faults import fault_of_crash, fault_of_error
from viewsmith.exchange.errors import explain
from viewsmith.kernels.device import CPU, ComputeDevice
from viewsmith.methods.common.checking import WrongResults

GPU = ComputeDevice.named("cuda:0")
ADVICE = "\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"


@pytest.mark.parametrize(
    ("error", "cause", "remedy"),
    [
        (torch.AcceleratorError("CUDA error: an illegal memory access" + ADVICE), "illegal memory access", "a bug"),
        (torch.AcceleratorError("CUDA error: no kernel image is available" + ADVICE), "is available", "driver"),
        (torch.AcceleratorError("CUDA-capable device(s) is/are busy or unavailable"), "unavailable", "other programs"),
        (torch.OutOfMemoryError("CUDA out of memory."), "out of memory", "other programs"),
        (RuntimeError("at 3:4:\n    x = y\n    ^\nCompiler error: the cause."), "error: the cause", "a bug"),
        (RuntimeError("Failed to find C compiler. Please specify via CC"), "via CC", "install gcc"),
        (
            CalledProcessError(1, ["/usr/bin/gcc", "main.c"]),
            "gcc could not build Triton's launcher",
            "compiler|headers",
        ),
        (ModuleNotFoundError("No module named 'triton'"), "'triton'", "Install triton"),
        (PermissionError(13, "Permission denied", "cache"), "Permission denied: cache", "permissions"),
    ],
)
def test_a_failure_that_may_pass_names_its_cause_and_remedy(monkeypatch, error, cause, remedy):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    fault = fault_of_error(error, GPU)
    assert fault.cause.endswith(cause) and any(words in fault.remedy for words in remedy.split("|"))
    assert ("driver" in fault.remedy) == (remedy == "driver")
    assert fault.lasting == ("viewsmith doctor" in fault.remedy)


def test_a_card_that_is_too_old_is_told_so_once_and_for_all(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    for fault in fault_of_error(RuntimeError("PTXAS error"), GPU), fault_of_crash(-6, "LLVM ERROR", GPU):
        assert "too old" in fault.remedy and fault.lasting


def test_the_cpus_failure_is_not_held_against_the_gpu():
    for fault in fault_of_error(WrongResults("the pixels differ"), CPU), fault_of_crash(-11, "", CPU):
        assert "Reinstall" in fault.remedy and not fault.lasting


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("Triton Error [CUDA]: out of memory")]
)
def test_a_full_gpu_is_not_called_unexpected(error):
    assert explain(error).message == "Memory ran out."
