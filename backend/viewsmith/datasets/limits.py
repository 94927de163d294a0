"""What a dataset may ask of us. Files come from strangers, so larger claims are refused before any work."""

from viewsmith.exchange.errors import ViewsmithError

MAX_PIXELS = 160_000_000
MAX_VIEWS = 100_000
MAX_JSON_BYTES = 128 * 2**20
MAX_MAGNITUDE = 1e12  # Of any coordinate or lens parameter.


def check_limit(subject: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise ViewsmithError(
            f"{subject} has {count:,} {unit}, and the limit is {limit:,}.",
            "Check that the file is whole, or make it smaller.",
        )
