"""LPIPS 0.1 on VGG16 (Zhang et al. 2018): how different two pictures look to people. Lower is closer."""

import threading
from dataclasses import dataclass
from importlib import resources

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.process.events import EventSink, Note
from viewsmith.images.extras import import_extra

BACKBONE = "timm/vgg16.tv_in1k"
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # Its convolutions, between poolings.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's.
_SMALLEST_SIDE = 2 ** (len(_BLOCKS) - 1)
_ONE_AT_A_TIME = threading.Lock()  # The features of one large picture take gigabytes.


@dataclass(frozen=True, eq=False)
class Lpips:
    convolutions: list[list[tuple[Tensor, Tensor]]]  # Weight and bias, block by block.
    channel_weights: list[Tensor]  # [channels], for each block's output.

    def __call__(self, a: NDArray[np.float32], b: NDArray[np.float32], valid: NDArray[np.bool_] | None = None) -> float:
        """Pictures are [height, width, 3], from 0 to 1; `valid` [height, width] picks the pixels."""
        if min(a.shape[:2]) < _SMALLEST_SIDE:
            raise ViewsmithError(
                f"LPIPS needs pictures of {_SMALLEST_SIDE} pixels a side or more.", "Score without it."
            )
        with _ONE_AT_A_TIME, torch.no_grad():
            return self._distance(a, b, valid)

    def _distance(self, a: NDArray[np.float32], b: NDArray[np.float32], valid: NDArray[np.bool_] | None) -> float:
        device = self.channel_weights[0].device
        valid = np.ones(a.shape[:2], bool) if valid is None else valid
        counts = torch.tensor(valid[None], dtype=torch.float32, device=device)
        pair = (np.stack([np.where(valid[..., None], a, b), b]) - _MEAN) / _DEVIATION
        features = torch.tensor(pair, dtype=torch.float32, device=device).permute(0, 3, 1, 2)
        distance = 0.0
        for depth, (block, channel_weights) in enumerate(zip(self.convolutions, self.channel_weights, strict=True)):
            if depth:
                features, counts = functional.max_pool2d(features, 2), functional.avg_pool2d(counts, 2)
            for weight, bias in block:
                features = functional.conv2d(features, weight, bias, padding=1).relu_()
            first, second = (each / (each.norm(dim=0) + 1e-10) for each in features)
            differences = first.sub_(second).square_().permute(1, 2, 0) @ channel_weights
            distance += float((differences * counts).sum() / counts.sum().clamp_min(1e-9))
        return distance


def load_lpips(device: torch.device, report: EventSink) -> Lpips | None:
    """The metric; or None, after a warning that says why, if its weights cannot be had."""
    try:
        channel_weights = [weights.to(device) for weights in load_channel_weights()]
        with safetensors.safe_open(_backbone_file(report), "pt") as file:

            def convolution(index: int) -> tuple[Tensor, Tensor]:
                weight, bias = (file.get_tensor(f"features.{index}.{part}").to(device) for part in ("weight", "bias"))
                return weight, bias

            return Lpips([[convolution(index) for index in block] for block in _BLOCKS], channel_weights)
    except ViewsmithError as error:
        report(Note(f"LPIPS is left out. {error}", "warning"))
        return None


def load_channel_weights() -> list[Tensor]:
    """The authors' published ones, which are shipped with their licence."""
    weights = safetensors.torch.load(resources.files(__package__).joinpath("lpips_vgg.safetensors").read_bytes())
    return [weights[f"lin{block}"] for block in range(len(_BLOCKS))]


def _backbone_file(report: EventSink) -> str:
    hub = import_extra("huggingface_hub", "It")
    if isinstance(cached := hub.try_to_load_from_cache(BACKBONE, "model.safetensors"), str):
        return cached
    report(Note(f"Downloading {BACKBONE} from Hugging Face for LPIPS (550 MB, once)."))
    try:
        return hub.hf_hub_download(BACKBONE, "model.safetensors")
    except Exception as error:  # Each HTTP library has kinds of its own.
        raise ViewsmithError(f"{BACKBONE} cannot be downloaded ({error}).", "Check the connection.") from error
