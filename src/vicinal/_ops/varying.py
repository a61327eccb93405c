"""Correlations whose weights are images, and so may be learnt or differ from sample to sample.

Nothing here reads a weight on the host. What `correlation` decides from their values is worked out
on the device instead.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._compiler.ir import F64, Type
from vicinal._forks import cached_property
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._kernels.correlation.node import Separable
from vicinal._kernels.correlation.taps import Weights
from vicinal._kernels.numbers import float_accumulator
from vicinal._kernels.pointwise.derivatives import Moment
from vicinal._kernels.pointwise.functions import convert
from vicinal._kernels.pointwise.validity import Premultiply, Renormalise
from vicinal._kernels.stencil import as_tables
from vicinal._ops.arithmetic import add, applied, divide, multiply, scaled, subtract, where
from vicinal._ops.correlation import NEAR, NO_MEAN, dense_node
from vicinal._ops.elementwise import (
    both,
    converted,
    everywhere,
    indicator,
    mapped,
    negated,
    substituted,
)
from vicinal._ops.graph import Expr, Masked, Program, WindowOp, leaf_like
from vicinal._ops.indexing import broadcast, first_along, placed
from vicinal._ops.numbers import Cval
from vicinal._ops.taps import derivative_taps, least_sigma
from vicinal._records import frozen


@frozen
class VaryingCorrelation(WindowOp):
    """A correlation whose weights are inputs: one table, or one with a line for each axis."""

    cval: Cval | None  # None leaves the pixels outside out
    is_blur: bool = False  # its weights are symmetric along each axis, and never negative
    by_fft: bool = False
    channel_axis: int | None = None  # if each channel has its own part of one set of weights

    def is_direct(self, count: int) -> bool:
        """Whether a kernel does it, with so many tables. Lines can only have zeros outside."""
        return self.cval is not None and (count == 1 or not self.cval.value)

    def lower(self, *operands: Any) -> Node:
        if not self.is_direct(len(operands) - 1):
            leaves = tuple(map(leaf_like, operands))
            return Program((self.expanded(*leaves),), leaves).lower_over(operands)[0]
        assert self.cval is not None
        type = float_accumulator(operands[0].dtype, self.dtype)
        image, *weights = (convert(each, type) for each in operands)
        common = image.shape, type, (image, *as_tables(weights)), self.window, self.cval.value
        if len(weights) > 1:
            return convert(Separable(*common, (), table_count=len(weights)), self.dtype)
        cells = Weights.in_table(0, type, np.ones(self.window.shape, bool))
        node = dense_node(by_fft=self.by_fft)
        return convert(node(*common, cells, table_count=1), self.dtype)

    def expanded(self, image: Expr, *tables: Expr) -> Expr:
        """Return the result by direct correlations. Negative weights make a masked mean NaN."""
        sums = _VaryingSums(self, image, tables)
        if self.cval is not None:
            return converted(sums.of(image, self.cval.value), self.dtype)
        inside = sums.of(indicator(everywhere(image), sums.type))
        mean = sums.renormalised(sums.of(image), inside)
        return converted(mean if self.is_blur else where(sums.are_signed, np.nan, mean), self.dtype)

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        """Return a mean of the valid pixels unless a weight is negative, as `Correlation` does."""
        (image, valid, alpha, opaque), *others = inputs
        assert valid is not None
        sums = _VaryingSums(self, image, [each.pixels for each in others])
        type, cval = sums.type, self.cval.value if self.cval else 0
        if alpha is None:
            border, weight = float(self.cval is not None), indicator(valid, type)
            pixels = substituted(image, valid, 0)
        else:
            border, weight = cval / opaque, converted(alpha, type)
            pixels = mapped(Premultiply(type), converted(image, type), weight)
        total, weight = sums.of(pixels, cval * border), sums.of(weight, border)
        result, exists = sums.renormalised(total, weight), applied("not_equal", weight, 0)
        counts = sums.over(lambda table: applied("not_equal", table, 0))
        if self.by_fft:  # whose sums are never quite 0
            exists = applied("greater", counts.of(indicator(valid, type), bool(border)), 0.5)
        if not self.is_blur and alpha is None:
            is_whole = applied("less", counts.of(indicator(negated(valid), type)), 0.5)
            result = where(sums.are_signed, total if self.cval else np.nan, result)
            exists = where(sums.are_signed, is_whole, exists)
        elif not self.is_blur:  # a derivative has no weight to divide by
            is_derivative = applied("less_equal", applied("absolute", sums.whole), NEAR)
            result = where(is_derivative, total, result)
            exists = applied("logical_or", is_derivative, exists)
        return Masked(converted(result, self.dtype), both(exists, None if fill else valid))


class _VaryingSums:
    """Weighted sums with some tables, over images like one, in the type that accumulates them."""

    def __init__(self, op: VaryingCorrelation, image: Expr, tables: Sequence[Expr]) -> None:
        self.type: Type = float_accumulator(image.dtype, op.dtype)
        self._op, self._image, self._tables = replace(op, dtype=self.type), image, tables

    def over(self, change: Callable[[Expr], Expr]) -> _VaryingSums:
        """Return the sums with a function of each table in its place."""
        return _VaryingSums(self._op, self._image, [*map(change, self._tables)])

    def of(self, image: Expr, outside: float = 0) -> Expr:
        if (op := replace(self._op, cval=Cval(outside))).is_direct(len(self._tables)):
            return op(image, *self._tables)
        beyond = subtract(self.whole, self.of(indicator(everywhere(image), self.type)))
        return add(self.of(image), scaled(beyond, outside))

    def _total(self, window: Window, tables: Sequence[Expr]) -> Expr:
        """The sum over one pixel that repeats has the bits of any full window's."""
        corners = [first_along(table, window.axes) for table in tables]
        pixel = broadcast(corners[0], np.broadcast_shapes(*(each.shape for each in corners)))
        op = replace(self._op, window=replace(window, border="nearest"), cval=Cval(0), by_fft=False)
        return op(indicator(everywhere(pixel), self.type), *tables)

    @cached_property
    def whole(self) -> Expr:
        """The sum of all the weights."""
        return broadcast(self._total(self._op.window, self._tables), self._image.shape)

    @cached_property
    def are_signed(self) -> Expr:
        """Where a weight is negative, in any channel."""
        window, tables = self._op.window, self._tables
        windows = [window] if len(tables) == 1 else [window.along([axis]) for axis in window.axes]
        pairs = zip(windows, tables, strict=True)
        counts = (self._total(own, [applied("less", table, 0)]) for own, table in pairs)
        count = functools.reduce(add, counts)
        if (axis := self._op.channel_axis) is not None:
            count = self._total(Window((axis,), (count.shape[axis],), (0,), "nearest"), [count])
        return applied("greater", broadcast(count, self._image.shape), 0)

    def renormalised(self, total: Expr, weight: Expr) -> Expr:
        return mapped(Renormalise(self.type), total, weight, self.whole)


def varying_gaussian(
    image: Expr,
    dtype: Type,
    window: Window,
    cval: Cval | None,
    sigmas: Sequence[Expr],
    orders: Sequence[int],
) -> Expr:
    """Axes with the same sigma, order and side share their taps."""
    if cval is None and any(orders):
        raise ValueError(NO_MEAN)
    last, ndim = window.axes[-1], len(image.shape)

    @functools.cache
    def taps(sigma: Expr, order: int, side: int) -> Expr:
        return converted(
            _taps(sigma, order, last, side // 2), float_accumulator(image.dtype, dtype)
        )

    def line(axis: int, *own: Any) -> Expr:
        return placed(taps(*own), [{last: axis, axis: last}.get(a, a) for a in range(ndim)], ndim)

    lines = map(line, window.axes, sigmas, orders, window.shape)
    return VaryingCorrelation(dtype, window, cval, not any(orders))(image, *lines)


def _taps(sigma: Expr, order: int, axis: int, radius: int) -> Expr:
    """A line along an axis on which `sigma` has a length of 1. A negative one gives NaN."""
    shape = tuple(2 * radius + 1 if a == axis else n for a, n in enumerate(sigma.shape))
    steps = np.arange(-radius, radius + 1.0).reshape(-1, *(1 for _ in shape[axis + 1 :]))
    given = converted(broadcast(sigma, shape), F64)
    sigma = applied("maximum", given, least_sigma(order))
    rate = divide(-0.5, multiply(sigma, sigma))
    bell = applied("exp", multiply(rate, steps**2))
    moments = [mapped(Moment(2 * power, radius), rate) for power in range(order + 1)]
    taps = derivative_taps(bell, steps, moments, applied) if order else divide(bell, moments[0])
    return where(applied("less", given, 0), np.nan, taps)
