"""Rough depth for photographs that have none, from a short run of the hash-grid method."""

import math
import time
from dataclasses import replace

import numpy as np
import torch

from viewsmith.datasets.model import Photo
from viewsmith.methods import ngp
from viewsmith.methods.contract import Budget, TrainingSet

_SHARE = 0.08
_MODE = "ngp"
_NEAR, _FAR = 0.5, 4.0


def photos_with_depth(data: TrainingSet, budget: Budget, device: torch.device, seed: int) -> list[Photo]:
    out = []
    random = np.random.default_rng(0)
    if _MODE == "ngp":
        tr = ngp.start(replace(data, options={}), Budget(steps=int(_SHARE)), device, seed)
        for i in range(int(_SHARE)):
            tr.step(i / _SHARE)
    for photo in data.photos:
        k = math.ceil(max(photo.rgba.shape[:2]) / 100)
        rgba = photo.rgba[k // 2 :: k, k // 2 :: k]
        c = photo.camera
        camera = replace(
            c, width=rgba.shape[1], height=rgba.shape[0], fx=c.fx / k, fy=c.fy / k, cx=c.cx / k, cy=c.cy / k
        )
        if _MODE == "ngp":
            depth = tr.field.render(camera).depth.numpy()
        else:
            depth = np.linalg.norm(c.position) / random.uniform(1 / _FAR, 1 / _NEAR, rgba.shape[:2])
        out.append(Photo(camera, rgba, None if photo.valid is None else photo.valid[k // 2 :: k, k // 2 :: k], depth))
    return out
