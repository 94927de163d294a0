"""Where a splat's numbers lie. Arrays are [blocks, rows, BLOCK], so one row of a block is one vector."""

BLOCK = 16

# Rows of the parameters. The first eleven are the geometry.
POSITION = 0
LOG_SCALE = 3
QUATERNION = 6
OPACITY_LOGIT = 10
HARMONICS = 11  # 16 functions of red, green and blue
PARAMETER_ROWS = 59
FAINTEST_LOGIT = -5.537334267018537  # Of one level in 255. A fainter splat is never drawn.

# Rows of the training state. Position, scale, rotation, opacity and base colour have 13 pairs of moments.
EXP_AVG = 0
EXP_AVG_SQ = 13
BIAS_CORRECTION = 26  # 1 - beta2 ** updates, which corrects the second moments' bias
# Gathered since the splats last grew:
ABSGRAD = 27  # How hard pixels pulled, in either direction
VISIBLE_COUNT = 28  # How many views it showed in
MAX_CONTRIBUTION = 29  # The most that it showed in one, in pixels
STATE_ROWS = 30

# A projected splat is x, y, three whitening factors, log2 of opacity, depth, (unused), red, green, blue, (unused).
PROJECTED = 12
# What `splat_blend.gather` sums over pixels, and the length to which a splat's row of them is padded.
SUMS = 12
SUMS_STRIDE = 16
