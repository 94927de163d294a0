import numpy as np
import pytest

from viewsmith.rendering.linear import linear_premultiplied

SHAPES = [(1, 1), (3, 5), (64, 67)]


@pytest.mark.parametrize("shape", SHAPES)
def test_frames_undo_the_view_as_blenders_side_does(view, shape):
    random = np.random.default_rng(0)
    colour, alpha = random.uniform(-0.1, 1.1, (*shape, 3)).astype(np.float32), random.random((*shape, 1)).round(1)
    expected = np.dstack([view.linear_from_display(colour) * alpha, alpha])
    found = linear_premultiplied(view, np.dstack([colour * alpha, alpha]), channels=5)
    np.testing.assert_allclose(found[..., :4], expected, rtol=1e-4, atol=1e-6)
