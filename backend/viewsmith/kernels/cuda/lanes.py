"""Moving blocks of one number to a thread to and from memory, and reading across them."""

import triton
import triton.language as tl


@triton.jit
def load_numbers(first: tl.tensor, count: tl.constexpr) -> tl.tuple:
    numbers = (tl.load(first),)
    for index in tl.static_range(1, count):
        numbers += (tl.load(first + index),)  # type: ignore[assignment]
    return numbers


@triton.jit
def load_vector(row: tl.tensor, live: tl.tensor) -> tl.tuple:
    return tl.load(row, live, 0), tl.load(row + 1, live, 0), tl.load(row + 2, live, 0)


@triton.jit
def split_quad(quad: tl.tensor) -> tl.tuple:
    even, odd = tl.split(tl.reshape(quad, (quad.shape[0], 2, 2)))
    a, c = tl.split(even)
    b, d = tl.split(odd)
    return a, b, c, d


@triton.jit
def load_quad(row: tl.tensor, live: tl.tensor) -> tl.tuple:
    """Four consecutive numbers for each lane, in one instruction."""
    return split_quad(tl.load(row[:, None] + tl.arange(0, 4)[None, :], live[:, None], 0.0))


@triton.jit
def store_quad(row: tl.tensor, values: tl.tuple, live: tl.tensor) -> None:
    quad = tl.join(tl.join(values[0], values[2]), tl.join(values[1], values[3]))
    tl.store(row[:, None] + tl.arange(0, 4)[None, :], tl.reshape(quad, (row.shape[0], 4)), live[:, None])


@triton.jit
def any_lane(mask: tl.tensor) -> tl.tensor:
    return tl.max(mask.to(tl.int32)) > 0


@triton.jit
def reserve(counter: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """Consecutive numbers for the lanes that want one, for the price of one atomic addition."""
    ones = wanted.to(tl.int32)
    return tl.atomic_add(counter, tl.sum(ones), sem="relaxed") + tl.cumsum(ones, 0) - 1


@triton.jit
def count_up_to(ascending: tl.tensor, length: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """For each lane, how many of the numbers are at most its `limit`."""
    count = tl.zeros(limit.shape, tl.int32)
    while length > 0:
        half = (length + 1) // 2
        count += tl.where(tl.load(ascending + count + half - 1) <= limit, half, 0)
        length -= half
    return count


@triton.jit
def _fold(values: tl.tuple, width: tl.constexpr) -> tl.tuple:
    """Half as many values: of each two, lanes that are `width` apart sum one each."""
    lane, folded = tl.arange(0, 32), ()
    upper = (lane & width) != 0
    for index in tl.static_range(0, len(values), 2):
        low, high = values[index], values[index + (index + 1 < len(values))]
        theirs = tl.gather(tl.where(upper, low, high), lane ^ width, 0)
        folded += (tl.where(upper, high, low) + theirs,)  # type: ignore[assignment]
    return folded


@triton.jit
def sum_each(terms: tl.tuple) -> tl.tensor:
    """Lane i of a warp gets the sum over all lanes of term i. Twelve terms take 13 shuffles, and not 60."""
    return _fold(_fold(_fold(_fold(_fold(terms, 1), 2), 4), 8), 16)[0]
