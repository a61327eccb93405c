"""Changes of tone that follow from the distribution of an image's own values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, F32, F64, I64, U8, U16, U32, Type
from vicinal._ir.regions import Axes, Shape
from vicinal._kernels.keys import KeyOf, OfKey, top
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.statistics.histogram import ByValue, Histogram
from vicinal._kernels.statistics.thresholds import OverRange, most_bins
from vicinal._kernels.statistics.totals import DigitSums, Extremes
from vicinal._kernels.tone.clahe import Blend, PackCurves, TileCurves, TileLevels
from vicinal._kernels.tone.sorting import SortKeys
from vicinal._ops.arithmetic import add, applied, cast, divide, multiply, operation, subtract, where
from vicinal._ops.elementwise import both, converted, mapped, substituted
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.indexing import first_along, last_along
from vicinal._ops.integrals import Integral
from vicinal._ops.statistics import pixels_of, side_by_side
from vicinal._ops.tables import Tabled, looked_up, searched


def finite(image: Masked) -> Masked:
    """Return an image without its NaNs and infinities."""
    if not is_float(image.pixels.dtype):
        return image
    return Masked(image.pixels, both(image.valid, applied("isfinite", image.pixels)))


def spanning(share: Expr, dtype: Type) -> Expr:
    """Return floats from 0 to 1 in another type, over whose whole range integers are spread."""
    if is_float(dtype):
        return converted(share, dtype)
    (least, most), share = bounds(dtype), converted(share, stretching_type(share.dtype, dtype))
    spread = multiply(share, float(most - least))
    spread = applied("rint", spread) if dtype == BOOL else spread
    return converted(add(spread, float(least)) if least else spread, dtype)


def stretching_type(source: Type, result: Type) -> Type:
    return np.promote_types(*(float_accumulator(each, F32) for each in (source, result)))


def stretched(image: Expr, low: Expr, high: Expr, dtype: Type) -> Expr:
    """Return an image with a range spread over that of a type, or over 0 to 1.

    The ends are images that broadcast. Where they are equal, all is at the low end.
    """
    start, stop = (converted(end, stretching_type(image.dtype, dtype)) for end in (low, high))
    width = operation("subtract", [stop, start], np.broadcast_shapes(start.shape, stop.shape))
    return stretched_from(image, start, where(applied("equal", width, 0), np.inf, width), dtype)


def stretched_from(image: Expr, start: Expr, width: Expr, dtype: Type) -> Expr:
    """Return `stretched` from the start and the width of a range, in the type that stretches."""
    share = divide(subtract(converted(image, start.dtype), start), width)
    return spanning(applied("clip", share, 0, 1), dtype)


def _running(counts: Expr, axis: int) -> Expr:
    return Integral(I64, (axis,), 0)(counts)


class Distribution(ABC):
    """The valid pixels of each image, as an ascending table along the last of its axes."""

    count: Expr  # of each image

    @abstractmethod
    def places(self) -> Expr:
        """Return the place of each pixel in the table."""

    @abstractmethod
    def reached(self) -> Expr:
        """Return the number of pixels that are not above each value of the table."""

    @abstractmethod
    def run_at(self, rank: Expr) -> tuple[Expr, Expr, Expr]:
        """Return the value of some rank, the first rank that has it, and the first with more."""


class _Counted(Distribution):
    """The distribution of narrow integers, from their histogram."""

    def __init__(self, image: Masked, axes: Axes) -> None:
        type, self._axis, self._image = image.pixels.dtype, axes[-1], image.pixels
        counts = Histogram(I64, pixels_of(image), ByValue(), top(type) + 1)
        self._reached = _running(over_images(counts, axes, *image[:2]), self._axis)
        self.count = first_along(last_along(self._reached, self._axis), [self._axis])

    def places(self) -> Expr:
        return mapped(KeyOf(self._image.dtype), self._image)

    def reached(self) -> Expr:
        return self._reached

    def run_at(self, rank: Expr) -> tuple[Expr, Expr, Expr]:
        key = searched(self._reached, rank, self._axis, "right")
        first, stop = (
            looked_up(self._reached, each, self._axis) for each in (subtract(key, 1), key)
        )
        value = add(key, bounds(self._image.dtype)[0])
        return value, where(applied("greater", key, 0), first, 0), stop


class _Sorted(Distribution):
    """The distribution of any other type, from its sorted pixels. Missing ones come last."""

    def __init__(self, image: Masked, axes: Axes) -> None:
        pixels, self._axis = image.pixels, axes[-1]
        if is_float(pixels.dtype):  # −0 is to equal 0
            pixels = add(converted(pixels, float_accumulator(pixels.dtype, F32)), 0.0)
        self._type, keys = pixels.dtype, mapped(KeyOf(pixels.dtype), pixels)
        self._keys = substituted(keys, image.valid, top(self._type))
        self._table = over_images(SortKeys(keys.dtype), axes, self._keys)
        self.count = side_by_side(Masked(keys, image.valid), axes, DigitSums(()))

    def _stop(self, keys: Expr) -> Expr:
        return applied("minimum", searched(self._table, keys, self._axis, "right"), self.count)

    def places(self) -> Expr:
        return searched(self._table, self._keys, self._axis, "left")

    def reached(self) -> Expr:
        return self._stop(self._table)

    def run_at(self, rank: Expr) -> tuple[Expr, Expr, Expr]:
        key = looked_up(self._table, rank, self._axis)
        first = searched(self._table, key, self._axis, "left")
        return mapped(OfKey(self._type), key), first, self._stop(key)


def _distribution(image: Masked, axes: Axes) -> Distribution:
    is_narrow = not is_float(image.pixels.dtype) and image.pixels.dtype.itemsize <= 2
    return _Counted(image, axes) if is_narrow else _Sorted(finite(image), axes)


def _shares(reached: Expr, count: Expr, dtype: Type) -> Expr:
    type = float_accumulator(dtype, dtype)
    return divide(converted(reached, type), converted(count, type))


def equalised(image: Masked, axes: Axes, dtype: Type) -> Expr:
    """Return the share of pixels that are not above each. Floats go by a histogram of 256 bins."""
    pixels, last = image.pixels, axes[-1]
    if not is_float(pixels.dtype):
        own = _distribution(image, axes)
        return looked_up(_shares(own.reached(), own.count, dtype), own.places(), last)
    image = Masked(converted(pixels, type := float_accumulator(pixels.dtype, F32)), image.valid)
    keys = side_by_side(image, axes, Extremes.of(type), counts="finite numbers")
    counts = Histogram(
        I64, pixels_of(image, "finite numbers"), OverRange(), bins := most_bins(type)
    )
    reached = _running(over_images(counts, axes, *image[:2], keys), last)
    shares, ends = _shares(reached, last_along(reached, last), type), mapped(OfKey(type), keys)
    low, high = (first_along(each, [last]) for each in (ends, last_along(ends, last)))
    position = multiply(subtract(image.pixels, low), divide(bins, subtract(high, low)))
    position = where(applied("equal", image.pixels, high), bins, position)
    position = applied("clip", subtract(position, 0.5), 0, bins - 1)
    bin = converted(position, U8, truncate=True)
    below, above = (looked_up(shares, each, last) for each in (bin, add(converted(bin, U16), 1)))
    return add(below, multiply(subtract(above, below), subtract(position, converted(bin, type))))


def matched(image: Masked, reference: Masked, axes: Axes, dtype: Type) -> Expr:
    """Return the reference's value at each pixel's quantile, interpolated between its values."""
    own, other = _distribution(image, axes), _distribution(reference, axes)
    position = multiply(_shares(own.reached(), own.count, F64), other.count)
    rank = applied("maximum", subtract(cast(applied("ceil", position), I64), 1), 0)
    value, first, stop = other.run_at(rank)
    before, *_ = other.run_at(applied("maximum", subtract(first, 1), 0))
    value, before = converted(value, F64), converted(before, F64)
    lack = divide(subtract(stop, position), subtract(stop, first))
    between = where(
        applied("greater", stop, first),
        subtract(value, multiply(subtract(value, before), lack)),
        np.nan,
    )
    return looked_up(converted(between, dtype), own.places(), axes[-1])


def equalised_by_tiles(image: Masked, axes: Axes, tile: Shape, clip: Any, bins: int = 256) -> Expr:
    """Return CLAHE of uint8 or uint16, as a float32 on their scale. `clip` is in fixed point."""
    levels = TileLevels(image.pixels.dtype, bins)
    curves = TileCurves(levels.type, pixels_of(image), levels, tile)
    curves_of_tiles = over_images(curves, axes, *image[:2], parameters=[clip])
    words = over_images(PackCurves(U32, levels), axes, curves_of_tiles)
    if math.prod(words.shape[axis] for axis in axes) >= 2**31:
        raise ValueError(f"a tile of {tile} cuts the image into too many tiles: use a larger one")
    return Tabled(F32, axes, Blend(levels, len(axes)), tile)(image.pixels, words)
