"""The model's sizes and the paper's ablations, each of which is an `--option`."""

from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any

import torch
from torch import Tensor

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.kernels.device import ComputeDevice


def _option(paper: float, least: float, most: float, meaning: str) -> Any:
    return field(default=paper, metadata={"range": (least, most), "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's."""

    layers: int = _option(8, 1, 16, "Layers that see the position alone")
    width: int = _option(256, 2, 1024, "Channels in each of those layers")
    position_bands: int = _option(10, 0, 20, "L of the position's encoding; 0 is no encoding")
    direction_bands: int = _option(4, 0, 20, "L of the direction's encoding; 0 is no encoding")
    view_direction: int = _option(1, 0, 1, "0 makes colour the same from every side")
    coarse_samples: int = _option(64, 2, 1024, "Stratified samples on each ray")
    fine_samples: int = _option(128, 0, 1024, "Further samples where the coarse network sees matter; 0 is no hierarchy")
    rays: int = _option(4096, 1, 2**20, "Rays in each step")
    rate: float = _option(5e-4, 0, 1, "Adam's first learning rate; it falls to a tenth")
    density_noise: float = _option(1.0, 0, 100, "Deviation of the training noise, in scenes without transparency")
    views: int = _option(0, 0, 10**6, "Train on only this many views, evenly spaced; 0 is all")

    def __post_init__(self) -> None:
        for option in fields(self):
            least, most = option.metadata["range"]
            if not least <= getattr(self, option.name) <= most:
                raise ValueError(f"{option.name} must be from {least} to {most}")

    def as_tensor(self) -> Tensor:
        return torch.tensor(astuple(self), dtype=torch.float64)

    @classmethod
    def from_tensor(cls, stored: Tensor) -> "Settings":
        numbers = stored.nan_to_num(-1).flatten().tolist()
        return cls(*(kind(number) for kind, number in zip(_KINDS.values(), numbers, strict=True)))


PRESETS = {
    "paper": Settings(),
    "small": Settings(layers=4, width=64, position_bands=7, coarse_samples=24, fine_samples=24, rays=512, rate=5e-3),
}
OPTIONS = {"preset": "paper or small; the default is small on a CPU and paper elsewhere"}
OPTIONS |= {option.name: option.metadata["meaning"] for option in fields(Settings)}

_KINDS: dict[str, Any] = {option.name: option.type for option in fields(Settings)}


def settings_from(options: dict[str, str], device: ComputeDevice) -> Settings:
    preset = options.get("preset", "paper" if device.is_gpu else "small")
    if preset not in PRESETS:
        raise ViewsmithError(f"There is no preset called {preset!r}.", f"Use one of: {', '.join(PRESETS)}.")
    settings = PRESETS[preset]
    for name in options.keys() - {"preset"}:
        try:
            settings = replace(settings, **{name: _KINDS[name](options[name])})
        except ValueError as error:
            raise ViewsmithError(
                f"--option {name}={options[name]} is not valid: {error}.", f"Give a number. {OPTIONS[name]}."
            ) from error
    return settings
