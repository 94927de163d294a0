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
    contracted: float  # 1.0 if space is contracted, else 0.0
    cutoff: float  # The transmittance at which a ray stops.


class Tape(NamedTuple):
    """What the backward pass needs to know of each sample. A ray's samples are linked from last to first."""

    features: Any  # [capacity, FEATURES]
    samples: Any  # [capacity, SAMPLE_COLUMNS]
    previous: Any  # [capacity] int32: a slot or NO_SAMPLE
    chosen: Any  # [capacity, CHOSEN_COLUMNS]: room for the backward pass, arranged as the device likes


class BackwardOptions(NamedTuple):
    """What the backward pass adds to, or changes in, the plain gradient."""

    distortion: float = 0.0  # The distortion loss's weight, for each ray.
    roulette: float = 0.0  # Lighter samples are thinned out at random.
    fade: float = 0.0  # Gradients shrink with the square of distance nearer than this, against floaters.


class PixelCache(NamedTuple):
    """The training pixels, tile by tile."""

    rgba: Any  # [pixels] int32: four bytes, straight alpha
    valid: Any  # [pixels] uint8
    depth: Any  # [pixels] z-depth, 0 where unknown; or empty
    places: Any  # [tiles, 3] int32: view, row, column
    matrices: Any  # [views, 4, 3]: a direction's change per column and per row, the first pixel's, and the origin


class ErrorStats(NamedTuple):
    """What training knows of each tile and photo. A batch reads the first two and adds to the others."""

    cdf: Any  # [tiles] float64, as a running sum
    log_gains: Any  # [views, 3]
    errors: Any  # [2, tiles]: sums of squared errors, and their number
    exposure: Any  # [views, 6]: sums of `ray_batch.exposure_terms`, if the views were photographed


class TrainBuffers(NamedTuple):
    """All that stays in place from one training step to the next."""

    network: Network  # A `working_copy`
    grid: Marching
    cache: PixelCache
    stats: ErrorStats
    tape: Tape
    gradient: Network
    most_rays: int


class StepParams(NamedTuple):
    """All that may change from one training step to the next."""

    rays: int
    seed: int  # Below 2 ** 31
    step: float  # In place of the grid's
    distortion: float = 0.0  # These three are the `BackwardOptions`.
    roulette: float = 0.0
    fade: float = 0.0
    depth_weight: float = 0.0
    photographed: float = 0.0  # 1.0 or 0.0
