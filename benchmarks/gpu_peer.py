"""gsplat 1.5.3 on a GPU, as a peer for `speed.py`.

    python benchmarks/gpu_peer.py DATASET --result FILE.json [--downscale K] [--seconds S] [--splats RUN]

The strategy, rates and loss are the defaults of gsplat's examples/simple_trainer.py. It departs from that only in
gsplat's favour: the photos stay on the GPU, no step reads its loss back, and a dataset without points starts with
random ones inside the subject's cube. In place of the package fused-ssim, torch.compile fuses the SSIM.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from speed_profile import seconds_each
from torch import Tensor

from viewsmith.datasets import load_dataset
from viewsmith.datasets.model import Dataset, Photo, Points
from viewsmith.datasets.photos import load_photos
from viewsmith.evaluation.evaluator import Evaluator
from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.run_record import read_record
from viewsmith.exchange.files.splat_ply import DILATION
from viewsmith.exchange.process.events import ignore
from viewsmith.images import metrics
from viewsmith.images.convert import levels_over_white
from viewsmith.kernels.device import ComputeDevice
from viewsmith.methods.common.space import find_space
from viewsmith.methods.contract import Budget, RenderOutput
from viewsmith.methods.splats import cloud
from viewsmith.methods.splats import method as splats
from viewsmith.runs.checkpoint import read_tensors
from viewsmith.runs.model import Model
from viewsmith.training.job import training_set

gsplat: Any = import_module("gsplat")

GPU = ComputeDevice.named("cuda:0")
DEVICE = GPU.tensors
_STEPS, _STEPS_A_DEGREE, _RANDOM_POINTS, _TIMED_STEPS = 30_000, 1000, 100_000, 200
_RATES = {"means": 1.6e-4, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 2.5e-3 / 20}
_LAST_MEANS_SHARE, _FIRST_OPACITY, _SSIM_SHARE = 0.01, 0.1, 0.2
_STRATEGY_STEPS = ("refine_start_iter", "refine_stop_iter", "reset_every", "refine_every")
_BELL = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
_TAPS = tuple((_BELL / _BELL.sum()).tolist())

Loss = Callable[[Tensor, Tensor], Tensor]


class Shot(NamedTuple):
    """A camera as `gsplat.rasterization` takes it: x right, y down, z ahead."""

    viewmats: Tensor
    Ks: Tensor
    width: int
    height: int

    @classmethod
    def of(cls, camera: Camera) -> "Shot":
        view = np.linalg.inv(camera.world_from_camera @ np.diag([1, -1, -1, 1]))
        lens = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
        return cls(_on_device(view)[None], _on_device(lens)[None], camera.width, camera.height)


def _on_device(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(DEVICE, torch.float32)


def _blurred(planes: Tensor) -> Tensor:
    for axis in (1, 2):
        length = planes.shape[axis] - len(_TAPS) + 1
        planes = sum(planes.narrow(axis, start, length) * tap for start, tap in enumerate(_TAPS))  # type: ignore[assignment]
    return planes


def l1_loss(found: Tensor, wanted: Tensor) -> Tensor:
    return (found - wanted).abs().mean()


@torch.compile
def usual_loss(found: Tensor, wanted: Tensor) -> Tensor:
    a, b, squares, product = _blurred(torch.stack([found, wanted, found**2 + wanted**2, found * wanted]))
    brightness = (2 * a * b + 0.01**2) / (a * a + b * b + 0.01**2)
    structure = (2 * (product - a * b) + 0.03**2) / (squares - a * a - b * b + 0.03**2)
    return torch.lerp(l1_loss(found, wanted), 1 - (brightness * structure).mean(), _SSIM_SHARE)


class Peer:
    """`stretch` shortens the schedule, as the example's `steps_scaler` does."""

    def __init__(self, table: Tensor, photos: list[Photo], stretch: float = 1.0, dilation: float = DILATION) -> None:
        self._options = {"eps2d": dilation, "packed": False}
        columns = cloud.POSITION, cloud.LOG_SCALE, cloud.QUATERNION, cloud.OPACITY_LOGIT
        colours = table[:, cloud.BASE_COLOUR.start :].unflatten(1, (16, 3))
        parts = [*(table[:, each] for each in columns), colours[:, :1], colours[:, 1:]]
        self.splats = {name: torch.nn.Parameter(part.contiguous()) for name, part in zip(_RATES, parts, strict=True)}
        self._optimisers = {
            name: torch.optim.Adam([self.splats[name]], rate, eps=1e-15, fused=True) for name, rate in _RATES.items()
        }
        places = np.array([photo.camera.position for photo in photos])
        self._extent = 1.1 * float(np.linalg.norm(places - places.mean(0), axis=1).max())
        self._strategy, self._steps_a_degree = gsplat.DefaultStrategy(), max(1, int(_STEPS_A_DEGREE * stretch))
        for name in _STRATEGY_STEPS:
            setattr(self._strategy, name, max(1, int(getattr(self._strategy, name) * stretch)))
        self._strategy.check_sanity(self.splats, self._optimisers)
        self._state = self._strategy.initialize_state(scene_scale=self._extent)
        self._shots, self._order = [Shot.of(photo.camera) for photo in photos], list[int]()
        self._images = [torch.from_numpy(levels_over_white(photo.rgba)).to(DEVICE) for photo in photos]
        self._masks = [None if photo.valid is None else torch.tensor(photo.valid, device=DEVICE) for photo in photos]

    def over_white(self, shot: Shot, degree: int = 3) -> tuple[Tensor, dict[str, Any]]:
        each = self.splats
        shapes = each["means"], each["quats"], each["scales"].exp(), each["opacities"].sigmoid()
        colours = torch.cat([each["sh0"], each["shN"]], 1)
        accumulated, alpha, facts = gsplat.rasterization(
            *shapes, colours, **shot._asdict(), sh_degree=degree, **self._options
        )
        return (accumulated + (1 - alpha))[0], facts

    def step(self, step: int, progress: float, loss: Loss = usual_loss) -> None:
        self._order = self._order or torch.randperm(len(self._shots)).tolist()
        view = self._order.pop()
        found, facts = self.over_white(self._shots[view], min(step // self._steps_a_degree, 3))
        wanted, valid = self._images[view] / 255, self._masks[view]
        self._strategy.step_pre_backward(self.splats, self._optimisers, self._state, step, facts)
        loss(found if valid is None else torch.where(valid[..., None], found, wanted), wanted).backward()
        self._optimisers["means"].param_groups[0]["lr"] = _RATES["means"] * self._extent * _LAST_MEANS_SHARE**progress
        for optimiser in self._optimisers.values():
            optimiser.step()
            optimiser.zero_grad()
        self._strategy.step_post_backward(self.splats, self._optimisers, self._state, step, facts, packed=False)

    @torch.no_grad()
    def render(self, camera: Camera) -> RenderOutput:
        """Opaque, since it has learnt only how things look over white."""
        colour = self.over_white(Shot.of(camera))[0].clamp(0, 1)
        return RenderOutput(torch.nn.functional.pad(colour, (0, 1), value=1.0), colour.new_zeros(colour.shape[:2]))


def first_splats(points: Points | None) -> Tensor:
    """As wide as the distance to their three nearest neighbours."""
    positions, colours = torch.rand(2, _RANDOM_POINTS, 3, device=DEVICE)
    positions = positions * 2 - 1
    if points is not None:
        positions, colours = _on_device(points.positions), _on_device(points.colours) / 255
    exactly = "donot_use_mm_for_euclid_dist" if points is not None else "use_mm_for_euclid_dist"
    near = [
        torch.cdist(some, positions, compute_mode=exactly).topk(4, largest=False)[0] for some in positions.split(1024)
    ]
    table = positions.new_zeros(len(positions), cloud.HIGHER_HARMONICS.stop)
    table[:, cloud.POSITION], table[:, cloud.BASE_COLOUR] = positions, cloud.base_coefficients(colours)
    table[:, cloud.LOG_SCALE] = torch.cat(near)[:, 1:].square().mean(1, keepdim=True).clamp_min(1e-14).log() / 2
    table[:, cloud.QUATERNION].uniform_()
    table[:, cloud.OPACITY_LOGIT] = np.log(_FIRST_OPACITY / (1 - _FIRST_OPACITY))
    return table


def settled_seconds(step: Callable[[int], object]) -> float:
    seconds_each(step, _TIMED_STEPS, GPU)
    return seconds_each(step, _TIMED_STEPS, GPU)


def trial_pace(photos: list[Photo], points: Points | None) -> float:
    """The seconds that an early step takes. This also compiles everything."""
    peer = Peer(first_splats(points), photos)
    return settled_seconds(lambda step: peer.step(step, 0.0))


def train(photos: list[Photo], points: Points | None, seconds: float | None, stretch: float) -> tuple[Peer, int]:
    started, peer = time.monotonic(), Peer(first_splats(points), photos, stretch)
    for step in count():
        progress = (time.monotonic() - started) / seconds if seconds else step / _STEPS
        if progress >= 1:
            break
        peer.step(step, progress)
    torch.cuda.synchronize()
    return peer, step


def steps_on_the_same_splats(run: Path, dataset: Dataset) -> dict[str, float]:
    """Late steps, when neither adds splats any more. Viewsmith's loss has no SSIM, so gsplat is also timed without."""
    record = read_record(run)
    data = training_set(record, dataset, load_photos(dataset.usable("train"), record.downscale))
    field, state = read_tensors(run, "field"), read_tensors(run, "trainer")
    table = cloud.to_table(field["splats"])
    ours = splats.resume(data, Budget(record.budget_seconds, record.budget_steps), GPU, field, state)
    peer = Peer(
        table[cloud.drawable(table)].to(DEVICE), data.photos, dilation=ours.field.dilation_for(data.photos[0].camera)
    )
    return {
        "step_seconds": settled_seconds(lambda _: peer.step(_STEPS, 1.0)),
        "step_seconds_without_ssim": settled_seconds(lambda _: peer.step(_STEPS, 1.0, l1_loss)),
        "our_step_seconds": settled_seconds(lambda _: ours.step(0.95)),
    }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    launched, dataset = time.monotonic(), load_dataset(options.dataset)
    photos = load_photos(dataset.usable("train"), options.downscale)
    space, _ = find_space(photos, dataset.points)
    photos, points = list(map(space.photo, photos)), dataset.points and space.points(dataset.points)
    torch.manual_seed(0)
    pace = trial_pace(photos, points)
    started, stretch = time.monotonic(), options.seconds / pace / _STEPS if options.seconds else 1.0
    peer, steps = train(photos, points, options.seconds, stretch)
    seconds, views = time.monotonic() - started, dataset.held_out()

    evaluator = Evaluator(Model(peer, space), views, options.downscale)  # type: ignore[arg-type]
    psnr = evaluator.score({"psnr": metrics.psnr}, ignore)["psnr"]
    shots = [Shot.of(space.camera(view.camera.downscaled(options.downscale))) for view in views]
    with torch.no_grad():
        frame_seconds = settled_seconds(lambda index: peer.over_white(shots[index % len(shots)]))
    result = {"name": "gsplat", "seconds": options.seconds or seconds, "steps": steps, "psnr": psnr}
    result |= {"start_seconds": started - launched, "frame_seconds": frame_seconds}
    result["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # As Linux counts it
    result["facts"] = [
        f"{len(peer.splats['means']):,} splats",
        f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB on the GPU",
    ]
    return result | (steps_on_the_same_splats(options.splats, dataset) if options.splats else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--result", type=Path, required=True)
    parser.add_argument("--downscale", type=float, default=1)
    parser.add_argument("--seconds", type=float, help="by default, all 30,000 steps")
    parser.add_argument("--splats", type=Path, metavar="RUN", help="also time a step of each trainer on its splats")
    options = parser.parse_args()
    options.result.write_text(json.dumps(measure(options)))
