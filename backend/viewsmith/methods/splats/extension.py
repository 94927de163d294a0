"""A trained field takes in more photos: it gets new splats where their depth shows surface that it lacks."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from viewsmith.datasets.model import Photo
from viewsmith.kernels.device import ComputeDevice
from viewsmith.kernels.formulas.splats.layout import BLOCK, PARAMETER_ROWS, STATE_ROWS
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.splats import cloud, initialise, trainer
from viewsmith.methods.splats.checkpoint import PARAMETERS
from viewsmith.methods.splats.field import SplatField, load_field

_DEPTH_TOLERANCE, _COLOUR_TOLERANCE = 0.05, 0.06
_SEEDS_A_PIXEL = 0.2
_LARGEST_LOGIT = -1.0


def extend(
    data: TrainingSet, budget: Budget, device: ComputeDevice, field: Tensors, stored: Tensors, *, afresh: bool
) -> trainer.SplatTrainer:
    """Resume a run that has seen only the first of the photos.

    `afresh` gives it a whole new schedule. That ends better, if it is long enough to win back what it undoes at first.
    """
    known, splats = len(stored["log_gains"]), field[PARAMETERS]
    added = _new_splats(data, known, load_field(field, device))
    fresh = trainer.start(data, budget, device, known)
    if afresh:
        # What few photos let it learn by heart is loosened: colours that change with the view, and solid splats.
        splats[:, cloud.HIGHER_HARMONICS] = 0
        splats[:, cloud.OPACITY_LOGIT].clamp_(max=_LARGEST_LOGIT)
        stored = fresh.tensors() | {"state": torch.zeros_like(stored["state"])}
    stored |= {
        "state": torch.cat([stored["state"], torch.zeros(len(added), STATE_ROWS, BLOCK)]),
        "log_gains": pad(stored["log_gains"], (0, 0, 0, len(data.photos) - len(stored["log_gains"]))),
    }
    return trainer.resume(
        data, budget, device, fresh.field.tensors() | {PARAMETERS: torch.cat([splats, added])}, stored
    )


def _new_splats(data: TrainingSet, known: int, field: SplatField) -> Tensor:
    """In blocks."""
    random = np.random.default_rng(known)
    lacking = [(photo, _lacking(field, photo)) for photo in data.photos[known:] if photo.depth is not None]
    # New photos overlap each other, and the field should grow no faster than the dataset.
    most = len(field.parameters) * BLOCK * len(lacking) / known / max(1, sum(mask.sum() for _, mask in lacking))
    density = min(_SEEDS_A_PIXEL / math.sqrt(len(lacking) or 1), most)
    parts = [initialise.on_depth(photo, int(density * mask.sum()), data, random, mask) for photo, mask in lacking]
    if sum(len(part.positions) for part in parts) < BLOCK:
        return torch.empty(0, PARAMETER_ROWS, BLOCK)
    return cloud.to_blocks(initialise.splats_at(initialise.joined(parts), random))


def _lacking(field: SplatField, photo: Photo) -> NDArray[np.bool_]:
    """The pixels where the field has the wrong colour, and no surface at the photo's depth."""
    assert photo.depth is not None
    frame = field.render(photo.camera)
    rgba, depth = frame.rgba.cpu().numpy(), frame.depth.cpu().numpy()
    misplaced = (np.abs(depth - photo.depth) > _DEPTH_TOLERANCE * photo.depth) | (rgba[..., 3] < 0.5)
    miscoloured = np.abs(rgba - photo.rgba / np.float32(255)).max(axis=2) > _COLOUR_TOLERANCE
    return (photo.rgba[..., 3] > 127) & misplaced & miscoloured
