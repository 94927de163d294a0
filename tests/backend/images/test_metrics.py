import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from viewsmith.images import metrics


def pair(noise):
    random = np.random.default_rng(0)
    truth = 0.7 + 0.3 * np.sin(np.indices((30, 41, 3)).sum(0) / 5)
    return truth.astype(np.float32), (truth + noise * random.normal(size=truth.shape)).clip(0, 1).astype(np.float32)


@pytest.mark.parametrize("noise", [0.002, 0.05, 0.5])
def test_scores_match_scikit_image(noise):
    a, b = (picture.astype(float) for picture in pair(noise))
    ssim = structural_similarity(a, b, gaussian_weights=True, use_sample_covariance=False, data_range=1, channel_axis=2)
    assert metrics.ssim(*pair(noise)) == pytest.approx(ssim, abs=1e-5)
    assert metrics.psnr(*pair(noise)) == pytest.approx(peak_signal_noise_ratio(a, b, data_range=1))


@pytest.mark.parametrize("score", [metrics.psnr, metrics.ssim])
def test_masked_pixels_do_not_count(score):
    truth, field = pair(0.05)
    valid = np.indices(truth.shape[:2])[1] > 12
    assert score(np.where(valid[..., None], truth, np.float32(0)), field, valid) == score(truth, field, valid)


@pytest.mark.filterwarnings("error")
def test_a_mask_that_hides_every_pixel_gives_no_psnr_and_no_error():
    """A thin mask can vanish in the preview's small picture, which must not end the training."""
    assert np.isnan(metrics.psnr(*pair(0.05), np.zeros((30, 41), bool)))


@pytest.mark.parametrize("shape", [(11, 11), (12, 16), (40, 27), (13, 70)])
def test_ssim_is_the_mean_over_the_windows_whose_centres_count(shape):
    random = np.random.default_rng(1)
    truth = random.random((*shape, 3), np.float32)
    field, valid = (truth + random.random(truth.shape, np.float32)) / 2, random.random(shape) < 0.7
    valid[5, 5] = True
    filled = np.where(valid[..., None], truth, field).astype(float)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 2}
    _, each = structural_similarity(filled, field.astype(float), full=True, **options)
    assert metrics.ssim(truth, field, valid) == pytest.approx(each[5:-5, 5:-5][valid[5:-5, 5:-5]].mean(), abs=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (30, 4)])
def test_a_picture_smaller_than_the_window_is_scored(shape):
    grey = np.full((*shape, 3), 0.5, np.float32)
    assert metrics.ssim(grey, grey / 2) == pytest.approx((0.25 + 1e-4) / (0.3125 + 1e-4), abs=1e-5)


@pytest.mark.parametrize("score", [metrics.psnr, metrics.ssim])
def test_pictures_of_two_sizes_are_refused(score):
    with pytest.raises(ValueError, match="cannot be scored"):
        score(pair(0)[0], pair(0)[1][1:])
