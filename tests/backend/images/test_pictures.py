"""From frames to 8-bit levels, linear colour and files."""

import threading

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from viewsmith.exchange.events import ignore
from viewsmith.exchange.pictures import HEAT_COLOURS, heat_map
from viewsmith.exchange.view_table import SIDE, LogScale, ViewTable, lattice
from viewsmith.images.encoding import write_float_tiff, write_png
from viewsmith.images.threads import Stage, in_threads
from viewsmith.kernels.levels import straight_levels, straight_levels_in_torch
from viewsmith.pictures import levels_over_white, over_white
from viewsmith.rendering.linear import linear_premultiplied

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


@pytest.fixture(scope="module")
def view():
    scale, mixing = LogScale(0.01, 4), np.array([[0.8, 0.1, 0.0], [0.2, 0.7, 0.1], [0.0, 0.2, 0.9]], np.float32)
    return ViewTable(scale, lattice(SIDE) ** 1.3 @ mixing)


@pytest.mark.parametrize("shape", SHAPES)
def test_frames_undo_the_view_as_blenders_side_does(view, shape):
    random = np.random.default_rng(0)
    colour, alpha = random.uniform(-0.1, 1.1, (*shape, 3)).astype(np.float32), random.random((*shape, 1)).round(1)
    expected = np.dstack([view.linear_from_display(colour) * alpha, alpha])
    from_straight = linear_premultiplied(view, np.dstack([colour, alpha]), is_straight=True)
    from_premultiplied = linear_premultiplied(view, np.dstack([colour * alpha, alpha]), is_straight=False, channels=5)
    for found in (from_straight, from_premultiplied[..., :4]):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_other_libraries_read_our_files_exactly(tmp_path, shape):
    random = np.random.default_rng(0)
    rgba, depth = random.integers(0, 256, (*shape, 4), np.uint8), random.random(shape, np.float32)[::-1] * 1e10
    write_png(tmp_path / "a.png", rgba, {"Name": "value"})
    write_float_tiff(tmp_path / "a.tif", depth)
    with Image.open(tmp_path / "a.png") as colour, Image.open(tmp_path / "a.tif") as plane:
        assert colour.info == {"Name": "value"}
        np.testing.assert_array_equal(colour, rgba)
        np.testing.assert_array_equal(plane, depth)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), depth)


def test_threads_keep_the_order_and_draw_only_what_memory_allows():
    drawn, finished, second_is_drawn = [], [], threading.Event()

    def items():
        for item in range(20):
            drawn.append(item)
            if item == 1:
                second_is_drawn.set()
            assert len(drawn) - len(finished) <= 2
            yield item

    def work(item):
        assert second_is_drawn.wait(30)
        return -item

    for outcome in in_threads(work, items(), Stage("Huge", 20, 10**12), ignore):
        finished.append(outcome)
    assert finished == [-item for item in range(20)]
