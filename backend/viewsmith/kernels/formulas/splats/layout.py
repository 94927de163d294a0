"""Where a splat's numbers lie. Arrays are [blocks, rows, BLOCK], so one row of a block is one vector."""

from typing import NamedTuple

from viewsmith.kernels.formulas.values import Value, Values

BLOCK = 16

# Rows of the parameters, in the order of `Geometry`, and then the harmonics.
POSITION = 0
LOG_SCALE = 3
QUATERNION = 6
OPACITY_LOGIT = 10
HARMONICS = GEOMETRY_ROWS = 11
FUNCTIONS = 16  # Of the harmonics, each with a coefficient for red, green and blue
PARAMETER_ROWS = HARMONICS + 3 * FUNCTIONS
FAINTEST_LOGIT = -5.537334267018537  # Of one level in 255. A fainter splat is never drawn.

# Rows of the training state: Adam's moments for each number of a `Descent`, and then `DensifyStats`.
MOMENTS = 13
DC_MOMENTS = MOMENTS - 3  # Where those of `sh_dc` start
EXP_AVG = 0
EXP_AVG_SQ = MOMENTS
BIAS_CORRECTION = 2 * MOMENTS  # 1 - beta2 ** updates, for the second moments
ABSGRAD, VISIBLE_COUNT, MAX_CONTRIBUTION, STATE_ROWS = range(BIAS_CORRECTION + 1, BIAS_CORRECTION + 5)

SUMS_STRIDE = 16  # The length to which a splat's row of `Sums` is padded
CAMERA_NUMBERS = 19  # Of a flattened `Pinhole`


class Geometry(NamedTuple):
    position: Values
    log_scales: Values
    quaternion: Values
    opacity_logit: Value


class Descent(NamedTuple):
    """Gradients, or moves. Those of position and rotation are along the splat's own axes."""

    position: Values
    log_scales: Values
    rotation: Values
    opacity_logit: Value
    sh_dc: Values


class DensifyStats(NamedTuple):
    """Gathered since the last densification."""

    # As in AbsGS, pixels that pull opposite ways do not cancel. But this sums the gradients of log alpha, over the
    # splat's width, and not those of its position on the screen.
    absgrad: Value
    visible_count: Value
    max_contribution: Value  # The most that it showed in one view, in pixels


class Pinhole(NamedTuple):
    to_x: Values  # The three rows of `pixel_from_world`
    to_y: Values
    to_depth: Values
    position: Values
    width: Value
    height: Value
    dilation: Value  # Square pixels added to every variance: gsplat's eps2d
    opacity_factor: Value


class Shape(NamedTuple):
    """A splat on the screen. See `projection`."""

    x: Value
    y: Value
    p: Value
    q: Value
    r: Value
    log2_opacity: Value


class Light(NamedTuple):
    """A splat's, or a pixel's: the sum of its splats', by their weights."""

    red: Value
    green: Value
    blue: Value
    depth: Value


class Projected(NamedTuple):
    """A `Shape` and a `Light` as they lie in memory, in three groups of four."""

    x: Value
    y: Value
    p: Value
    q: Value
    r: Value
    log2_opacity: Value
    depth: Value
    unused: Value
    red: Value
    green: Value
    blue: Value
    also_unused: Value


class Sums(NamedTuple):
    """Over a splat's pixels: the gradient of log alpha, its moments in u and v, and the gradient of its light."""

    d_log_alpha: Value
    u: Value
    v: Value
    uu: Value
    uv: Value
    vv: Value
    d_red: Value
    d_green: Value
    d_blue: Value
    d_depth: Value
    absgrad: Value
    contribution: Value


class LossWeights(NamedTuple):
    """The sum over pixels of error² + `l1` |error|, for colour over a grey `backdrop`, and much the same for alpha."""

    scale: float
    l1: float
    backdrop: float
    alpha_weight: float
    depth_weight: float  # Of |relative error|
    gain_red: float = 1.0  # The photo's exposure
    gain_green: float = 1.0
    gain_blue: float = 1.0


class OptimiserParams(NamedTuple):
    position_by_depth: float  # A position's rate is this share of its depth, plus the next share of its size.
    position_by_size: float
    log_scale: float
    rotation: float
    opacity_logit: float
    sh_dc: float
    sh_rest: float
    scale_decay: float  # Taken from each log scale, so that only splats that need to be large are. They cost the most.
    beta1: float
    beta2: float
    opacity_decay: float  # Taken from each opacity logit, so that a splat which no photo needs goes
    sh_decay: float  # The share taken from the higher harmonics, so that they keep only what several photos agree on


PROJECTED, SUMS, STATS = len(Projected._fields), len(Sums._fields), len(DensifyStats._fields)
LOSS_NUMBERS, OPTIMISER_NUMBERS = len(LossWeights._fields), len(OptimiserParams._fields)
