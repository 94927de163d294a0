"""The scene as a function: a position and a viewing direction give a density and a colour (the paper's figure 7)."""

import math

import torch
from torch import Tensor, nn

from viewsmith.methods.nerf.settings import Settings

_FIRST_DENSITY = 0.5


def positional_encoding(values: Tensor, bands: int) -> Tensor:
    """Equation 4: each coordinate p in [-1, 1] becomes sin(2^k π p), cos(2^k π p) for every k below `bands`.

    A network learns smooth functions of its input. Of these waves, sharp detail is a smooth function.
    """
    if bands == 0:
        return values
    angles = values[..., None] * (math.pi * 2.0 ** torch.arange(bands, device=values.device))
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-3)


class Network(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        position_size = 6 * settings.position_bands or 3
        direction_size = (6 * settings.direction_bands or 3) if settings.view_direction else 0
        self.skip = settings.layers // 2 + 1  # Of eight layers, the position joins the output of the fifth.
        inputs = [position_size] + [width + position_size * (index == self.skip) for index in range(1, settings.layers)]
        self.trunk = nn.ModuleList(nn.Linear(size, width) for size in inputs)
        self.to_density = nn.Linear(width, 1)
        self.to_feature = nn.Linear(width, width)
        self.with_direction = nn.Linear(width + direction_size, width // 2)
        self.to_colour = nn.Linear(width // 2, 3)

    def initialise(self, generator: torch.Generator) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                nn.init.zeros_(layer.bias)
        # A density that starts below zero everywhere gets no gradient through its ReLU, and never recovers.
        nn.init.constant_(self.to_density.bias, _FIRST_DENSITY)

    def forward(self, positions: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """`positions` [rays, samples, 3] and unit `directions` [rays, 3].

        Returns the density before its ReLU [rays, samples], and the colour [rays, samples, 3].
        """
        encoded = positional_encoding(positions, self.settings.position_bands)
        hidden = encoded
        for index, layer in enumerate(self.trunk):
            if index == self.skip:
                hidden = torch.cat([hidden, encoded.to(hidden.dtype)], dim=-1)
            hidden = layer(hidden).relu_()
        # Density never sees the direction, so that all views must agree on the shape.
        raw_density = self.to_density(hidden)[..., 0]
        feature = self.to_feature(hidden)
        if self.settings.view_direction:
            seen_from = positional_encoding(directions, self.settings.direction_bands).to(feature.dtype)
            feature = torch.cat([feature, seen_from[:, None].expand(-1, positions.shape[1], -1)], dim=-1)
        colour = self.to_colour(self.with_direction(feature).relu_())
        return raw_density.float(), colour.float().sigmoid()
