"""What the elementary functions are made of: polynomials, and numbers of twice a float's length.

The polynomials are Taylor series, shortened by Chebyshev economisation (Lanczos 1956) in exact
fractions, so that their coefficients are the same on every machine.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vicinal._compiler.ir import F32, Type
from vicinal._compiler.language import Operand, Value, constant, fabs, fma
from vicinal._kernels.numbers import integer
from vicinal._records import frozen

_TERMS = 32  # of a series before it is shortened


@frozen
class Series:
    """A power series on an interval, and the degrees that serve float32 and float64."""

    term: Callable[[int], Fraction]
    low: Fraction
    high: Fraction
    degrees: tuple[int, int]

    def __call__(self, x: Value) -> Value:
        *lower, highest = _economised(self, self.degrees[x.type != F32])
        total = constant(highest, x.type, x.lanes)
        for coefficient in reversed(lower):
            total = fma(total, x, coefficient)
        return total


@functools.cache
def _economised(series: Series, degree: int) -> list[float]:
    """Each term above the degree is cancelled by the Chebyshev polynomial that ends in it."""
    width = series.high - series.low
    line = np.array([-(series.high + series.low) / width, 2 / width])
    chebyshev = [np.array([Fraction(1)]), line]
    while len(chebyshev) < _TERMS:
        chebyshev.append(2 * np.convolve(line, chebyshev[-1]) - [*chebyshev[-2], 0, 0])
    terms = np.array([series.term(n) for n in range(_TERMS)])
    for last in reversed(chebyshev[degree + 1 :]):
        terms = (terms - last * (terms[-1] / last[-1]))[:-1]
    return [*map(float, terms)]


def parts(number: Fraction, type: Type, count: int = 2) -> list[float]:
    """Return the nearest float, then the nearest to what that leaves over, and so on."""
    high = float(type.type(float(number)))
    return [high, *parts(number - Fraction(high), type, count - 1)] if count else []


def rounded(x: Value, scale: float = 1, bias: int = 0) -> tuple[Value, Value]:
    """Return the integer nearest to a product: as a float, and plus a bias in a word's low bits."""
    offset = 1.5 * 2 ** np.finfo(x.type).nmant + bias
    shifted = x + offset if scale == 1 else fma(x, scale, offset)
    return shifted - offset, shifted.bitcast(integer("u", x.type.itemsize))


def with_sign_of(x: Value, size: Value) -> Value:
    """Return a number that is not negative with the sign of another."""
    word = integer("u", x.type.itemsize)
    return (size.bitcast(word) | (x.bitcast(word) ^ fabs(x).bitcast(word))).bitcast(x.type)


class Long(NamedTuple):
    """The sum of a float and of a far smaller one (Dekker 1971)."""

    high: Value
    low: Value

    @classmethod
    def sum_of(cls, a: Value, b: Value) -> Long:
        share = (total := a + b) - a
        return cls(total, (a - (total - share)) + (b - share))

    def plus(self, other: Long) -> Long:
        total = Long.sum_of(self.high, other.high)
        return Long(total.high, total.low + (self.low + other.low))

    def times(self, high: Operand, low: Operand | None = None) -> Long:
        product = self.high * high
        error = fma(self.low, high, fma(self.high, high, -product))
        return Long(product, error if low is None else fma(self.high, low, error))

    @property
    def value(self) -> Value:
        return self.high + self.low
