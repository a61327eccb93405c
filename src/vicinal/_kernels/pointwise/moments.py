"""Variances from box sums, without the cancellation in n·Σx² − (Σx)².

Integers make that difference exactly. Floats are cut into pieces so short that float64 sums them
exactly wherever a window's pixels lie close together, which is just where the terms cancel. The
difference is then taken at twice the precision of float64 (Dekker 1971).
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, Protocol, TypeAlias

import numpy as np

from vicinal._compiler.ir import F64, I64, U64, Type
from vicinal._compiler.language import Value, constant, fma, select, sqrt
from vicinal._kernels.numbers import decode
from vicinal._kernels.pointwise.means import product
from vicinal._kernels.pointwise.wide import LIMB, Digit, Recombine, magnitude
from vicinal._records import frozen

Part: TypeAlias = Literal["whole", "high", "low", "error"]

_HIGH_BITS = 2**64 - 2**27


@frozen
class Square:
    """The square of an integer, modulo the size of an unsigned type."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return values[0].cast(self.result) * values[0].cast(self.result)


@frozen
class SquareDigit:
    """The products of an integer's digits that land on one place of its square."""

    digits: tuple[Digit, ...]
    shift: int
    result: Type = I64

    def _pairs(self) -> list[tuple[Digit, Digit]]:
        return [(a, b) for a in self.digits for b in self.digits if a.shift + b.shift == self.shift]

    def __call__(self, *values: Value) -> Value:
        return sum((a(*values) * b(*values) for a, b in self._pairs()), constant(0, I64))

    def of(self, number: int) -> int:
        return sum(a.of(number) * b.of(number) for a, b in self._pairs())


@frozen
class FloatPiece:
    """A part of a float or of its square. A square's "error" is what rounding it lost."""

    source: Type
    squared: bool
    part: Part
    result: Type = F64

    def __call__(self, *values: Value) -> Value:
        x = decode(values[0], self.source).cast(F64)
        whole = x * x if self.squared else x
        high = (whole.bitcast(U64) & _HIGH_BITS).bitcast(F64)
        parts = {"whole": whole, "high": high, "low": whole - high, "error": fma(x, x, -whole)}
        return parts[self.part]

    def of(self, x: float) -> float:
        whole = x * x if self.squared else x
        high = float((np.float64(whole).view(U64) & np.uint64(_HIGH_BITS)).view(F64))
        if self.part == "error":
            return float(Fraction(x) ** 2 - Fraction(whole)) if np.isfinite(whole) else np.nan
        return {"whole": whole, "high": high, "low": whole - high}[self.part]


class Moments(Protocol):
    """Σx and n·Σx² − (Σx)² as floats, from the box sums of some images."""

    @property
    def sums(self) -> int: ...

    def __call__(self, sums: Sequence[Value], count: Value, type: Type) -> tuple[Value, Value]: ...

    def __hash__(self) -> int: ...


@frozen
class NarrowMoments:
    """The terms may wrap in the unsigned `word`, which holds their difference."""

    word: Type
    sums = 2

    def __call__(self, sums: Sequence[Value], count: Value, type: Type) -> tuple[Value, Value]:
        n, total, squares = (value.cast(self.word) for value in (count, *sums))
        return sums[0].cast(type), (n * squares - total * total).cast(type)


@frozen
class WideMoments:
    """Moments from the sums of the pixels' digits, and then of their squares."""

    shifts: tuple[int, ...]
    square_shifts: tuple[int, ...]

    @property
    def sums(self) -> int:
        return len(self.shifts) + len(self.square_shifts)

    def __call__(self, sums: Sequence[Value], count: Value, type: Type) -> tuple[Value, Value]:
        linear, square = sums[: len(self.shifts)], sums[len(self.shifts) :]
        _, total = magnitude(linear, self.shifts)
        _, squares = magnitude(square, self.square_shifts)
        n = count.cast(U64)
        products = _products(squares, [n & (2**LIMB - 1), n >> LIMB])
        products += [(shift, -term) for shift, term in _products(total, total)]
        shifts, terms = zip(*products, strict=True)
        return Recombine(self.shifts, type)(*linear), Recombine(shifts, type)(*terms)


def _products(a: Sequence[Value], b: Sequence[Value]) -> list[tuple[int, Value]]:
    """Terms of the product of two numbers in limbs, with their places. Each fits in 48 bits."""
    return [
        ((i + j) * LIMB + half, (x * ((y >> half) & 0xFFFF)).cast(I64))
        for i, x in enumerate(a)
        for j, y in enumerate(b)
        for half in (0, 16)
    ]


@frozen
class FloatMoments:
    """Moments from the sums of the pixels' pieces, and then of their squares.

    Where those may overflow or round, the window's least and greatest pixel follow, to tell a flat
    one.
    """

    pieces: int
    square_pieces: int
    extremes_of: Type | None

    @property
    def sums(self) -> int:
        return self.pieces + self.square_pieces + (0 if self.extremes_of is None else 2)

    def __call__(self, sums: Sequence[Value], count: Value, type: Type) -> tuple[Value, Value]:
        n = count.cast(F64)
        total, total_rest = _double(sums[: self.pieces])
        squares, rest = _double(sums[self.pieces :][: self.square_pieces])
        first, second = n * squares, total * total
        first_rest = fma(n, rest, fma(n, squares, -first))
        second_rest = fma(total + total, total_rest, fma(total, total, -second))
        difference = (first - second) + (first_rest - second_rest)
        is_zero = difference <= 0
        if self.extremes_of is not None:
            least, greatest = (decode(value, self.extremes_of) for value in sums[-2:])
            is_zero |= (greatest - least).equals(0)
        return total, select(is_zero, 0.0, difference)


def _double(pieces: Sequence[Value]) -> tuple[Value, Value]:
    """Return the sum of some pieces, and what its rounding lost (Knuth's two-sum)."""
    total, rest = pieces[0], constant(0, F64)
    for piece in pieces[1:]:
        before, total = total, total + piece
        taken = total - before
        rest = rest + ((before - (total - taken)) + (piece - taken))
    return total, rest


@frozen
class Statistic:
    """A local statistic, from the sums, the factors of the count, and for Sauvola k and r."""

    kind: Literal["variance", "std", "sauvola"]
    moments: Moments
    result: Type

    def __call__(self, *values: Value) -> Value:
        sums, factors = values[: self.moments.sums], values[self.moments.sums :]
        count = product(factors[:-2] if self.kind == "sauvola" else factors, factors[0].type)
        total, scatter = self.moments(sums, count, self.result)
        n = count.cast(self.result)
        if self.kind == "variance":
            return scatter / (n * n)
        std = sqrt(scatter) / n
        if self.kind == "std":
            return std
        k, r = factors[-2:]
        return total / n * fma(k, std / r - 1.0, 1.0)
