"""Formulas for the tests of how formulas are compiled."""

from typing import NamedTuple

from viewsmith.kernels.formulas import vectors
from viewsmith.kernels.formulas.values import Value


class Span(NamedTuple):
    low: Value
    high: Value


def around(centre):
    return Span(centre - 1.0, centre * 3.0)


def length_around(centre):
    span = around(centre)
    return span.high - span.low


def regrouped(x):
    """21 × x, from two calls whose tuples are of three and four, and then of four and three."""
    first = vectors.plus_scaled((x, x, x), (2.0 * x, x, x, x), 1.0)
    second = vectors.plus_scaled((x, x, x, 100.0 * x), (17.0 * x, x, x), 1.0)
    return first[0] + second[0]
