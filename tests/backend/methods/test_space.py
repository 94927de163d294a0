from dataclasses import replace

import numpy as np
import pytest
import torch
from splat_scenes import ball_photo

from viewsmith.datasets.model import Photo
from viewsmith.exchange.camera import look_at
from viewsmith.methods.common import pixels
from viewsmith.methods.common.hull import VisualHull
from viewsmith.methods.common.space import find_space


@pytest.fixture(scope="module")
def photos():
    return [ball_photo(index, depth=True) for index in range(20)]


@pytest.mark.parametrize("with_depth", [False, True])
def test_a_subject_on_transparency_gets_a_tight_cube(photos, with_depth):
    space, bounded = find_space([photo if with_depth else replace(photo, depth=None) for photo in photos], None)
    assert bounded
    assert 0.8 + np.abs(space.centre).max() <= space.radius < 1.1


def test_a_visible_world_is_unbounded_and_centred_on_the_subject():
    space, bounded = find_space([ball_photo(index, sky=True) for index in range(20)], None)
    assert not bounded
    assert np.abs(space.centre).max() < 0.3


def test_something_that_only_one_view_shows_is_not_cut_off(photos):
    aside = replace(photos[0].camera, world_from_camera=look_at(np.array([3.0, 0, 0]), np.array([6.0, 0, 0])))
    assert not find_space([*photos, replace(photos[0], camera=aside)], None)[1]


def test_a_single_stray_pixel_counts(photos):
    wide = replace(photos[0].camera.resized(480, 480), fx=200.0, fy=200.0)
    rgba = np.zeros((480, 480, 4), np.uint8)
    rgba[140:340, 140:340] = 255 * (np.hypot(*(np.indices((200, 200)) - 99.5)) < 56)[..., None]
    assert find_space([*photos, Photo(wide, rgba)], None)[0].radius < 1.1
    rgba[3, 3] = 255
    space, bounded = find_space([*photos, Photo(wide, rgba)], None)
    assert not bounded or space.radius > 1.5


def test_the_hull_keeps_all_of_the_subject_and_little_else(photos):
    kept = np.zeros((32, 32, 32), bool)
    kept[tuple(VisualHull(photos).hull_cells(32, min_views=10).T)] = True
    radii = np.linalg.norm((np.indices(kept.shape) + 0.5) / 16 - 1, axis=0)
    assert kept[radii < 0.8].all()
    assert kept[radii > 1.1].mean() < 0.02


@pytest.mark.parametrize("max_tiles", [1000, 40])
def test_a_drawn_ray_passes_through_the_centre_of_its_pixel(photos, monkeypatch, max_tiles):
    monkeypatch.setattr(pixels, "_MAX_TILES", max_tiles)
    ragged = ball_photo(1, size=29, depth=True)
    batch = pixels.PixelSampler([photos[0], ragged], [photos[0].camera, ragged.camera], torch.device("cpu")).draw(
        500, torch.Generator().manual_seed(0)
    )
    assert not batch.valid.all()
    for view, photo in enumerate([photos[0], ragged]):
        own = batch.valid & (batch.views == view)
        centres, depths = photo.camera.project((batch.rays.origins + batch.rays.directions)[own].double().numpy())
        assert centres % 1 == pytest.approx(0.5, abs=1e-3)
        assert depths == pytest.approx(batch.rays.depth_per_distance[own].numpy(), rel=1e-5)
        columns, rows = centres.astype(int).T
        straight = photo.rgba[rows, columns] / 255
        assert batch.rgba[own, :3].numpy() == pytest.approx(straight[:, :3] * straight[:, 3:], abs=1e-6)
        assert (batch.depth[own].numpy() == photo.depth[rows, columns]).all()
