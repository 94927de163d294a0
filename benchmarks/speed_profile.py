"""Where a finished run spends a step and how long it takes over a frame. The run's folder is left as it is."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from speed_floors import cpu_kernel_times

from viewsmith.datasets import load_dataset
from viewsmith.datasets.photos import load_photos
from viewsmith.devices.selection import choose_device
from viewsmith.exchange.files.run_record import read_record
from viewsmith.exchange.process.events import ignore
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods import load_method
from viewsmith.methods.contract import Budget
from viewsmith.methods.field_space import FieldSpace
from viewsmith.runs.checkpoint import read_tensors
from viewsmith.runs.model import Model
from viewsmith.training.job import training_set

_STEPS = 64  # Four of the hash grid's refreshes
_LATE = 0.95  # Steps are at their largest by then, and splats no longer grow.


def seconds_each(work: Callable[[int], object], count: int, device: ComputeDevice) -> float:
    wait = torch.cuda.synchronize if device.is_gpu else lambda: None
    wait()
    started = time.perf_counter()
    for index in range(count):
        work(index)
    wait()
    return (time.perf_counter() - started) / count


def gpu_kernel_times(work: Callable[[], object], steps: int) -> dict[str, dict[str, Any]]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        work()
    kernels = [event for event in profiler.key_averages() if event.device_type == torch.autograd.DeviceType.CUDA]
    seconds: dict[str, float] = defaultdict(float)
    for event in kernels:  # Different sorts share the start of their names.
        seconds[event.key[:60]] += event.device_time_total / 1e6 / steps
    return {name: {"seconds": each} for name, each in seconds.items()}


def profile(run: Path, device_name: str) -> dict[str, Any]:
    record = read_record(run)
    device, dataset = choose_device(device_name, record.method, ignore), load_dataset(record.dataset_path(run))
    data = training_set(record, dataset, load_photos(dataset.usable("train"), record.downscale, ignore))
    stored = read_tensors(run, "field"), read_tensors(run, "trainer")
    trainer = load_method(record.method).resume(
        data, Budget(record.budget_seconds, record.budget_steps), device, *stored
    )

    model = Model(trainer.field, FieldSpace(record.centre, record.radius))
    cameras = [view.camera.downscaled(record.downscale) for view in dataset.held_out()]
    model.render(cameras[0])
    frame_seconds = seconds_each(lambda index: model.render(cameras[index]), len(cameras), device)

    def take_steps() -> float:
        return seconds_each(lambda _: trainer.step(_LATE), _STEPS, device)

    take_steps()
    samples_before = getattr(trainer, "samples_trained", 0)
    if device.is_gpu:
        step_seconds, facts = take_steps(), [device.description]
    else:
        model_bytes = sum(tensor.nbytes for part in stored for tensor in part.values())
        step_seconds, kernels, facts = cpu_kernel_times(take_steps, _STEPS, model_bytes)
    if samples := getattr(trainer, "samples_trained", 0) - samples_before:
        facts.append(f"{samples / _STEPS / step_seconds / 1e6:.2f} million samples a second")
    if device.is_gpu:
        kernels = gpu_kernel_times(take_steps, _STEPS)
        facts.append(f"{torch.cuda.max_memory_allocated(device.tensors) / 1e9:.1f} GB on the GPU")
    return {"frame_seconds": frame_seconds, "step_seconds": step_seconds, "kernels": kernels, "facts": facts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--result", type=Path, required=True)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    options.result.write_text(json.dumps(profile(options.run, options.device)))
