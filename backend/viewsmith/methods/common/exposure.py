"""Exposure and white balance that differ from one photograph to the next."""

from torch import Tensor

_RATE = 0.02


class Exposures:
    """A gain for each photo and channel. They average to none, so new views need no gain of their own."""

    def __init__(self, log_gains: Tensor) -> None:
        self.log_gains = log_gains  # [photos, 3]
        self.sums = log_gains.new_zeros(len(log_gains), 6)  # Of `batch.exposure_terms`, since the last `learn`

    def learn(self) -> None:
        """Move each gain a little way towards its least-squares fit."""
        self.log_gains.addcdiv_(self.sums[:, :3], self.sums[:, 3:] + 1, value=_RATE)
        self.log_gains -= self.log_gains.mean(dim=0)
        self.sums.zero_()
