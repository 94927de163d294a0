"""How the hash-grid field's data lies in memory, on every device.

The fields of these tuples are tensors, or NumPy's views of them on their way into the CPU's loops.
"""

from itertools import accumulate
from typing import Any, NamedTuple

LEVELS = 8
LEVEL_FEATURES = 4
FEATURES = LEVELS * LEVEL_FEATURES
HIDDEN = 64
OUTPUTS = 16

# (inputs, outputs) of five layers without biases. The first two give the log density and 15 more values.
# Those 16, then the direction's 16 harmonics, pass through the last three, of whose outputs three are the colour.
LAYERS = ((FEATURES, HIDDEN), (HIDDEN, OUTPUTS), (2 * OUTPUTS, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, OUTPUTS))
*_STARTS, WEIGHTS = accumulate((inputs * outputs for inputs, outputs in LAYERS), initial=0)
LAYER_STARTS = tuple(_STARTS)

RAY_COLUMNS = 10  # origin, unit direction, jitter and first roulette credit in [0, 1), near and far limits
PIXEL_COLUMNS = 6  # sums of weight times: red, green, blue, 1, distance, remoteness
SAMPLE_COLUMNS = 8  # red, green, blue, distance, thickness, weight, transmittance left, unused
CHOSEN_COLUMNS = FEATURES + 3

NO_SAMPLE = -1
OVERFLOWED = -2


class Network(NamedTuple):
    table: Any  # [entries, LEVEL_FEATURES]
    weights: Any  # [WEIGHTS], each layer as [inputs, outputs]
    levels: Any  # [LEVELS, 3] int32: resolution, first entry, entries


class Marching(NamedTuple):
    clearance: Any  # [side, side, side] uint8: 0 if occupied, or at most the maximum-norm distance to such a cell
    step: float
    shell: float  # 1.0 if space is contracted, else 0.0
    cutoff: float  # The transmittance at which a ray stops.


class Tape(NamedTuple):
    """What the backward pass needs to know of each sample. A ray's samples are linked from last to first."""

    features: Any  # [capacity, FEATURES]
    samples: Any  # [capacity, SAMPLE_COLUMNS]
    previous: Any  # [capacity] int32: a slot or NO_SAMPLE
    chosen: Any  # [capacity, CHOSEN_COLUMNS]: room for the backward pass, arranged as the device likes


class Shaping(NamedTuple):
    """What the backward pass adds to, or changes in, the plain gradient."""

    distortion: float = 0.0  # The distortion loss's weight, for each ray.
    roulette: float = 0.0  # Lighter samples are thinned out at random.
    fade: float = 0.0  # Gradients shrink with the square of distance nearer than this, against floaters.
