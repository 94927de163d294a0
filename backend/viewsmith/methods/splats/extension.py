"""A trained field takes in more photos: it gets new splats where their depth shows surface that it lacks."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from viewsmith.datasets.model import Photo
from viewsmith.kernels.formulas.splat_layout import BLOCK, STATE_ROWS
from viewsmith.methods.contract import Budget, Tensors, TrainingSet
from viewsmith.methods.splats import cloud, seeds, trainer
from viewsmith.methods.splats.field import SplatField, load_field

_DEPTH_TOLERANCE, _COLOUR_TOLERANCE = 0.05, 0.06
_SEEDS_A_PIXEL = 0.2
_LARGEST_LOGIT = -1.0


def extend(data: TrainingSet, known: int, budget: Budget, device: torch.device, field: Tensors) -> trainer.SplatTrainer:
    """A whole new schedule for a field that has seen only the first `known` photos."""
    earlier, random = load_field(field, device), np.random.default_rng(known)
    table = cloud.to_table(field["splats"])
    table = table[cloud.drawable(table)]
    lacking = [(photo, _lacking(earlier, photo)) for photo in data.photos[known:] if photo.depth is not None]
    # New photos overlap each other, and the field should grow no faster than the dataset.
    most = len(table) * len(lacking) / known / max(1, sum(mask.sum() for _, mask in lacking))
    density = min(_SEEDS_A_PIXEL / math.sqrt(len(lacking) or 1), most)
    parts = [seeds.on_depth(photo, int(density * mask.sum()), data, random, mask) for photo, mask in lacking]
    # What few photos let it learn by heart is loosened: colours that change with the view, and solid splats.
    table[:, cloud.HIGHER_HARMONICS] = 0
    table[:, cloud.OPACITY_LOGIT].clamp_(max=_LARGEST_LOGIT)
    if sum(len(part.positions) for part in parts) >= BLOCK:
        table = torch.cat([table, seeds.splats_at(seeds.joined(parts), random)])
    blocks, fresh = cloud.to_blocks(table), trainer.start(data, budget, device, known)
    state = {"state": torch.zeros(len(blocks), STATE_ROWS, BLOCK)}
    return trainer.resume(data, budget, device, fresh.field.tensors() | {"splats": blocks}, fresh.tensors() | state)


def _lacking(field: SplatField, photo: Photo) -> NDArray[np.bool_]:
    """The pixels where the field has the wrong colour, and no surface at the photo's depth."""
    assert photo.depth is not None
    frame = field.render(photo.camera)
    rgba, depth = frame.rgba.cpu().numpy(), frame.depth.cpu().numpy()
    misplaced = (np.abs(depth - photo.depth) > _DEPTH_TOLERANCE * photo.depth) | (rgba[..., 3] < 0.5)
    miscoloured = np.abs(rgba - photo.rgba / np.float32(255)).max(axis=2) > _COLOUR_TOLERANCE
    return (photo.rgba[..., 3] > 127) & misplaced & miscoloured
