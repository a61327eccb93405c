"""Correlations: exact for whole weights on integers, and else in floating point."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F32, F64, I32, I64, Type
from vicinal._ir.nodes import Node
from vicinal._ir.tracing import apply, decide, static
from vicinal._kernels.correlation.node import Correlate, Separable
from vicinal._kernels.correlation.taps import Weights
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.ordered_sum.node import OrderedSum
from vicinal._kernels.ordered_sum.terms import Order, Terms
from vicinal._kernels.pointwise.functions import convert
from vicinal._kernels.pointwise.wide import Recombine, digits
from vicinal._ops.graph import WindowOp
from vicinal._ops.limits import check_cells
from vicinal._ops.numbers import Cval, are_whole, rounded
from vicinal._ops.sums import as_numbers

LEAST_SIGMA = 1e-15  # SciPy skips an axis with no more

_LARGEST_UNSPLIT_GAIN = 2.0**40


@dataclass(frozen=True)
class Correlation(WindowOp):
    """A weighted sum. Its parameters are an array of weights, or a line of them for each axis."""

    cval: Cval
    channel_axis: int | None = None  # if the array has a last axis for channels
    may_be_exact: bool = True  # or else even whole weights on integers are summed as floats

    def lower(self, *operands: Any) -> Node:
        image, *factors = operands
        is_exact = self.may_be_exact and not is_float(image.dtype)
        if not (is_exact and all(decide(are_whole, factor) for factor in factors)):
            accumulator = float_accumulator(image.dtype, self.dtype)
            factors = [self._rounded(factor, accumulator) for factor in factors]
            return convert(self._sum(image, self.cval.value, factors), self.dtype)
        period = 1 if self.channel_axis is None else factors[0].shape[-1]
        gain, largest = apply(_gain, factors, period), max(map(abs, bounds(image.dtype)))
        if name := decide(_exact_accumulator, gain, largest):
            factors = [apply(np.ndarray.astype, factor, name) for factor in factors]
            return convert(self._sum(image, self.cval.value, factors), self.dtype)
        return self._in_digits(image, static(factors), static(gain))

    def _rounded(self, factor: NDArray[Any], accumulator: Type) -> NDArray[Any]:
        return apply(rounded, factor, accumulator, "weights")

    def _sum(self, pixels: Node, fill: float, factors: Sequence[NDArray[Any]]) -> Node:
        type = factors[0].dtype
        common = pixels.shape, type, (convert(pixels, type),), self.window, fill
        if len(factors) == 1:
            return Correlate(*common, Weights.of(factors[0], self.window.shape), self.channel_axis)
        return Separable(*common, tuple(factors))

    def _in_digits(self, image: Node, factors: Sequence[NDArray[Any]], gain: float) -> Node:
        """Of the pixels, and of the weights too if those are huge."""
        if gain < _LARGEST_UNSPLIT_GAIN:
            parts = [(0, [factor.astype(I64) for factor in factors])]
            room = 62 - int(gain).bit_length()
        else:
            check_cells(self.window.shape, "whole weights this large")
            lines = (np.frompyfunc(int, 1, 1)(factor) for factor in factors)
            whole = functools.reduce(np.multiply.outer, lines)
            signs, magnitudes = np.sign(whole), np.abs(whole)
            room = 62 - math.prod(self.window.shape).bit_length()
            bits = max(magnitudes.max(), 1).bit_length()
            width = min(bits, room // 2)
            parts = [
                (shift, [(signs * ((magnitudes >> shift) % 2**width)).astype(I64)])
                for shift in range(0, bits, width)
            ]
            parts, room = [part for part in parts if part[1][0].any()] or parts, room - width
        pixels, cval = as_numbers(image), int(self.cval.value)
        terms = [
            (shift + digit.shift, self._sum(pixels.map(digit), digit.of(cval), own))
            for shift, own in parts
            for digit in digits(pixels.dtype, room)
        ]
        first, *others = (term for _, term in terms)
        return first.map(Recombine(tuple(shift for shift, _ in terms), self.dtype), *others)


def _gain(factors: Sequence[NDArray[Any]], period: int) -> float:
    """The most by which any partial sum can exceed the largest pixel, as a factor."""
    with np.errstate(over="ignore"):
        sums = [np.abs(f.astype(F64)).reshape(-1, period).sum(0) for f in factors]
    return math.prod(max(float(each.max()), 1.0) for each in sums)


def _exact_accumulator(gain: float, largest: int) -> str | None:
    """The cheapest type that holds every partial sum."""
    limits = (F32, 2.0**24), (I32, 2.0**31), (I64, 2.0**62)
    return next((type.char for type, limit in limits if gain * largest < limit), None)


@dataclass(frozen=True)
class Gaussian(Correlation):
    """A Gaussian blur or its derivative. Its parameters are a sigma for each axis."""

    orders: tuple[int, ...] = ()

    def lower(self, *operands: Any) -> Node:
        image, *sigmas = operands
        lines = zip(sigmas, self.orders, self.window.shape, strict=True)
        taps = (apply(_taps, sigma, order, *_steps(side)) for sigma, order, side in lines)
        return super().lower(image, *taps)

    def _rounded(self, factor: NDArray[Any], accumulator: Type) -> NDArray[Any]:
        if any(self.orders):
            return super()._rounded(factor, accumulator)
        return apply(np.ndarray.astype, factor, accumulator)  # no tap of a blur is above 1


def _steps(side: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each tap's distance from the centre, and its square."""
    steps = np.arange(side, dtype=F64) - side // 2
    return steps, steps**2


def _taps(
    sigma: float, order: int, steps: NDArray[np.float64], squares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For correlation. The n-th derivative of a Gaussian is it times a Hermite polynomial."""
    if sigma <= LEAST_SIGMA:
        return np.ones(1)
    # In the tails, the exponent's last bit is many of a tap's: this order of rounding is SciPy's.
    bell = np.exp(-0.5 / (sigma * sigma) * squares)
    taps: NDArray[np.float64] = bell / np.add.reduce(bell)
    if order == 0:
        return taps
    x = steps / sigma
    earlier, hermite = 0 * x, 1 + 0 * x
    for degree in range(order):
        earlier, hermite = hermite, x * hermite - degree * earlier
    taps = taps * hermite * sigma**-order
    return taps


@dataclass(frozen=True)
class OrderedCorrelation(WindowOp):
    """A weighted sum in float64, in a given order and with every product rounded, as SciPy's."""

    cval: Cval
    order: Order

    def lower(self, *operands: Any) -> Node:
        image, weights = operands
        terms = Terms.of(weights, self.order).reshape(self.window.shape)
        inputs = (convert(image, F64),)
        return OrderedSum(image.shape, F64, inputs, self.window, self.cval.value, terms)
