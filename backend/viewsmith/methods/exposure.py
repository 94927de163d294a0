"""Exposure and white balance that differ from one photograph to the next."""

import torch
from torch import Tensor

_RATE = 0.02


class Exposures:
    """A gain for each photo and channel. They average to none, so new views need no gain of their own."""

    def __init__(self, log_gains: Tensor) -> None:
        self.log_gains = log_gains  # [photos, 3]

    def gains(self, views: Tensor) -> Tensor:
        return self.log_gains.index_select(0, views).exp()

    def learn(self, views: Tensor, shown: Tensor, target: Tensor) -> None:
        """Move each gain a little way towards its least-squares fit. `shown` [pixels, 3] already has the gain."""
        sums = self.log_gains.new_zeros(len(self.log_gains), 6)
        sums.index_add_(0, views, torch.cat([shown * (target - shown), shown * shown], dim=1))
        self.log_gains += _RATE * sums[:, :3] / (sums[:, 3:] + 1)
        self.log_gains -= self.log_gains.mean(dim=0)
