"""What the host asks of a GPU in a step or a frame. torch's meta device, which has no data to read, stands in."""

import gc
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from splat_scenes import ball_photo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from viewsmith.exchange.files.box import Box
from viewsmith.kernels.cuda.graphs import GraphedStep
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods import load_method
from viewsmith.methods.contract import Budget, TrainingSet
from viewsmith.methods.ngp import trainer as ngp_trainer

kernel_type = type(pytest.importorskip("viewsmith.kernels.cuda.ngp.optimiser").adam_step)
GPU, aten = torch.device("meta"), torch.ops.aten
ALLOCATIONS = {aten.empty, aten.new_empty, aten.empty_like}


class Requests(TorchDispatchMode):
    """Counts launches, copies, replays, and waits: for the GPU to fall idle, or for a step that is two behind."""

    def __init__(self):
        super().__init__()
        self.counts, self.graphs = Counter(), []

    def note(self, kind):
        self.counts[kind] += 1

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        devices = {each.device for each in tree_leaves(arguments) if torch.is_tensor(each)}
        devices |= {options.get("device")} - {None}
        if GPU not in devices or operation.is_view or operation.overloadpacket in ALLOCATIONS:
            return operation(*arguments, **options)
        if operation.overloadpacket == aten._local_scalar_dense:
            self.note("waits")
            return 0.0 if arguments[0].is_floating_point() else 1000
        if operation.overloadpacket in (aten._to_copy, aten.copy_) and len(devices) > 1:
            self.note("copies" if options.get("non_blocking") or arguments[2:] == (True,) else "waits")
            if options.get("device") == torch.device("cpu"):
                return torch.ones(arguments[0].shape, dtype=arguments[0].dtype)
        else:
            self.note("operations")  # Those whose result's shape depends on the data, which would wait, raise here.
        return operation(*arguments, **options)

    @contextmanager
    def recording(self, graph, capture_error_mode):
        outside, self.counts = self.counts, Counter()
        yield
        self.graphs.append(self.counts)
        self.counts = outside

    def of(self, action, *arguments):
        self.counts = Counter()
        with self:
            action(*arguments)
        return self.counts


@pytest.fixture
def requests(monkeypatch):
    requests = Requests()
    event = SimpleNamespace(record=lambda: None, synchronize=lambda: requests.note("late results"))
    monkeypatch.setattr(kernel_type, "__getitem__", lambda *_: lambda *_, **__: requests.note("kernels"))
    monkeypatch.setattr(torch.cuda, "Event", lambda: event)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: SimpleNamespace(replay=lambda: requests.note("replays")))
    monkeypatch.setattr(torch.cuda, "graph", requests.recording)
    monkeypatch.setattr(
        ngp_trainer, "torch", SimpleNamespace(**vars(torch) | {"Generator": lambda *_: torch.Generator()})
    )
    return requests


def trainer_of(method, requests, photographed=False):
    data, trainers = TrainingSet([ball_photo(index, 16) for index in range(8)], None, True, photographed), []
    requests.of(
        lambda: trainers.append(load_method(method).start(data, Budget(steps=1000), ComputeDevice("cuda", GPU), 0))
    )
    return trainers[0]


@pytest.mark.parametrize("photographed", [False, True])
@pytest.mark.parametrize(("method", "recorded", "beside"), [("splats", 14, 3), ("ngp", 9, 3)])
def test_a_training_step_is_one_replay_and_never_lets_the_gpu_fall_idle(
    requests, method, recorded, beside, photographed
):
    trainer = trainer_of(method, requests, photographed)
    steps = [requests.of(trainer.step, step / 1000) for step in range(34)]  # Two of ngp's also refresh its grid.
    (graph,) = requests.graphs
    assert set(graph) == {"kernels", "operations"} and graph.total() <= recorded
    assert all(step["replays"] == 1 and not step["waits"] for step in steps[1:])
    assert [bool(step["late results"]) for step in steps] == [False] * 2 + [True] * 32
    assert steps[5]["kernels"] + steps[5]["operations"] <= beside + 5 * photographed


@pytest.mark.parametrize(("method", "waits"), [("splats", 1), ("ngp", 0)])
def test_a_frame_waits_only_to_count_its_splats_pairs(requests, method, waits):
    field = trainer_of(method, requests).field
    for shown in [field, field.cropped(Box(np.eye(4)))] if method == "ngp" else [field]:
        assert requests.of(shown.render, ball_photo(0).camera)["waits"] == waits


def test_a_large_hash_grid_frame_takes_many_short_launches(requests):
    field, camera = trainer_of("ngp", requests).field, ball_photo(0).camera
    assert [requests.of(field.render, camera.resized(side, side))["kernels"] for side in (32, 256)] == [1, 32]


def test_no_garbage_is_collected_while_a_step_is_recorded(requests):
    collecting = []

    def work():
        collecting.append(gc.isenabled())
        if len(collecting) == 2:
            raise MemoryError
        return (torch.empty(1, device=GPU),)

    with pytest.raises(MemoryError):
        GraphedStep(work)()
    assert [*collecting, gc.isenabled()] == [True, False, True]
