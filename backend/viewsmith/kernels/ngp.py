"""What the hash grid's loops give back, on any device. `formulas.ngp.layout` describes the arrays."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from viewsmith.kernels.formulas.ngp.layout import (
    OVERFLOWED,
    StepParams,
)

ALIGNMENT = 16  # Tapes, and the tensors that Adam updates, hold a multiple of this many rows and elements.


@dataclass(frozen=True, eq=False)
class Trace:
    rays: Tensor  # [rays, RAY_COLUMNS]
    pixels: Tensor  # [rays, PIXEL_COLUMNS]
    last: Tensor  # [rays] int32, each ray's last slot on the tape
    samples: Tensor  # [], how many were evaluated

    @property
    def complete(self) -> Tensor:
        """[rays]: False where the tape filled up first. Such a ray's pixel is unfinished and gives no gradient."""
        return self.last != OVERFLOWED


class TrainStep(Protocol):
    def __call__(self, params: StepParams) -> tuple[Tensor, Tensor]:
        """Draw a batch of at most `most_rays`, and add to the buffers' gradient and stats.

        Returns an estimate of the mean squared error over all pixels, and the number of samples, which the next call
        may overwrite. Rays that find the tape full teach nothing, and that number then shows the batch to be too large.
        """
