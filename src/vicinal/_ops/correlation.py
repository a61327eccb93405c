"""Correlations: exact for whole weights on integers, and else in floating point."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, F32, F64, I32, I64, Type
from vicinal._forks import without_forks
from vicinal._ir.nodes import Node
from vicinal._ir.tracing import apply, decide, static
from vicinal._kernels.correlation.node import Correlate, Separable
from vicinal._kernels.correlation.taps import Weights
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.pointwise.functions import Operation, convert
from vicinal._kernels.pointwise.means import exact_float
from vicinal._kernels.pointwise.ufuncs import Ufunc, Where
from vicinal._kernels.pointwise.validity import OfPair, Premultiply, Renormalise
from vicinal._kernels.pointwise.wide import Recombine, digits
from vicinal._kernels.reduction.recipes import Footprint, Mask
from vicinal._ops.elementwise import both, converted, mapped, negated
from vicinal._ops.graph import Expr, Masked, Quantity, WindowOp
from vicinal._ops.limits import check_cells
from vicinal._ops.morphology import Element
from vicinal._ops.numbers import Cval, are_whole, rounded
from vicinal._ops.sums import as_numbers
from vicinal._ops.taps import derivative_taps, least_sigma
from vicinal._ops.valid_cells import ValidCellsOp, Weighting
from vicinal._records import frozen

NEAR = 1e-3  # weights that add up to within this of 1, or of 0, were meant to
NO_MEAN = (
    'mode "ignore" has no meaning for negative weights or a derivative: '
    'use "constant" to weigh zeros'
)

_LARGEST_UNSPLIT_GAIN = 2.0**40


@frozen
class Correlation(WindowOp, ValidCellsOp):
    """A weighted sum. Its parameters are an array of weights, or a line of them for each axis.

    Weights that are never negative leave missing pixels out. Under others, one spoils the result.
    """

    cval: Cval | None  # None leaves the pixels outside out
    channel_axis: int | None = None  # if the array has a last axis for channels
    may_be_exact: bool = True  # or else even whole weights on integers are summed as floats
    by_fft: bool = field(default=False, kw_only=True)
    is_mean = True

    def factors(self, parameters: Sequence[Any]) -> Sequence[NDArray[Any]]:
        """The array of weights, or the lines."""
        return parameters

    def totals(self, parameters: Sequence[Any]) -> NDArray[np.float64]:
        """The sum of the weights, for each channel that has its own."""
        factors = self.factors(parameters)
        period = 1 if self.channel_axis is None else factors[0].shape[-1]
        with np.errstate(all="ignore"):
            return np.asarray(np.prod([f.reshape(-1, period).sum(0, F64) for f in factors], axis=0))

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        if np.allclose(totals := self.totals(parameters), 1, rtol=0, atol=NEAR):
            return Quantity.LEVEL
        return Quantity.DIFFERENCE if np.allclose(totals, 0, atol=NEAR) else Quantity.OTHER

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        (image,), factors = inputs, self.factors(parameters)
        if not decide(_has_negative, factors):
            return super().masked(image, parameters=parameters, fill=fill)
        assert image.valid is not None
        if image.weight is None:
            valid = self._over_validity(image.valid, parameters, "min")
            return Masked(
                self(image.pixels, parameters=parameters),
                both(valid, None if fill else image.valid),
            )
        if decide(self.quantity, parameters) != Quantity.DIFFERENCE:
            return super().masked(image, parameters=parameters, fill=fill)
        # A derivative has no weight to divide by, and is that of the premultiplied colours.
        type = image.weight.dtype
        colours = mapped(Premultiply(type), converted(image.pixels, type), image.weight)
        return Masked(self(colours, parameters=parameters))

    def _cells(self, parameters: Sequence[Any], type: Type = F32) -> list[Mask]:
        """Return for each factor the weights that are not zero in a type.

        float32 has the fewest.
        """
        return [decide(_counts, factor, type) for factor in self.factors(parameters)]

    def reads_own_pixel(self, parameters: Sequence[Any]) -> bool:
        cells, origin = self._cells(parameters), [-offset for offset in self.window.offsets]
        if len(cells) == 1:
            return bool(cells[0][*origin].all())
        return all(line[index] for line, index in zip(cells, origin, strict=True))

    def any_valid(self, valid: Expr, parameters: Sequence[Any]) -> Expr:
        return self._over_validity(valid, parameters, "max")

    def _over_validity(self, valid: Expr, parameters: Sequence[Any], operation: Operation) -> Expr:
        """Where all the cells that have a weight are valid ("min"), or any is."""
        cells, window = self._cells(parameters, F64 if operation == "min" else F32), self.window
        if self.channel_axis is not None or not all(each.any() for each in cells):
            is_any = operation == "max"
            border = Cval(int(is_any and self.cval is not None))
            count = Correlation(BOOL, window, border, self.channel_axis)
            found = count(valid if is_any else negated(valid), parameters=cells)
            return found if is_any else negated(found)
        windows = [window] if len(cells) == 1 else [window.along([axis]) for axis in window.axes]
        if len(cells) > 1 and all(line.all() for line in cells):
            return Element(window, Footprint(window.shape), self.cval).over_validity(
                valid, operation
            )
        for own, mask in zip(windows, cells, strict=True):
            valid = Element(own, Footprint.of(mask), self.cval).over_validity(valid, operation)
        return valid

    def lower(self, *operands: Any) -> Node:
        image, *parameters = operands
        if self.cval is not None:
            return self._plain(image, self.cval.value, self.factors(parameters))
        if decide(_has_negative, self.factors(parameters)):
            raise ValueError(NO_MEAN)
        return self.lower_valid(image, Weighting.of_inside(image), *parameters)

    def lower_valid(self, image: Node, valid: Weighting, *parameters: Any) -> Node:
        factors, cval = self.factors(parameters), self.cval.value if self.cval else 0
        border = valid.of_border(cval) if self.cval else 0

        def sums(type: Type, weights: Sequence[NDArray[Any]]) -> tuple[Node, Node, Node]:
            """Return the sums of the valid pixels, of their weights, and of all the weights."""
            total = self._sum(valid.weighted(convert(image, type)), cval * border, weights)
            weight = self._sum(valid.as_numbers(type), border, weights)
            return total, weight, total.constant(total.total_weight())

        def renormalised(type: Type, *operands: Node, is_exact: bool = False) -> Node:
            function = Renormalise(type, is_exact)
            scaled = operands[0].map(function if self.by_fft else OfPair(function), *operands[1:])
            return convert(scaled, self.dtype)

        if not (valid.is_bool and self._is_exact(image, factors)):
            type = float_accumulator(image.dtype, self.dtype)
            return renormalised(type, *sums(type, [self._rounded(f, type) for f in factors]))
        gain, largest = self._gain(factors), max(map(abs, bounds(image.dtype)))
        name = decide(_exact_quotient, gain, largest, self.dtype == F64)
        type = F64 if name is None else np.dtype(name)
        total, weight, whole = sums(type, [self._rounded(f, type) for f in factors])
        result = renormalised(type, total, weight, whole, is_exact=name is not None)
        if name is not None:
            return result
        # No float holds these sums, but a full window is still exact.
        is_full = weight.map(Ufunc("equal", F64, BOOL), whole)
        exact = self._plain(valid.weighted(image), cval, factors)
        return is_full.map(Where(self.dtype), exact, result)

    def _is_exact(self, image: Node, factors: Sequence[NDArray[Any]]) -> bool:
        may_be = self.may_be_exact and not (self.by_fft or is_float(image.dtype))
        return may_be and all(decide(are_whole, factor) for factor in factors)

    def _gain(self, factors: Sequence[NDArray[Any]]) -> float:
        return apply(_gain, factors, 1 if self.channel_axis is None else factors[0].shape[-1])

    def _plain(self, image: Node, cval: float, factors: Sequence[NDArray[Any]]) -> Node:
        if not self._is_exact(image, factors):
            accumulator = float_accumulator(image.dtype, self.dtype)
            factors = [self._rounded(factor, accumulator) for factor in factors]
            return convert(self._float_sum(image, cval, factors), self.dtype)
        gain, largest = self._gain(factors), max(map(abs, bounds(image.dtype)))
        if name := decide(_exact_accumulator, gain, largest):
            factors = [apply(np.ndarray.astype, factor, name) for factor in factors]
            return convert(self._sum(image, cval, factors), self.dtype)
        return self._in_digits(image, int(cval), static(factors), static(gain))

    def _float_sum(self, image: Node, cval: float, factors: Sequence[NDArray[Any]]) -> Node:
        """A weight that outweighs all others would take an FFT past its bound, so it goes apart."""
        axes = tuple(range(len(self.window.axes)))
        if not (self.by_fft and (apart := decide(_outweighs, factors[0], axes)).any()):
            return self._sum(image, cval, factors)
        one, rest = (apply(np.multiply, factors[0], share) for share in (apart, ~apart))
        parts = self._sum(image, cval, [rest]), replace(self, by_fft=False)._sum(image, cval, [one])
        return parts[0].map(Ufunc("add", one.dtype, one.dtype), parts[1])

    def _rounded(self, factor: NDArray[Any], accumulator: Type) -> NDArray[Any]:
        return apply(rounded, factor, accumulator, "weights")

    def _sum(
        self, pixels: Node, fill: float, factors: Sequence[NDArray[Any]]
    ) -> Correlate | Separable:
        type = factors[0].dtype
        common = pixels.shape, type, (convert(pixels, type),), self.window, fill
        if len(factors) == 1:
            return dense_node(by_fft=self.by_fft)(
                *common, Weights.of(factors[0], self.window.shape), self.channel_axis
            )
        return Separable(*common, tuple(factors))

    def _in_digits(
        self, image: Node, cval: int, factors: Sequence[NDArray[Any]], gain: float
    ) -> Node:
        """Correlate by the digits of the pixels, and of the weights too if those are huge."""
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
        pixels = as_numbers(image)
        terms = [
            (shift + digit.shift, self._sum(pixels.map(digit), digit.of(cval), own))
            for shift, own in parts
            for digit in digits(pixels.dtype, room)
        ]
        first, *others = (term for _, term in terms)
        return first.map(Recombine(tuple(shift for shift, _ in terms), self.dtype), *others)


def dense_node(*, by_fft: bool) -> type[Correlate]:
    """Return the kind of node for an array of weights. The FFT is imported only if it is wanted."""
    if not by_fft:
        return Correlate
    with without_forks():
        from vicinal._kernels.fourier.node import FourierCorrelate

    return FourierCorrelate


def _gain(factors: Sequence[NDArray[Any]], period: int) -> float:
    """The most by which any partial sum can exceed the largest pixel, as a factor."""
    with np.errstate(over="ignore"):
        sums = [np.abs(f.astype(F64)).reshape(-1, period).sum(0) for f in factors]
    return math.prod(max(float(each.max()), 1.0) for each in sums)


def _outweighs(weights: NDArray[Any], axes: tuple[int, ...]) -> Mask:
    return np.asarray(np.abs(weights) > np.abs(weights).sum(axes, F64, keepdims=True) / 2)


def _has_negative(factors: Sequence[NDArray[Any]]) -> bool:
    return any(factor.min() < 0 for factor in factors)


def _counts(weights: NDArray[Any], type: Type) -> Mask:
    with np.errstate(over="ignore"):
        return weights.astype(type).astype(bool)


def _exact_quotient(gain: float, largest: int, is_double: bool) -> str | None:
    """The float type in which a sum times all the weight, over a part of it, rounds rightly."""
    type = exact_float(int(min(gain * gain * largest, 2.0**62)))
    return None if type is None else (F64 if is_double else type).char


def _exact_accumulator(gain: float, largest: int) -> str | None:
    """The cheapest type that holds every partial sum."""
    limits = (F32, 2.0**24), (I32, 2.0**31), (I64, 2.0**62)
    return next((type.char for type, limit in limits if gain * largest < limit), None)


@frozen
class Gaussian(Correlation):
    """A Gaussian blur or its derivative. Its parameters are a sigma for each axis."""

    orders: tuple[int, ...] = ()

    def factors(self, parameters: Sequence[Any]) -> Sequence[NDArray[Any]]:
        lines = zip(parameters, self.orders, self.window.shape, strict=True)
        return [apply(_taps, sigma, order, *_steps(side)) for sigma, order, side in lines]

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        return Quantity.DIFFERENCE if any(self.orders) else Quantity.LEVEL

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
    """Return the weights of a Gaussian or of its derivative along one axis, for a correlation."""
    sigma = max(sigma, least_sigma(order))
    # In the tails, the exponent's last bit is many of a tap's: this order of rounding is SciPy's.
    bell: NDArray[np.float64] = np.exp(-0.5 / (sigma * sigma) * squares)
    if order == 0:
        return bell / np.add.reduce(bell)  # type: ignore[no-any-return]
    moments = [np.add.reduce(bell * squares**power) for power in range(order + 1)]
    taps: NDArray[np.float64] = derivative_taps(bell, steps, moments, _ufunc)
    return taps


def _ufunc(name: str, *operands: Any) -> Any:
    return getattr(np, name)(*operands)
