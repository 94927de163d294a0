import pytest
import torch

from viewsmith import devices
from viewsmith.devices import CPU
from viewsmith.exchange.errors import explain
from viewsmith.methods import ngp


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("Triton Error [CUDA]: out of memory")]
)
def test_a_full_gpu_is_not_called_unexpected(error):
    assert explain(error).message == "Memory ran out."


def test_a_gpu_whose_kernels_disagree_gives_way_to_the_cpu(monkeypatch):
    step = ngp.check.small_step

    def step_with_a_faulty_gpu(device):
        results = step(CPU)
        return results if device == CPU else results | {"densities": results["densities"] * 1.2}

    monkeypatch.setattr(ngp.check, "small_step", step_with_a_faulty_gpu)
    monkeypatch.setattr(devices, "_best_device", lambda method: torch.device("meta"))
    notes = []
    assert devices.choose_device("auto", "ngp", notes.append) == CPU
    assert "densities differ from the CPU's by 20%" in notes[0].text
    assert notes[1].text.startswith("Device: CPU")


@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: the cause\nCompile with `TORCH_USE_CUDA_DSA` to enable assertions.\n"),
        RuntimeError("at 3:4:\n    x = y\n    ^\nCompiler error: the cause."),
    ],
)
def test_a_failed_check_names_its_cause(monkeypatch, error):
    def fail(device):
        raise error

    monkeypatch.setattr(ngp, "check_kernels", fail)
    assert devices.kernel_fault("ngp", CPU).message.endswith(" error: the cause.")
