"""A trained run takes in more photos: it gets new splats where their depth shows surface that it lacks."""

import math
import os

import numpy as np
import torch
from numpy.typing import NDArray

from viewsmith.datasets.model import Photo
from viewsmith.kernels.formulas.splat_layout import BLOCK
from viewsmith.methods.contract import Tensors, TrainingSet
from viewsmith.methods.splats import cloud, seeds
from viewsmith.methods.splats.field import SplatField, load_field, standard_detail_for

_DEPTH_TOLERANCE, _COLOUR_TOLERANCE = 0.05, 0.06
_SEEDS_A_PIXEL = float(os.environ.get("SEEDS", 0.2))


def extend(
    data: TrainingSet, known: int, device: torch.device, field: Tensors, trainer: Tensors
) -> tuple[Tensors, Tensors]:
    """The tensors to resume with, when the run has so far had only the first `known` photos."""
    splats, state, added = field["splats"], trainer["state"], data.photos[known:]
    loaded, random = load_field(field, device), np.random.default_rng(known)
    lacking = [(photo, _lacking(loaded, photo)) for photo in added if photo.depth is not None]
    # New photos overlap each other, and the field should grow no faster than the dataset.
    pixels = sum(int(mask.sum()) for _, mask in lacking)
    share = min(_SEEDS_A_PIXEL / math.sqrt(len(added)), len(splats) * BLOCK * len(added) / known / max(pixels, 1))
    parts = [seeds.on_depth(photo, int(share * mask.sum()), data, random, mask) for photo, mask in lacking]
    if sum(len(part.positions) for part in parts) >= BLOCK:
        blocks = cloud.to_blocks(seeds.splats_at(seeds.joined(parts), random))
        splats, state = torch.cat([splats, blocks]), torch.cat([state, state.new_zeros(len(blocks), *state.shape[1:])])
    details = torch.tensor(
        [*field["details"].tolist(), *(standard_detail_for(photo.camera) for photo in added)], dtype=torch.float64
    )
    log_gains = torch.cat([trainer["log_gains"], torch.zeros(len(added), 3)])
    return field | {"splats": splats, "details": torch.stack(details.aminmax())}, trainer | {
        "state": state,
        "log_gains": log_gains,
    }


def _lacking(field: SplatField, photo: Photo) -> NDArray[np.bool_]:
    """The pixels where the field has the wrong colour, and no surface at the photo's depth."""
    assert photo.depth is not None
    frame = field.render(photo.camera)
    rgba, depth = frame.rgba.cpu().numpy(), frame.depth.cpu().numpy()
    misplaced = (np.abs(depth - photo.depth) > _DEPTH_TOLERANCE * photo.depth) | (rgba[..., 3] < 0.5)
    return (
        (photo.rgba[..., 3] > 127)
        & misplaced
        & (np.abs(rgba - photo.rgba / np.float32(255)).max(axis=2) > _COLOUR_TOLERANCE)
    )
