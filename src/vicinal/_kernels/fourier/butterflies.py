"""Short discrete Fourier transforms, unrolled in registers (Cooley and Tukey 1965)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from vicinal._compiler.language import Operand, Value, fma


class Complex(NamedTuple):
    real: Value
    imag: Value

    def plus(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def times(self, real: Operand, imag: Operand) -> Complex:
        return Complex(
            fma(self.real, real, -(self.imag * imag)), fma(self.imag, real, self.real * imag)
        )

    def swapped(self) -> Complex:
        """The inverse transform is the forward one, between two swaps."""
        return Complex(self.imag, self.real)

    def turned(self, turns: Fraction) -> Complex:
        """Clockwise. A quarter turn takes no arithmetic."""
        if (4 * turns).denominator > 1:
            return self.times(math.cos(2 * math.pi * turns), -math.sin(2 * math.pi * turns))
        real, imag = self
        for _ in range(int(4 * turns) % 4):
            real, imag = imag, -real
        return Complex(real, imag)


def transform(points: Sequence[Complex]) -> list[Complex]:
    """Return the Fourier transform of a number of points with no prime factor above 5."""
    if (count := len(points)) in (1, 3, 5):
        return _of_odd(points)
    if count == 2:
        return [points[0].plus(points[1]), points[0].minus(points[1])]
    radix = next(r for r in (4, 2, 3, 5) if count % r == 0 and r < count)
    parts = [transform(points[first::radix]) for first in range(radix)]
    columns = [
        transform([part[k].turned(Fraction(j * k, count)) for j, part in enumerate(parts)])
        for k in range(count // radix)
    ]
    return [column[j] for j in range(radix) for column in columns]


def _of_odd(points: Sequence[Complex]) -> list[Complex]:
    """Opposite frequencies share their cosines, and their sines but for the sign."""
    first, count, half = points[0], len(points), range(1, len(points) // 2 + 1)
    sums = {j: points[j].plus(points[-j]) for j in half}
    differences = {j: points[j].minus(points[-j]) for j in half}
    results = [functools.reduce(Complex.plus, sums.values(), first)] * count
    for k in half:
        even, odd = first, list[Value]()
        for j in half:
            cosine, sine = (f(2 * math.pi * j * k / count) for f in (math.cos, math.sin))
            even = Complex(*(fma(a, cosine, b) for a, b in zip(sums[j], even, strict=True)))
            odd = [fma(a, sine, odd[i]) if odd else a * sine for i, a in enumerate(differences[j])]
        turned = Complex(*odd).turned(Fraction(1, 4))
        results[k], results[-k] = even.plus(turned), even.minus(turned)
    return results
