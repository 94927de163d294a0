"""From frames to 8-bit levels and heat maps."""

import numpy as np
import pytest
import torch

from viewsmith.exchange.pictures import HEAT_COLOURS, heat_map
from viewsmith.images.convert import levels_over_white, over_white
from viewsmith.kernels.dispatch import straight_levels, straight_levels_in_torch

SHAPES = [(1, 1), (3, 5), (64, 67)]


@pytest.mark.parametrize("convert", [straight_levels, straight_levels_in_torch])
@pytest.mark.parametrize("shape", SHAPES)
def test_levels_are_the_nearest_to_colour_over_the_rounded_alpha(convert, shape):
    rgba = np.random.default_rng(0).uniform(-0.1, 1.1, (*shape, 4)).astype(np.float32)
    levels = np.asarray(convert(torch.from_numpy(rgba)))
    alpha = np.rint(rgba[..., 3:].clip(0, 1) * 255).astype(float)
    colour = np.where(alpha > 0, rgba[..., :3] * (255**2 / alpha.clip(min=1)), 0).clip(0, 255)
    np.testing.assert_array_equal(levels[..., 3:], alpha)
    assert np.abs(levels[..., :3] - colour).max() < 0.5001


def test_every_level_and_alpha_composites_exactly_over_white():
    level, alpha = np.indices((256, 256))
    rgba = np.dstack([level, 255 - level, level // 2, alpha]).astype(np.uint8)[::-1]
    exact = 1 - (1 - rgba[..., :3] / 255) * (rgba[..., 3:] / 255)
    np.testing.assert_allclose(over_white(rgba), exact, rtol=0, atol=2e-7)
    np.testing.assert_array_equal(levels_over_white(rgba), np.rint(exact * 255))


def test_the_heat_is_that_of_the_worst_channel_in_either_direction():
    truth, field = np.array([[[[9, 9, 9], [0, 0, 16], [9, 255, 9]]], [[[9, 9, 9], [3, 0, 0], [9, 0, 255]]]], np.uint8)
    for pair in ((truth, field), (field, truth)):
        np.testing.assert_array_equal(heat_map(*pair)[0], [HEAT_COLOURS[index] for index in (0, 1, -1)])
