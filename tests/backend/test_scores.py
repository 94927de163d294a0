import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from viewsmith import scores


def pair(noise):
    random = np.random.default_rng(0)
    truth = 0.7 + 0.3 * np.sin(np.indices((30, 41, 3)).sum(0) / 5)
    return truth.astype(np.float32), (truth + noise * random.normal(size=truth.shape)).clip(0, 1).astype(np.float32)


@pytest.mark.parametrize("noise", [0.002, 0.05, 0.5])
def test_scores_match_scikit_image(noise):
    a, b = (picture.astype(float) for picture in pair(noise))
    ssim = structural_similarity(a, b, gaussian_weights=True, use_sample_covariance=False, data_range=1, channel_axis=2)
    assert scores.ssim(*pair(noise)) == pytest.approx(ssim, abs=1e-5)
    assert scores.psnr(*pair(noise)) == pytest.approx(peak_signal_noise_ratio(a, b, data_range=1))


@pytest.mark.parametrize("score", [scores.psnr, scores.ssim])
def test_masked_pixels_do_not_count(score):
    truth, field = pair(0.05)
    valid = np.indices(truth.shape[:2])[1] > 12
    assert score(np.where(valid[..., None], truth, np.float32(0)), field, valid) == score(truth, field, valid)
