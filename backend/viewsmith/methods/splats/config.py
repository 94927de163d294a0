"""The settings of a run, from its data and its budget, and how they change as it goes."""

import math
from dataclasses import dataclass

import numpy as np

from viewsmith.datasets.model import Photo
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.splats.layout import LossWeights, OptimiserParams
from viewsmith.methods.contract import Budget, TrainingSet

OPTIONS = {"splats": "How many splats to grow to. By default it follows the images' size and the time."}
FEWEST_SPLATS, MOST_SPLATS = 64, 20_000_000

FIRST_SHARE = 0.4  # Of the splats, which the rest grow from
GROWTH_UNTIL = 0.65
RATES = OptimiserParams(
    position_by_depth=6e-4,
    position_by_size=0.25,
    log_scale=0.022,
    rotation=0.01,
    opacity_logit=0.08,
    sh_dc=0.012,
    sh_rest=0.003,
    scale_decay=6e-4,
    beta1=0.9,
    beta2=0.98,
    opacity_decay=2.4e-3,
    sh_decay=6e-4,
)

_LAST_POSITION_SHARE, _LAST_SHARE = 0.007, 0.1  # Of the first rates
_FULL_SIZE_FROM = 0.5
_COARSEST_SIDE = 150  # Photos are shrunk no further than this.
_DROPPING_UNTIL = 0.9
_USUAL_PIXELS, _USUAL_STEPS, _USUAL_SPLATS = 200_000, 3000, 145_000  # A job that `RATES` suit
_AMPLE_OVERLAP_TURN = 0.17
_MOST_BY_DEFAULT = 3_000_000
_BYTES_A_SPLAT = 2000  # Half while they are being densified, and half for a step's pairs


@dataclass(frozen=True)
class SplatConfig:
    splats: int
    lr_scale: float  # A factor on the rates
    scale_decay: float  # A factor on that rate
    dropped: float  # The share of the splats left out of each step, at its peak
    decay_scale: float  # A factor on the decay of opacities and harmonics
    l1: float = 0.05
    # Together, about the mean error over backdrops from black to white. With less weight on alpha, a pale colour
    # makes up for too much of it, and a shadow turns grey over a dark plate.
    backdrop: float = 0.6
    alpha_weight: float = 0.75
    depth_weight: float = 0.25

    def rates_at(self, progress: float, warmup: float) -> OptimiserParams:
        position = self.lr_scale * warmup * _LAST_POSITION_SHARE ** (progress**1.5)
        other = self.lr_scale * warmup * _LAST_SHARE ** max(0.0, (progress - GROWTH_UNTIL) / (1 - GROWTH_UNTIL))
        decay = other * self.decay_scale
        return RATES._replace(
            position_by_depth=RATES.position_by_depth * position,
            position_by_size=RATES.position_by_size * position,
            log_scale=RATES.log_scale * other,
            rotation=RATES.rotation * other,
            opacity_logit=RATES.opacity_logit * other,
            sh_dc=RATES.sh_dc * other,
            sh_rest=RATES.sh_rest * other,
            scale_decay=RATES.scale_decay * (other * self.scale_decay),
            opacity_decay=RATES.opacity_decay * decay,
            sh_decay=RATES.sh_decay * decay,
        )

    def loss_at(self, progress: float, downscale: int, gains: list[float]) -> LossWeights:
        """Scaling by `downscale` keeps a splat's gradients about the same when the photos' size changes."""
        return LossWeights(
            downscale, self.l1, self.backdrop, self.alpha_weight, self.depth_weight * (1 - 0.7 * progress), *gains
        )

    def keep_probability_at(self, progress: float) -> float:
        return 1 - self.dropped * progress if progress < _DROPPING_UNTIL else 1.0


def downscale_at(progress: float, photo: Photo) -> int:
    """Each halving of the photos' size ends four times sooner than the one above it."""
    downscale, sides = 1, photo.rgba.shape[:2]
    while (
        progress < _FULL_SIZE_FROM / downscale**2
        and max(sides) >= 2 * downscale * _COARSEST_SIDE
        and min(sides) > 8 * downscale
    ):
        downscale *= 2
    return downscale


def harmonics_at(progress: float) -> int:
    return (min(3, int(progress * 10)) + 1) ** 2


def expected_steps(data: TrainingSet, budget: Budget, device: ComputeDevice) -> float:
    """A rough figure, which sizes the model. The schedule itself follows the clock."""
    # A GPU's figure is estimated from instruction counts.
    per_second = 15.0 * device.processors if device.is_gpu else 80 * device.processors**0.8
    return budget.steps or (budget.seconds or 0) * per_second / (0.2 + 0.8 * _shown_pixels(data) / _USUAL_PIXELS)


def config_for(data: TrainingSet, steps: float, memory_share: float, memory_bytes: float = math.inf) -> SplatConfig:
    pixels, views = _shown_pixels(data), len(data.photos)
    affordable = _USUAL_SPLATS * (pixels / _USUAL_PIXELS) ** 0.6 * (steps / _USUAL_STEPS) ** 0.5
    supported = 0.025 * pixels * views  # Beyond what the photos pin down, more splats add little.
    is_anchored = data.bounded or any(photo.depth is not None for photo in data.photos)
    if not is_anchored:  # Then only photos that overlap pin anything down.
        supported /= max(1.0, _turn_between_photos(data) / _AMPLE_OVERLAP_TURN) ** 3
    suitable = int(np.clip(min(affordable, affordable**0.25 * supported**0.75), 2000, _MOST_BY_DEFAULT))
    fitting = max(FEWEST_SPLATS, memory_bytes / _BYTES_A_SPLAT)
    if (asked := _asked_splats(data)) and asked * memory_share > fitting:
        raise MemoryError
    # Few photos, each seen many times, get learnt by heart, unless silhouettes or depth hold the splats in place.
    overfit_risk = 0.22 * math.log(max(1.0, steps / views / 20)) * math.sqrt(40 / views)
    return SplatConfig(
        splats=max(FEWEST_SPLATS, int((asked or min(suitable, fitting)) * memory_share)),
        lr_scale=min(1.2, (_USUAL_STEPS / steps) ** 0.15),
        scale_decay=min(1.0 if is_anchored else 0.6, 2 * _USUAL_STEPS / steps),
        dropped=min(max(0.0, overfit_risk / 3 - 0.1), 0.2) if is_anchored else min(overfit_risk, 0.7),
        decay_scale=float(np.clip(math.log(steps / views / 30, 4), 0, 1)) if is_anchored else 0.0,
    )


def _shown_pixels(data: TrainingSet) -> float:
    """How many pixels of a typical photo are not transparent."""
    sample = data.photos[:: math.ceil(len(data.photos) / 16)]
    return float(np.mean([(photo.rgba[::5, ::5, 3] > 0).mean() * photo.rgba[..., 3].size for photo in sample]))


def _turn_between_photos(data: TrainingSet) -> float:
    """The typical angle from a photo's axis to the nearest other's, in fields of view."""
    cameras = data.cameras
    forwards = np.array([camera.forward for camera in cameras])
    cosines = [np.sort(forwards @ forward)[-2:][0] for forward in forwards[:: math.ceil(len(cameras) / 100)]]
    fields_of_view = [2 * math.atan(max(camera.width / camera.fx, camera.height / camera.fy) / 2) for camera in cameras]
    return float(np.arccos(np.median(cosines).clip(-1, 1)) / np.median(fields_of_view))


def _asked_splats(data: TrainingSet) -> int | None:
    if (text := data.options.get("splats")) is None:
        return None
    if not (text.strip().isdecimal() and FEWEST_SPLATS <= float(text) <= MOST_SPLATS):
        raise ViewsmithError(
            f"The option splats is {text!r}.", f"Give a whole number from {FEWEST_SPLATS} to {MOST_SPLATS}."
        )
    return int(text)
