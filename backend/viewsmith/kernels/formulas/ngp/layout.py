"""How the hash-grid field's data lies in memory, on every device.

The fields of these tuples are tensors, or NumPy's views of them on their way into the CPU's loops.
"""

from itertools import accumulate
from typing import Any, NamedTuple

from viewsmith.kernels.formulas.pixels import PixelCache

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

# Columns of a ray. Its jitter and its first roulette credit lie in [0, 1); near and far limit its length.
ORIGIN, DIRECTION, JITTER, CREDIT, NEAR, FAR, RAY_COLUMNS = 0, 3, 6, 7, 8, 9, 10
# Columns of a drawn ray's notes: both results of `batch.importance_weight`, and the z-depth of a unit of distance.
IMPORTANCE, LOSS_WEIGHT, DEPTH_PER_DISTANCE, NOTE_COLUMNS = range(4)
CHOSEN_COLUMNS = FEATURES + 3

NO_SAMPLE = -1
OVERFLOWED = -2


class RaySums(NamedTuple):
    """A ray's row of `pixels`: each is summed over its samples, by their weights."""

    red: Any
    green: Any
    blue: Any
    alpha: Any
    distance: Any
    normalised_distance: Any


class Sample(NamedTuple):
    red: Any
    green: Any
    blue: Any
    distance: Any
    optical_depth: Any
    weight: Any
    transmittance: Any  # Behind it
    unused: Any


PIXEL_COLUMNS, SAMPLE_COLUMNS = len(RaySums._fields), len(Sample._fields)


class Traced(NamedTuple):
    rays: Any  # [rays, RAY_COLUMNS]
    pixels: Any  # [rays, PIXEL_COLUMNS]
    last: Any  # [rays] int32: each ray's last slot on the tape, NO_SAMPLE or OVERFLOWED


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


class ErrorStats(NamedTuple):
    """What training knows of each tile and photo. A batch reads the first two and adds to the others."""

    cdf: Any  # [tiles] float64, as a running sum
    log_gains: Any  # [views, 3]
    errors: Any  # [2, tiles]: sums of squared errors, and their number
    exposure: Any  # [views, EXPOSURE_TERMS]: sums of `batch.exposure_terms`, if the views were photographed


ERROR_SUM, ERROR_COUNT = range(2)  # Rows of `ErrorStats.errors`
EXPOSURE_TERMS = 6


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
