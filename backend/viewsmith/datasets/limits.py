"""What a dataset may ask of us."""

MAX_VIEWS = 100_000
MAX_JSON_BYTES = 128 * 2**20
MAX_MAGNITUDE = 1e12  # Of any coordinate or lens parameter.
