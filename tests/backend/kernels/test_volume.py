import math

import ngp_oracle
import pytest
import torch

from viewsmith.kernels.formulas import volume

DENSITIES = torch.tensor([0.1, 0.2, 0.5, 4, 0.05], dtype=torch.float64)
COLOURS = torch.tensor([0.9, 0.85, 0.8, 0.9, 0.3], dtype=torch.float64)


def weights_by_formula(thicknesses):
    weights, transmittance = [], 1.0
    for optical_depth in thicknesses:
        weight, transmittance = volume.absorb(transmittance, optical_depth)
        weights.append(weight)
    return torch.stack(weights)


def weights_by_oracle(thicknesses):
    return ngp_oracle.composite(thicknesses)[0]


@pytest.mark.parametrize("weights_of", [weights_by_formula, weights_by_oracle])
class TestCompositing:
    @pytest.mark.parametrize(
        ("spacing", "expected", "colour", "left"),
        [
            (0.2, [0.0198, 0.0384, 0.0896, 0.4693, 0.0038], 0.5457, 0.3791),
            (0.1, [0.0100, 0.0196, 0.0473, 0.3043, 0.0031], 0.3383, 0.6157),
        ],
    )
    def test_worked_values(self, weights_of, spacing, expected, colour, left):
        weights = weights_of(DENSITIES * spacing)
        assert weights.tolist() == pytest.approx(expected, abs=5e-5)
        assert float(weights @ COLOURS) == pytest.approx(colour, abs=5e-5)
        assert float(1 - weights.sum()) == pytest.approx(left, abs=5e-5)

    @pytest.mark.parametrize("samples", [3, 2000])
    def test_uniform_fog_has_the_opacity_of_its_optical_depth(self, weights_of, samples):
        weights = weights_of(torch.full((samples,), 0.7 * 2 / samples, dtype=torch.float64))
        assert float(weights.sum()) == pytest.approx(1 - math.exp(-0.7 * 2))
