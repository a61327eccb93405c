"""The functions that weigh the pixels around a position."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.language import (
    Value,
    constant,
)
from vicinal._records import frozen

_SINC_TERMS = {4: 7, 8: 13}  # of its series, by the bytes of a float


@frozen
class Interpolant:
    """A weighting function, which covers `side` pixels."""

    # A "spline" is a B-spline of coefficients that a prefilter has made of the pixels.
    kind: Literal["b-spline", "spline", "keys", "lanczos", "area"]
    side: int
    sharpness: float = 0  # Keys's a (Keys 1981)

    @property
    def interpolates(self) -> bool:
        """Whether the interpolant gives a pixel's own value at that pixel's centre."""
        return "spline" not in self.kind or self.side <= 2

    @property
    def before(self) -> int:
        """The number of taps before the pixel that a position has been rounded to."""
        return (self.side - 1) // 2

    def at(self, distances: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return its values on the host."""
        d, a, radius = abs(distances), self.sharpness, self.side / 2
        if self.kind == "lanczos":
            values: Any = np.sinc(d) * np.sinc(d / radius)
        elif self.kind == "keys":
            values = np.where(d < 1, _keys_near(d, a), _keys_far(d, a))
        else:
            terms = range(self.side)
            values = sum(
                (-1) ** k
                * math.comb(self.side, k)
                * np.maximum(radius - d - k, 0) ** (self.side - 1)
                for k in terms
            ) / math.factorial(self.side - 1)
        return np.where(d < radius, values, 0)

    def weights(self, fraction: Value, *, is_slope: bool = False) -> list[Value]:
        """Return the weight of each tap in a kernel, or else its derivative by the position."""
        t: Any = (
            _Dual(fraction, constant(1, fraction.type, fraction.lanes)) if is_slope else fraction
        )
        if self.kind == "keys":
            a, u = self.sharpness, 1.0 - t
            weights = [t * u * u * a, _keys_near(t, a), _keys_near(u, a), t * t * u * a]
        elif self.kind == "lanczos":
            weights = _lanczos(t, self.side // 2, _SINC_TERMS[fraction.type.itemsize])
        else:
            weights = _b_spline(t, self.side)
        return [each.slope for each in weights] if is_slope else weights


NEAREST, LINEAR, AREA = (
    Interpolant("b-spline", 1),
    Interpolant("b-spline", 2),
    Interpolant("area", 1),
)
CUBIC, LANCZOS, SPLINE = (
    Interpolant("keys", 4, -0.5),
    Interpolant("lanczos", 6),
    Interpolant("spline", 4),
)


@functools.cache
def prefilter(spline: Interpolant, grain: float) -> NDArray[np.float64]:
    """Return the taps that turn pixels into a B-spline's coefficients (Unser et al. 1993).

    They fall off by a constant factor, so a short filter stands in for the usual recursion.
    They are multiples of a `grain`, so that they add up to exactly 1.
    """
    samples = spline.at(np.fft.ifftshift(np.arange(-128.0, 128)))
    half = np.fft.irfft(1 / np.fft.rfft(samples).real)[:128]
    half = np.rint(half / grain) * grain
    half = half[: np.argmin(half != 0)]
    half[0] = 1 - 2 * half[1:].sum()
    return np.concatenate([half[:0:-1], half])


def _keys_near(d: Any, a: float) -> Any:
    return (d * (a + 2) - (a + 3)) * d * d + 1.0


def _keys_far(d: Any, a: float) -> Any:
    return a * (d - 1) * (d - 2) ** 2


def _b_spline(t: Any, side: int) -> list[Any]:
    """Return its weights by the recurrence of Cox and de Boor (de Boor 1972)."""
    weights = [1.0 - t, t]
    for degree in range(2, side):
        falling = [each * (float(k + 1) - t) for k, each in enumerate(weights)]
        rising = [each * (t + float(degree - k - 1)) for k, each in enumerate(weights)]
        sums = falling[0], *map(operator.add, falling[1:], rising), rising[-1]
        weights = [each * (1 / degree) for each in sums]
    return weights


def _sinc(x: Any, terms: int) -> Any:
    """Return sin(πx) / πx for |x| up to 1, as 1 − x² times a series, so that it ends on 0."""
    taylor = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(2 * terms)]
    square, total = x * x, -math.fsum(taylor[terms:])
    for k in reversed(range(1, terms - 1)):
        total = square * total - math.fsum(taylor[k + 1 :])
    return (square * total + 1.0) * (1.0 - square)


def _lanczos(t: Any, lobes: int, terms: int) -> list[Any]:
    """Return weights that add up to 1. All taps on one side of the position share a sine."""
    sides = []
    for near in t, 1.0 - t:
        own = _sinc(near, terms)
        sincs = [own, *(own * near * (-1.0) ** k / (near + float(k)) for k in range(1, lobes))]
        sides.append(
            [s * _sinc((near + float(k)) * (1 / lobes), terms) for k, s in enumerate(sincs)]
        )
    total = functools.reduce(operator.add, weights := sides[0][::-1] + sides[1])
    return [each / total for each in weights]


class _Dual:
    """A value with its derivative, so that each function's weights are written only once."""

    def __init__(self, value: Value, slope: Value) -> None:
        self.value, self.slope = value, slope

    def __add__(self, other: _Dual | float) -> _Dual:
        if isinstance(other, _Dual):
            return _Dual(self.value + other.value, self.slope + other.slope)
        return _Dual(self.value + other, self.slope)

    def __mul__(self, other: _Dual | float) -> _Dual:
        if isinstance(other, _Dual):
            return _Dual(
                self.value * other.value, self.slope * other.value + self.value * other.slope
            )
        return _Dual(self.value * other, self.slope * other)

    def __truediv__(self, other: _Dual) -> _Dual:
        quotient = self.value / other.value
        return _Dual(quotient, (self.slope - quotient * other.slope) / other.value)

    def __sub__(self, other: float) -> _Dual:
        return self + -other

    def __rsub__(self, other: float) -> _Dual:
        return self * -1.0 + other
