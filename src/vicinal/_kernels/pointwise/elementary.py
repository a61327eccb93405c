"""exp, log and arctan from plain arithmetic, so that they vectorise and all devices agree on them.

Each reduces its argument to a short interval (Cody and Waite 1980), and evaluates a polynomial
there. The polynomials are Taylor series, shortened by Chebyshev economisation (Lanczos 1956) in
exact fractions, so that their coefficients are the same on every machine.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from vicinal._compiler.ir import F32, I32, Type
from vicinal._compiler.language import Value, constant, fabs, fma, select
from vicinal._kernels.numbers import integer
from vicinal._records import frozen

_LN2 = Fraction("0.69314718055994530941723212145817656807550")
_PI = Fraction("3.14159265358979323846264338327950288419717")
_TERMS = 32  # of a series before it is shortened


@frozen
class _Series:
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
def _economised(series: _Series, degree: int) -> list[float]:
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


# (eˣ − 1 − x)/x², and 2ˣ, whose relative error need only suit a weight.
_EXP = _Series(
    lambda n: Fraction(1, math.factorial(n + 2)), Fraction(-35, 100), Fraction(35, 100), (4, 10)
)
_EXP2 = _Series(lambda n: _LN2**n / math.factorial(n), Fraction(-1, 2), Fraction(1, 2), (5, 11))
# Of z = s²: (2·artanh(s) − 2s)/s³, and (arctan(s) − s)/s³.
_ARTANH = _Series(lambda n: Fraction(2, 2 * n + 3), Fraction(0), Fraction(3, 100), (2, 6))
_ARCTAN = _Series(
    lambda n: Fraction((-1) ** (n + 1), 2 * n + 3), Fraction(0), Fraction(1, 4), (5, 12)
)


def _parts(number: Fraction, type: Type) -> tuple[float, float]:
    """The nearest float, and what that leaves over."""
    high = float(type.type(float(number)))
    return high, float(number - Fraction(high))


def _rounded(x: Value, scale: float = 1, bias: int = 0) -> tuple[Value, Value]:
    """The integer nearest to a product: as a float, and plus a bias in the low bits of a word."""
    offset = 1.5 * 2 ** np.finfo(x.type).nmant + bias
    shifted = x + offset if scale == 1 else fma(x, scale, offset)
    return shifted - offset, shifted.bitcast(integer("u", x.type.itemsize))


def _power_of_two(biased: Value, type: Type) -> Value:
    """From the low bits of its exponent's field. With none set it is 0."""
    return (biased << np.finfo(type).nmant).bitcast(type)


def exp(x: Value) -> Value:
    info, (ln2, rest) = np.finfo(x.type), _parts(_LN2, x.type)
    least, most = (info.minexp - info.nmant - 2) * ln2, (info.maxexp + 1) * ln2
    x = select(x < least, least, select(x > most, most, x))
    k, bits = _rounded(x, float(1 / _LN2), 2 * (info.maxexp - 1))
    r = fma(k, -rest, fma(k, -ln2, x))
    # Two factors reach the subnormals and infinity, which one cannot.
    first, second = (_power_of_two(half, x.type) for half in (bits >> 1, bits - (bits >> 1)))
    return (fma(r * r, _EXP(r), r) + 1.0) * first * second


def decay(x: Value) -> Value:
    """2ˣ for x ≤ 0, in fewer steps than `exp` and to a few more units. A tiny result is 0."""
    bias = np.finfo(x.type).maxexp - 1
    k, bits = _rounded(x := select(x < -bias, -bias, x), bias=bias)
    return _EXP2(x - k) * _power_of_two(bits, x.type)


def log(x: Value) -> Value:
    """Of x = 2ᵏ·(1 + f), it is k·ln 2 + 2·artanh(s), where s = f/(2 + f)."""
    info, word = np.finfo(x.type), integer("u", x.type.itemsize)
    is_subnormal, root = x < float(info.tiny), int(np.array(math.sqrt(0.5), x.type).view(word))
    bits = select(is_subnormal, x * 2.0**info.nmant, x).bitcast(word) - root
    k = (bits.bitcast(integer("i", word.itemsize)) >> info.nmant).cast(I32).cast(x.type)
    k = select(is_subnormal, k - info.nmant, k)
    f = ((bits & (2**info.nmant - 1)) + root).bitcast(x.type) - 1.0
    s, (ln2, rest) = f / (f + 2.0), _parts(_LN2, x.type)
    correction = fma(s, fma(s * s, _ARTANH(s * s), -f), k * rest)  # since 2s = f − s·f
    finite = fma(k, ln2, f + correction)
    special = select(x.equals(0), -np.inf, select(x < 0, np.nan, x))
    return select((x > 0) & (x < np.inf), finite, special)


def arctan(x: Value) -> Value:
    """The nearest of 0, π/4 and π/2, plus the angle from there."""
    size, zero = fabs(x), constant(0, x.type)
    is_middle, is_large = size > 0.5, size > 2.0
    rise = select(is_large, -1.0, select(is_middle, size - 1.0, size))
    s = rise / select(is_large, size, select(is_middle, size + 1.0, 1.0))
    base, rest = (
        select(is_large, 2 * part, select(is_middle, part, zero))
        for part in _parts(_PI / 4, x.type)
    )
    angle = base + (s + fma(s * (s * s), _ARCTAN(s * s), rest))
    word = integer("u", x.type.itemsize)
    return (angle.bitcast(word) | (x.bitcast(word) ^ size.bitcast(word))).bitcast(x.type)
