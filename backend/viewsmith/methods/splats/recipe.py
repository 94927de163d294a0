"""The settings of a run, from its data and its budget, and how they change as it goes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from viewsmith.datasets.model import Photo
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.kernels.splats import Loss, Rates
from viewsmith.methods.contract import Budget, TrainingSet

OPTIONS = {"splats": "How many splats to grow to. By default it follows the images' size and the time."}
FEWEST_SPLATS, MOST_SPLATS = 64, 20_000_000

_MOST_BY_DEFAULT = 3_000_000  # About 3 GB while they are being regrown
_COARSEST_SIDE = 150  # Photos are shrunk no further than this.


@dataclass(frozen=True)
class Recipe:
    splats: int
    first_share: float = 0.4  # Of `splats`
    rates: Rates = Rates(8e-4, 0.15, 0.012, 0.01, 0.08, 0.01, 0.002, 0.9, 0.98, shrinking=8e-4)
    last_position_share: float = 0.015  # Of the first rate
    last_share: float = 0.25  # The same for the others
    loss: Loss = Loss(1.0, l1=0.02, backdrop=0.5, alpha_weight=0.2, depth_weight=0.0)
    full_size_from: float = 0.5
    growth_until: float = 0.65
    dropped: float = 0.0  # The share of the splats left out of each step, by the end
    exposure_rate: float = 0.0
    cutoff: float = 3e-3
    degree_every: float = 0.1
    degree: int = 3
    drop_until: float = 1

    def rates_at(self, progress: float, warmth: float, focal_px: float) -> Rates:
        position = warmth * self.last_position_share ** (progress**1.5)
        other = warmth * self.last_share ** max(0.0, (progress - self.growth_until) / (1 - self.growth_until))
        rates = self.rates
        return rates._replace(
            **{name: getattr(rates, name) * position for name in Rates._fields[:2]},
            **{name: getattr(rates, name) * other for name in Rates._fields[2:7] + Rates._fields[9:12]},
            thinnest=rates.thinnest / focal_px,
        )

    def loss_at(self, progress: float, shrink: int, gains: list[float]) -> Loss:
        """The scale keeps a splat's gradients about the same when the photos' size changes."""
        red, green, blue = gains
        depth_weight = self.loss.depth_weight * (1 - progress)
        return self.loss._replace(
            scale=shrink, depth_weight=depth_weight, gain_red=red, gain_green=green, gain_blue=blue
        )

    def kept_at(self, progress: float) -> float:
        return 1 - self.dropped * progress if progress < self.drop_until else 1

    def shrink_at(self, progress: float, longest_side: int) -> int:
        """Each halving of the photos' size lasts a quarter as long as the next."""
        shrink = 1
        while progress < self.full_size_from / shrink**2 and longest_side >= 2 * shrink * _COARSEST_SIDE:
            shrink *= 2
        return shrink

    def harmonics_at(self, progress: float) -> int:
        return (min(self.degree, int(progress / self.degree_every)) + 1) ** 2


def expected_steps(budget: Budget, device: torch.device) -> float:
    """A rough figure, which sizes the model. The schedule itself follows the clock."""
    per_second = 500 if device.type == "cuda" else 75 * torch.get_num_threads() ** 0.8
    return budget.steps or per_second * (budget.seconds or 0)


def recipe_for(data: TrainingSet, steps: float) -> Recipe:
    recipe = Recipe(_asked_splats(data) or _suitable_splats(data.photos, steps))
    o = OVERRIDES
    return replace(
        recipe,
        rates=recipe.rates._replace(**{k: v for k, v in o.items() if k in Rates._fields}),
        loss=recipe.loss._replace(**{k: v for k, v in o.items() if k in Loss._fields}),
        **{k: v for k, v in o.items() if hasattr(recipe, k)},
    )


OVERRIDES: dict = {}


def _asked_splats(data: TrainingSet) -> int | None:
    if (text := data.options.get("splats")) is None:
        return None
    if not (text.strip().isdecimal() and FEWEST_SPLATS <= int(text) <= MOST_SPLATS):
        raise ViewsmithError(
            f"The option splats is {text!r}.", f"Give a whole number from {FEWEST_SPLATS} to {MOST_SPLATS}."
        )
    return int(text)


def _suitable_splats(photos: list[Photo], steps: float) -> int:
    sample = photos[:: math.ceil(len(photos) / 16)]
    shown = np.mean([(photo.rgba[::4, ::4, 3] > 0).mean() * photo.rgba[..., 3].size for photo in sample])
    count = 130_000 * (shown / 200_000) ** 0.6 * (steps / 3000) ** 0.5
    return int(np.clip(min(count, 2 * shown), 1000, _MOST_BY_DEFAULT))
