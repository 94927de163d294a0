import sys

import numpy as np
import pytest
import torch

from viewsmith.images.lpips import Lpips, load_channel_weights, load_lpips

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def pass_through():
    """Five blocks that hand on the three normalised colour channels, weighted 1, 2 and 3."""
    weight = torch.zeros(3, 3, 3, 3)
    weight[:, :, 1, 1] = torch.eye(3)
    return Lpips([[(weight, torch.zeros(3))]] * 5, [torch.tensor([1.0, 2, 3])] * 5)


def flat(features):
    return np.full((32, 32, 3), MEAN + DEVIATION * features, np.float32)


def test_each_block_adds_the_weighted_squares_between_unit_features():
    assert pass_through()(flat([0.6, 0.8, -1]), flat([0, 0, 2])) == pytest.approx(5 * (0.36 + 2 * 0.64 + 3), rel=1e-5)


def test_masked_pixels_neither_count_nor_dilute():
    valid = np.tile(np.arange(32) < 16, (32, 1))
    a, b = flat([1, 0, 0]), flat([0, 1, 0])
    defaced = np.where(valid[..., None], a, 1)
    assert pass_through()(defaced, b, valid) == pytest.approx(pass_through()(a, b))


def test_the_shipped_weights_are_the_published_ones_in_the_order_of_the_blocks():
    weights = load_channel_weights()
    assert [len(each) for each in weights] == [64, 128, 256, 512, 512]
    assert [float(each.sum()) for each in weights] == pytest.approx(
        [6.92599, 8.85833, 17.51501, 51.52132, 47.03485], abs=1e-4
    )


def test_without_the_extra_a_warning_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    notes = []
    assert load_lpips(torch.device("cpu"), notes.append) is None
    assert [(note.topic, "pip install" in note.text) for note in notes] == [("warning", True)]
