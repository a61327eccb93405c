"""Sines and arctangents from plain arithmetic, which vectorises on every device."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import numpy as np

from vicinal._compiler.ir import F32
from vicinal._compiler.language import (
    Value,
    Variable,
    assign,
    constant,
    fabs,
    fma,
    loop,
    rint,
    select,
    when,
)
from vicinal._kernels.numbers import integer
from vicinal._kernels.parallel import any_lane
from vicinal._kernels.pointwise.series import Long, Series, parts, rounded, with_sign_of

_PI_BITS = 1280  # enough to reduce the largest float64
_SQUARES = Fraction(0), Fraction(64, 100)

# Of z = s²: (sin(s) − s)/s³, (cos(s) − 1)/s², and (arctan(s) − s)/s³.
_SINE = Series(lambda n: Fraction((-1) ** (n + 1), math.factorial(2 * n + 3)), *_SQUARES, (3, 6))
_COSINE = Series(lambda n: Fraction((-1) ** (n + 1), math.factorial(2 * n + 2)), *_SQUARES, (3, 7))
_ARCTAN = Series(
    lambda n: Fraction((-1) ** (n + 1), 2 * n + 3), Fraction(0), Fraction(1, 4), (5, 12)
)


@functools.cache
def _pi() -> Fraction:
    """Return π by Machin's formula."""

    def arccot(x: int) -> int:
        odd = range(1, _PI_BITS // 2, 2)
        return sum((2 - n % 4) * ((1 << _PI_BITS) // (n * x**n)) for n in odd)

    return Fraction(16 * arccot(5) - 4 * arccot(239), 1 << _PI_BITS)


def _reduced_far(x: Value) -> tuple[Value, Value]:
    """Return the quarter turns and the rest of a huge angle (Payne and Hanek 1983).

    Its product with each piece of 2/π is exact as two floats, and sheds its whole turns exactly.
    """
    info, zero = np.finfo(x.type), constant(0, x.type, x.lanes)
    scale = 2 ** (info.maxexp - 8)  # keeps the last pieces from vanishing
    pieces = parts(2 / _pi() * scale, x.type, info.maxexp // info.nmant + 3)
    turns, high, low = totals = [Variable("turns", zero) for _ in range(3)]
    for index in loop(0, len(pieces), is_short=True):
        piece = zero
        for each, number in enumerate(pieces):
            piece = select(index.equals(each).splat(x.lanes), number, piece)
        for term in Long(x * (1 / scale), zero).times(piece):
            rest = fma(rint(term * 0.25), -4.0, term)
            total = Long.sum_of(high.value, rest - rint(rest))
            whole = turns.value + rint(rest) + rint(total.high)
            assign(totals, [whole, total.high - rint(total.high), low.value + total.low])
    return turns.value, Long(high.value, low.value).times(*parts(_pi() / 2, x.type)).value


def _turned_sine(x: Value, quarters: int) -> Value:
    """Return sin(x + quarters·π/2)."""
    k, _ = rounded(x, float(2 / _pi()))
    r = functools.reduce(lambda r, part: fma(k, -part, r), parts(_pi() / 2, x.type, 3), x)
    found = [Variable("turns", k), Variable("rest", r)]
    with when(any_lane(is_far := fabs(x) > 2.0 ** (16 if x.type == F32 else 40))):
        assign(found, [*map(select, [is_far] * 2, _reduced_far(x), (k, r))])
    (_, turns), r = rounded(found[0].value, bias=quarters), found[1].value
    sine, cosine = fma(r * (r * r), _SINE(r * r), r), fma(r * r, _COSINE(r * r), 1.0)
    value = select((turns & 1).equals(0), sine, cosine)
    return select((turns & 2).equals(0), value, -value)


def sin(x: Value) -> Value:
    return select(x.equals(0), x, _turned_sine(x, 0))


def cos(x: Value) -> Value:
    return _turned_sine(x, 1)


def arctan(x: Value) -> Value:
    """Return the nearest of 0, π/4 and π/2, plus the angle from there."""
    size, zero = fabs(x), constant(0, x.type)
    is_middle, is_large = size > 0.5, size > 2.0
    rise = select(is_large, -1.0, select(is_middle, size - 1.0, size))
    s = rise / select(is_large, size, select(is_middle, size + 1.0, 1.0))
    base, rest = (
        select(is_large, 2 * part, select(is_middle, part, zero))
        for part in parts(_pi() / 4, x.type)
    )
    return with_sign_of(x, base + (s + fma(s * (s * s), _ARCTAN(s * s), rest)))


def arctan2(y: Value, x: Value) -> Value:
    rise, run, (half_turn, rest) = fabs(y), fabs(x), parts(_pi(), x.type)
    angle = arctan(select(rise.equals(run), (rise > 0).cast(x.type), rise / run))
    is_behind = x.bitcast(integer("i", x.type.itemsize)) < 0
    return with_sign_of(y, select(is_behind, half_turn - (angle - rest), angle))
