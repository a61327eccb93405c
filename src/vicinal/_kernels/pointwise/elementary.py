"""Exponentials, logarithms and powers from plain arithmetic, which vectorises on every device.

Each reduces its argument to a short interval (Cody and Waite 1980), and evaluates a polynomial.
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from vicinal._compiler.ir import F32, I32, Type
from vicinal._compiler.language import Value, constant, fabs, fma, rint, select
from vicinal._kernels.numbers import integer
from vicinal._kernels.pointwise.series import Long, Series, parts, rounded, with_sign_of
from vicinal._records import frozen

_LN2 = Fraction("0.69314718055994530941723212145817656807550")
_LN10 = Fraction("2.30258509299404568401799145468436420760110")
_REDUCED = Fraction(-35, 100), Fraction(35, 100)

# (eˣ − 1 − x)/x², and 2ˣ, whose relative error need only suit a weight.
_EXP = Series(lambda n: Fraction(1, math.factorial(n + 2)), *_REDUCED, (4, 10))
_FINE_EXP = Series(_EXP.term, *_REDUCED, (5, 11))
_EXP2 = Series(lambda n: _LN2**n / math.factorial(n), Fraction(-1, 2), Fraction(1, 2), (5, 11))
# Of z = s²: (2·artanh(s) − 2s)/s³, and the same less its first term, over z.
_ARTANH = Series(lambda n: Fraction(2, 2 * n + 3), Fraction(0), Fraction(3, 100), (2, 6))
_FINE_ARTANH = Series(lambda n: Fraction(2, 2 * n + 5), Fraction(0), Fraction(3, 100), (2, 7))


def _power_of_two(biased: Value, type: Type) -> Value:
    """Return 2ᵏ from the low bits of its exponent's field. With none set it is 0."""
    return (biased << np.finfo(type).nmant).bitcast(type)


def _within(x: Value, least: float, most: float) -> Value:
    return select(x < least, least, select(x > most, most, x))


def _split(x: Value) -> tuple[Value, Value, list[Value]]:
    """Return k and r with x ≈ k·ln 2 + r, and two factors of 2ᵏ, as one could not be subnormal."""
    info, (ln2, _) = np.finfo(x.type), parts(_LN2, x.type)
    x = _within(x, (info.minexp - info.nmant - 2) * ln2, (info.maxexp + 1) * ln2)
    k, bits = rounded(x, float(1 / _LN2), 2 * (info.maxexp - 1))
    return k, fma(k, -ln2, x), [_power_of_two(h, x.type) for h in (bits >> 1, bits - (bits >> 1))]


def exp(x: Value) -> Value:
    k, r, (first, second) = _split(x)
    r = fma(k, -parts(_LN2, x.type)[1], r)
    return (fma(r * r, _EXP(r), r) + 1.0) * first * second


def _long_exp(x: Long) -> tuple[Long, list[Value]]:
    """Return eˣ as a number near 1 and two powers of two. Exact results then come out so."""
    k, high, factors = _split(x.high)
    tail = fma(k, -parts(_LN2, k.type)[1], select(fabs(x.high) < 1000, x.low, 0.0))
    r = Long.sum_of(high, tail)
    near = r.high + 1.0
    lost = fma(r.low, near, r.high - (near - 1.0))
    return Long(near, fma(r.high * r.high, _FINE_EXP(r.high), lost)), factors


def _exp_of(x: Long) -> Value:
    near, (first, second) = _long_exp(x)
    return near.value * first * second


def exp2(x: Value) -> Value:
    return _exp_of(Long(x, constant(0, x.type)).times(*parts(_LN2, x.type)))


def expm1(x: Value) -> Value:
    near, (first, second) = _long_exp(Long(x, constant(0, x.type)))
    small = fma(near.low, first * second, fma(near.high, first * second, -1.0))
    return select(x.equals(0), x, select(x > 40, near.value * first * second, small))


def tanh(x: Value) -> Value:
    grown = expm1(_within(fabs(x), 0, 20) * 2.0)
    return with_sign_of(x, grown / (grown + 2.0))


def decay(x: Value) -> Value:
    """Return 2ˣ for x ≤ 0, in fewer steps than `exp` and to a few more units. A tiny one is 0."""
    bias = np.finfo(x.type).maxexp - 1
    k, bits = rounded(x := select(x < -bias, -bias, x), bias=bias)
    return _EXP2(x - k) * _power_of_two(bits, x.type)


def _exponent_and_fraction(x: Value) -> tuple[Value, Value]:
    """Return k and f with x = 2ᵏ·(1 + f). Then ln x is k·ln 2 + 2·artanh(f/(2 + f))."""
    info, word = np.finfo(x.type), integer("u", x.type.itemsize)
    is_subnormal, root = x < float(info.tiny), int(np.array(math.sqrt(0.5), x.type).view(word))
    bits = select(is_subnormal, x * 2.0**info.nmant, x).bitcast(word) - root
    k = (bits.bitcast(integer("i", word.itemsize)) >> info.nmant).cast(I32).cast(x.type)
    f = ((bits & (2**info.nmant - 1)) + root).bitcast(x.type) - 1.0
    return select(is_subnormal, k - info.nmant, k), f


def _logarithm(x: Value, finite: Value) -> Value:
    """Return a logarithm, from the value that it has if x is positive and finite."""
    special = select(x.equals(0), -np.inf, select(x < 0, np.nan, x))
    return select((x > 0) & (x < np.inf), finite, special)


def log(x: Value) -> Value:
    (k, f), (ln2, rest) = _exponent_and_fraction(x), parts(_LN2, x.type)
    s = f / (f + 2.0)
    correction = fma(s, fma(s * s, _ARTANH(s * s), -f), k * rest)  # since 2s = f − s·f
    return _logarithm(x, fma(k, ln2, f + correction))


def _long_log(x: Value) -> Long:
    """Return ln x with some more digits, which a large power then brings into view."""
    k, f = _exponent_and_fraction(x)
    inverse = 1.0 / (f + 2.0)
    high = f * inverse
    s = Long(high, fma(-high, f, fma(high, -2.0, f)) * inverse)
    square = s.times(*s)
    cube = square.times(*s)
    third, rest = parts(Fraction(2, 3), x.type)
    tail = cube.times(third, fma(square.high, _FINE_ARTANH(square.high), rest))
    whole = Long(k, constant(0, x.type)).times(*parts(_LN2, x.type))
    return Long.sum_of(*whole.plus(Long(s.high * 2.0, s.low * 2.0)).plus(tail))


def log2(x: Value) -> Value:
    return _logarithm(x, _long_log(x).times(*parts(1 / _LN2, x.type)).value)


def log10(x: Value) -> Value:
    return _logarithm(x, _long_log(x).times(*parts(1 / _LN10, x.type)).value)


def log1p(x: Value) -> Value:
    total = Long.sum_of(x, constant(1, x.type))
    corrected = log(total.high) + total.low / total.high
    return select(total.high.equals(1), x, _logarithm(total.high, corrected))


def power(x: Value, y: Value) -> Value:
    """Return xʸ, with the special values of C's `pow`."""
    size, is_whole = fabs(x), rint(y).equals(y)
    logarithm = _long_log(size)
    result = _exp_of(logarithm._replace(high=_logarithm(size, logarithm.high)).times(y))
    result = select(size.equals(1) & y.equals(y), 1.0, result)
    result = select(is_whole & rint(y * 0.5).differs(y * 0.5), with_sign_of(x, result), result)
    result = select((x < 0) & (size < np.inf) & ~is_whole, np.nan, result)
    return select(y.equals(0) | x.equals(1), 1.0, result)


@frozen
class Root:
    """The nth root of a positive normal number, for a small n. It needs no division."""

    n: int
    result: Type

    def __call__(self, *values: Value) -> Value:
        # A float's bits are nearly its logarithm, which gives r ≈ x^(−1/n) within 4%.
        (x,), n, word = values, self.n, integer("i", self.result.itemsize)
        dropped, info = 8 * word.itemsize - 32, np.finfo(x.type)
        unit = (info.maxexp - 1.05) * 2 ** (info.nmant - dropped)
        bits = (x.bitcast(word) >> dropped).cast(I32).cast(F32)
        r = (fma(bits, -1 / n, unit * (n + 1) / n).cast(I32).cast(word) << dropped).bitcast(x.type)

        def corrected(value: Value, exponent: float) -> Value:
            """Multiply by (x·rⁿ)^−exponent, to second order, which triples the right digits."""
            lack = fma(-self._root_from(x, r), r, 1.0)
            return fma(value * lack, fma(lack, exponent * (exponent + 1) / 2, exponent), value)

        for _ in range(1 if x.type == F32 else 2):
            r = corrected(r, 1 / n)
        return corrected(self._root_from(x, r), 1 - 1 / n)

    def _root_from(self, x: Value, r: Value) -> Value:
        for _ in range(self.n // 2):
            x *= r * r
        return x


def cbrt(x: Value) -> Value:
    size = fabs(x)
    is_tiny = size < 2.0**-60
    scaled = select(is_tiny, size * 2.0**60, size)
    root = Root(3, x.type)(scaled)
    square = root * root  # a last step, from the exact residual, makes exact cubes come out so
    residual = fma(fma(root, root, -square), root, fma(square, root, -scaled))
    root = (root - residual / (square * 3.0)) * select(is_tiny, constant(2.0**-20, x.type), 1.0)
    return select((size > 0) & (size < np.inf), with_sign_of(x, root), x)
