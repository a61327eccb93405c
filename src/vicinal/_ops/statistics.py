"""Statistics along some axes, as NumPy has them. Each result keeps those axes, at a length of 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from vicinal._compiler.ir import BOOL, F64, I64, U64, Type
from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Axes, Shape
from vicinal._kernels.keys import OfKey
from vicinal._kernels.numbers import is_float
from vicinal._kernels.phase import resized
from vicinal._kernels.pointwise.moments import SquareDigit, Statistic, WideMoments
from vicinal._kernels.pointwise.wide import Digit, Recombine, digits
from vicinal._kernels.statistics.ranks import LONGEST_ACROSS, RanksAcross, SelectRanks
from vicinal._kernels.statistics.totals import (
    CountedPixels,
    DigitSums,
    Extremes,
    FirstPlace,
    FloatSums,
    Terms,
    Totals,
    TotalsAcross,
)
from vicinal._ops.arithmetic import applied, cast, operation
from vicinal._ops.elementwise import converted, mapped
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked, Op
from vicinal._ops.indexing import Index, Joining, broadcast
from vicinal._records import frozen

Counted = Literal["all", "numbers", "finite numbers"]

_LEAST_ACROSS = 256  # pixels inside the axes; with fewer, a copy puts each image in one piece


def pixels_of(image: Masked, counts: Counted = "all") -> CountedPixels:
    return CountedPixels(image.pixels.dtype, bool(image.valid), counts)


def _is_across(shape: Shape, axes: Axes) -> bool:
    """Whether many images lie side by side within some axes, as in a projection of a stack."""
    return axes[-1] - axes[0] == len(axes) - 1 and math.prod(shape[axes[-1] + 1 :]) >= _LEAST_ACROSS


def side_by_side(
    image: Masked, axes: Axes, terms: Terms, centre: Expr | None = None, counts: Counted = "all"
) -> Expr:
    """The totals of each image, along the last of the axes."""
    shape, algorithm = image.pixels.shape, Totals(terms.type, terms, pixels_of(image, counts))
    if _is_across(shape, axes):
        algorithm = TotalsAcross(terms.type, terms, algorithm.pixels, len(axes))
        axes = tuple(range(axes[0], len(shape)))
    return over_images(algorithm, axes, image.pixels, image.valid, centre)


def _totals(
    image: Masked, axes: Axes, terms: Terms, centre: Expr | None = None, counts: Counted = "all"
) -> list[Expr]:
    totals, last = side_by_side(image, axes, terms, centre, counts), axes[-1]
    shape = tuple(1 if axis == last else n for axis, n in enumerate(totals.shape))
    return [
        Index(
            totals.dtype, shape, tuple(Pick(axis, i * (axis == last)) for axis in range(len(shape)))
        )(totals)
        for i in range(len(terms.operations))
    ]


def extremes(image: Masked, axes: Axes, counts: Counted = "all") -> Expr:
    """The least pixel and the greatest, side by side."""
    type = image.pixels.dtype
    return mapped(OfKey(type), side_by_side(image, axes, Extremes.of(type), None, counts))


def extreme(image: Masked, axes: Axes, name: str) -> Expr:
    type = image.pixels.dtype
    return mapped(OfKey(type), _totals(image, axes, Extremes.of(type))[name == "max"])


def range_of(image: Masked, axes: Axes, counts: Counted = "finite numbers") -> list[Expr]:
    """Return the least and the greatest pixel of each image."""
    type = image.pixels.dtype
    return [
        mapped(OfKey(type), key) for key in _totals(image, axes, Extremes.of(type), None, counts)
    ]


def ends(image: Masked, axes: Axes) -> list[Expr]:
    """Return the least and the greatest of each image's numbers, in the image's shape."""
    return [broadcast(each, image.pixels.shape) for each in range_of(image, axes, "numbers")]


def _digits(image: Masked, axes: Axes) -> tuple[Digit, ...]:
    """Return digits of the pixels so short that no sum of their products overflows."""
    count = math.prod(image.pixels.shape[axis] for axis in axes)
    return tuple(digits(image.pixels.dtype, 16 if count < 2**28 else 8))


def result_type(name: str, source: Type) -> Type:
    if name.startswith("arg"):
        return I64
    if is_float(source) or name in ("min", "max"):
        return source
    return F64 if name != "sum" else U64 if source.kind == "u" else I64


def total(image: Masked, axes: Axes) -> Expr:
    if is_float(type := image.pixels.dtype):
        return converted(_totals(image, axes, FloatSums())[1], type)
    _, low, *high = _totals(image, axes, DigitSums(tuple(digits(type, 32))))
    whole = applied("add", low, applied("left_shift", high[0], 32)) if high else low
    return cast(whole, result_type("sum", type))


def _mean(image: Masked, axes: Axes) -> Expr:
    if is_float(image.pixels.dtype):
        count, whole = _totals(image, axes, FloatSums())
        return applied("divide", whole, count)
    count, *parts = _totals(image, axes, DigitSums(own := _digits(image, axes)))
    return applied("divide", mapped(Recombine(tuple(d.shift for d in own), F64), *parts), count)


def mean(image: Masked, axes: Axes) -> Expr:
    return converted(_mean(image, axes), result_type("mean", image.pixels.dtype))


def deviation(image: Masked, axes: Axes) -> Expr:
    if is_float(type := image.pixels.dtype):
        count, spread = _totals(image, axes, FloatSums(is_spread=True), _mean(image, axes))
        return converted(applied("sqrt", applied("divide", spread, count)), type)
    linear = _digits(image, axes)
    places = tuple(sorted({a.shift + b.shift for a in linear for b in linear}))
    count, *sums = _totals(
        image, axes, DigitSums((*linear, *(SquareDigit(linear, p) for p in places)))
    )
    moments = WideMoments(tuple(digit.shift for digit in linear), places)
    return mapped(Statistic("std", moments, F64), *sums, count)


def _of_ranks(image: Masked, axes: Axes, lower: Expr, upper: Expr) -> list[Expr]:
    """Return the pixels that have some ranks, and those that have the same or the next."""
    type, shape, last = image.pixels.dtype, image.pixels.shape, axes[-1]
    count = lower.shape[last]
    if not _is_across(shape, axes) or math.prod(shape[a] for a in axes) > LONGEST_ACROSS:
        algorithm = SelectRanks(type, pixels_of(image), count)
        return [over_images(algorithm, axes, *image[:2], each) for each in (lower, upper)]

    def along(image: Expr, length: int, start: int, step: int) -> Expr:
        picks = (Pick(a, start, step) if a == last else Pick(a) for a in range(len(shape)))
        return Index(image.dtype, resized(image.shape, last, length), tuple(picks))(image)

    pairs = Joining(I64, last)(*(along(r, 1, i, 1) for i in range(count) for r in (lower, upper)))
    across = RanksAcross(type, pixels_of(image), 2 * count, len(axes))
    found = over_images(across, tuple(range(axes[0], len(shape))), *image[:2], pairs)
    return [along(found, count, start, 2) for start in (0, 1)]


def first_place(image: Masked, axes: Axes, name: str) -> Expr:
    """Return the index of the first pixel that is the "min" or the "max". It counts in C order."""
    return _totals(image, axes, FirstPlace(), extreme(image, axes, name))[0]


def percentiles(image: Masked, axes: Axes, percents: Sequence[float]) -> Expr:
    """Interpolated linearly, and side by side along the last of the axes."""
    type, marks = image.pixels.dtype, image.valid or image.pixels
    count = _totals(Masked(marks, image.valid), axes, DigitSums(()))[0]
    shape = tuple(len(percents) if axis == axes[-1] else n for axis, n in enumerate(count.shape))
    shares = np.reshape(np.divide(percents, 100), [-1] + [1] * (len(shape) - 1 - axes[-1]))
    last = broadcast(applied("subtract", count, 1), shape)
    rank = applied("multiply", last, shares)
    lower = cast(applied("floor", rank), I64)
    upper = applied("minimum", applied("add", lower, 1), last)
    a, b = (converted(each, F64) for each in _of_ranks(image, axes, lower, upper))
    share, gap = applied("subtract", rank, lower), applied("subtract", b, a)
    from_below = applied("add", a, applied("multiply", gap, share))
    from_above = applied("subtract", b, applied("multiply", gap, applied("subtract", 1, share)))
    between = applied("where", applied("less", share, 0.5), from_below, from_above)
    if is_float(type):
        has_nan = applied("isnan", extreme(image, axes, "max"))
        between = operation("where", [has_nan, math.nan, between], shape)
    return converted(between, result_type("percentile", type))


@frozen
class StatisticOp(Op):
    """The first input, which is a statistic of the image and the validity that follow it.

    It only says what that is, for the sake of its gradient.
    """

    name: str
    axes: Axes

    def lower(self, *operands: Any) -> Node:
        result: Node = operands[0]
        return result


def statistic(name: str, image: Masked, axes: Axes, percents: Sequence[float] = ()) -> Masked:
    """Return a statistic by its name, which is missing where no pixel is valid."""
    if name == "percentile":
        result = percentiles(image, axes, percents)
    elif name in ("min", "max"):
        result = extreme(image, axes, name)
    elif name in ("argmin", "argmax"):
        result = first_place(image, axes, name.removeprefix("arg"))
    else:
        result = {"sum": total, "mean": mean, "std": deviation}[name](image, axes)
    if is_float(result.dtype) and is_float(image.pixels.dtype):
        result = StatisticOp(result.dtype, name, axes)(result, *filter(None, image[:2]))
    valid = image.valid and broadcast(
        converted(extreme(Masked(image.valid), axes, "max"), BOOL), result.shape
    )
    return Masked(result, valid)
