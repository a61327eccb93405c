"""Changes of contrast: by a table, by a range, and by the histogram."""

from __future__ import annotations

import math
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.arguments import as_image, plain
from vicinal._api.checks import for_each, positive_number, real_number, whole_numbers
from vicinal._api.composite import Composite, CompositeCall, PixelFunction
from vicinal._api.keywords import ImageKeywords, PerAxis, ascending, window_axes
from vicinal._api.lazy import LazyImage, check_complete
from vicinal._api.numbers import derived
from vicinal._api.pairs import PairCall, PairFunction
from vicinal._api.tone.colour import ColourCall, ColourFunction
from vicinal._api.tone.spaces import SPACES
from vicinal._compiler.ir import BOOL, I64, U8, U16, Type
from vicinal._io.metadata import Band
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.stencil import SHORTEST_ROW
from vicinal._kernels.tone.clahe import CLIP_BITS
from vicinal._ops import tone
from vicinal._ops.arithmetic import add, applied, cast, divide, where
from vicinal._ops.channels import channels_of
from vicinal._ops.elementwise import converted, filled
from vicinal._ops.graph import Exactly, Expr
from vicinal._ops.guards import guarded
from vicinal._ops.indexing import broadcast, placed
from vicinal._ops.numbers import fractional_type
from vicinal._ops.statistics import percentiles, range_of, statistic
from vicinal._ops.tables import looked_up


def lookup(image: ArrayLike, table: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Replace each pixel by a table's entry, as `table[image]` does.

    Parameters
    ----------
    image
        Integers, or a mask for 0 and 1. A negative one counts from the table's end, and one outside
        the table is an error.
    table
        A value for each index. With a row for each instead, such as a palette's colours, the result
        gains a last axis.

    Returns
    -------
    image
        It has the table's type.

    Examples
    --------
    >>> gamma = (255 * (np.arange(256) / 255) ** 0.5).round().astype(np.uint8)
    >>> vc.lookup(np.uint8([0, 64, 255]), gamma)
    array([  0, 128, 255], dtype=uint8)
    """
    return _LOOKUP(image, (as_image(table, "table"),), keywords)


def _lookup(call: ColourCall, table: LazyImage) -> LazyImage:
    if is_float(type := call.image.dtype):
        raise TypeError(f"image must be integers to index a table, not {type}: use astype")
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(
            f"table must have a value or a row for each index, not the shape {table.shape}"
        )
    check_complete(call.taken(table), "lookup's table")
    index, count = call.image.filled(0)._expr, len(table)
    least, most = index.span or bounds(type)
    index = converted(index, U8) if type == BOOL else index
    if least < -count or most >= count:
        outside = applied(
            "logical_or", applied("less", index, -count), applied("greater_equal", index, count)
        )
        index = guarded(
            index, outside, f"image has a value that is no index into a table of {count:,}"
        )
    if least < 0:
        index = where(applied("less", index, 0), add(cast(index, I64), count), index)
    # The table lies along the axis that a kernel's rows are likely to run along.
    shape = call.image.shape
    axis = max((a for a, n in enumerate(shape) if n >= SHORTEST_ROW), default=len(shape) - 1)
    if table.ndim == 1:
        return call.result(looked_up(placed(table._expr, [axis], len(shape)), index, axis))
    index = broadcast(placed(index, range(len(shape)), len(shape) + 1), (*shape, table.shape[1]))
    rows = looked_up(placed(table._expr, [axis, len(shape)], len(shape) + 1), index, axis)
    colours = SPACES["rgb"].channels if table.shape[1] == 3 else [None] * table.shape[1]
    bands, rows = (
        [Band(colour=name) for name in colours],
        converted(rows, call.call.dtype(table.dtype)),
    )
    return call.cropped(call.coloured(rows, call.image[..., None], len(shape), bands))


def rescale_intensity(
    image: ArrayLike,
    in_range: tuple[float, float] | None = None,
    *,
    percentiles: tuple[float, float] | None = None,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Stretch a range of values over the whole type, and clip what lies outside it.

    Parameters
    ----------
    image
        The image to stretch.
    in_range
        The values that become the lowest and the highest. By default they are the least and the
        greatest finite pixel, of each image in a batch.
    percentiles
        Two numbers from 0 to 100 that give the range instead, such as (1, 99).

    Returns
    -------
    image
        It has the input's type, unless `dtype` names another. Integers span that type, and floats
        run from 0 to 1. A flat image is all at the low end.

    Examples
    --------
    >>> vc.rescale_intensity(np.uint16([100, 200, 600]), dtype=np.uint8)
    array([  0,  51, 255], dtype=uint8)
    """
    if in_range is None:
        return _RESCALE(
            image, (percentiles is not None and _pair(percentiles, "percentiles"),), keywords
        )
    if percentiles is not None:
        raise ValueError("in_range and percentiles both give the range: leave one out")
    return _RESCALE_BETWEEN(image, _pair(in_range, "in_range"), keywords)


def _pair(given: Any, name: str) -> tuple[Any, ...]:
    if not isinstance(pair := plain(given), tuple | list) or len(pair) != 2:
        raise ValueError(f"{name} must be two numbers, not {given!r}")
    return tuple(each if isinstance(each, LazyImage) else real_number(each, name) for each in pair)


def _rescale_between(call: CompositeCall, low: Any, high: Any) -> LazyImage:
    pixels, dtype = call.image._expr, call.call.dtype(call.image.dtype)
    type = tone.stretching_type(pixels.dtype, dtype)

    def spread(end: Any) -> Expr:
        if isinstance(end, LazyImage):
            return call.taken(end)._expr
        return filled(pixels, derived(np.full, (1,) * len(pixels.shape), end, type))

    if isinstance(low, LazyImage) or isinstance(high, LazyImage):
        return call.result(tone.stretched(pixels, spread(low), spread(high), dtype))
    width = spread(derived(_width, low, high, type))
    return call.result(tone.stretched_from(pixels, spread(low), width, dtype))


def _width(low: float, high: float, type: Type) -> float:
    return float(type.type(high) - type.type(low)) or math.inf


def _rescale(call: CompositeCall, percents: Any) -> LazyImage:
    image, dtype = tone.finite(call.masked), call.call.dtype(call.image.dtype)
    if percents and not 0 <= percents[0] <= percents[1] <= 100:
        raise ValueError(f"percentiles must ascend from 0 to 100, not {percents}")
    if not call.image.size:
        return call.result(converted(image.pixels, dtype))
    if percents:
        ends = channels_of(percentiles(image, call.axes, percents), call.axes[-1])
    else:  # one pass finds both, but only a statistic has a gradient
        pairs = zip(range_of(call.masked, call.axes), ("min", "max"), strict=True)
        ends = [
            Exactly(end.dtype)(end, statistic(name, image, call.axes).pixels) for end, name in pairs
        ]
    return call.result(tone.stretched(image.pixels, ends[0], ends[1], dtype))


def _with_nans(call: CompositeCall, result: Expr) -> Expr:
    """Return a result of floats that is NaN where the input is."""
    pixels = call.image._expr
    if not (is_float(pixels.dtype) and is_float(result.dtype)):
        return result
    return where(applied("isnan", pixels), np.nan, result)


def equalize(image: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Spread an image's values evenly, as scikit-image's `equalize_hist` does.

    Parameters
    ----------
    image
        Integers have a bin for each value, and floats have 256 over their range.

    Returns
    -------
    image
        Each pixel has the share of its image that is not brighter, as a float. With an integer
        `dtype`, that share spans the type.

    Examples
    --------
    >>> vc.equalize(np.uint8([10, 11, 11, 200]))
    array([0.25, 0.75, 0.75, 1.  ], dtype=float32)
    """
    return _EQUALIZE(image, (), keywords)


def _equalize(call: CompositeCall) -> LazyImage:
    dtype = call.call.dtype(fractional_type(call.image.dtype))
    if not call.image.size:
        return call.result(converted(call.image._expr, dtype))
    shares = tone.equalised(call.masked, call.axes, float_accumulator(call.image.dtype, dtype))
    return call.result(tone.spanning(shares, dtype))


def match_histogram(
    image: ArrayLike, reference: ArrayLike, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Give an image the distribution of another's values, as `match_histograms` in scikit-image.

    Parameters
    ----------
    image
        The image to change. Integers of up to 16 bits are counted. Other types are sorted, for
        which one image must fit in memory.
    reference
        An image of any size and type. Its batch, such as its channels, broadcasts over the image's.

    Returns
    -------
    image
        Each pixel has the reference's value at its own quantile, as a float.

    Examples
    --------
    >>> vc.match_histogram(np.uint8([3, 1, 2]), np.uint8([10, 10, 50, 50, 90, 90]))
    array([90., 10., 50.], dtype=float32)
    """
    return _MATCH(image, (as_image(reference, "reference"),), keywords)


def _match(call: PairCall, given: LazyImage) -> LazyImage:
    reference = call.other(given, "reference")
    types = (fractional_type(each.dtype) for each in (call.image, reference))
    dtype = call.call.dtype(np.promote_types(*(float_accumulator(t, t) for t in types)))
    if not call.image.size:
        return call.result(converted(call.image._expr, dtype))
    return call.result(
        _with_nans(call, tone.matched(call.masked, reference._masked, call.axes, dtype))
    )


def clahe(
    image: ArrayLike, tile: PerAxis, clip: float = 2.0, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Equalise each part of an image by its own histogram, up to a limit (Zuiderveld 1994).

    Parameters
    ----------
    image
        Bytes have a bin for each value. Any other type has 256 bins over the image's own range, and
        is interpolated within a bin.
    tile
        The side of a tile in pixels: one number, or one for each axis. A last tile that would be
        cut short takes the last so many pixels for its histogram.
    clip
        OpenCV's `clipLimit`, which is the most that a bin may hold, as a multiple of the mean.

    Returns
    -------
    image
        It has the input's type, unless `dtype` names another. Integers span that type, and floats
        run from 0 to 1.

    Examples
    --------
    >>> vc.clahe(np.uint8([[10, 11, 12, 13]] * 2), (2, 4), clip=64)
    array([[ 64, 128, 191, 255],
           [ 64, 128, 191, 255]], dtype=uint8)
    """
    return _CLAHE(image, (plain(tile), positive_number(clip, "clip")), keywords)


def fixed_limit(clip: float, bins: int = 256) -> NDArray[np.int64]:
    """Return the limit of CLAHE in fixed point."""
    return np.array(math.ceil(min(clip, bins) * 2**CLIP_BITS), I64)


def _clahe(call: CompositeCall, tile: Any, clip: float) -> LazyImage:
    image, dtype = tone.finite(call.masked), call.call.dtype(call.image.dtype)
    given = for_each(whole_numbers(tile, "tile"), len(call.axes), "tile")
    if min(given) < 1:
        raise ValueError(f"tile must be at least 1, not {tile}")
    sides = tuple(
        min(given[i], int(call.image.shape[call.listed_axes[i]]))
        for i in ascending(call.listed_axes)
    )
    if not call.image.size:
        return call.result(converted(image.pixels, dtype))
    if image.pixels.dtype != U8:
        low, high = range_of(call.masked, call.axes)
        image = image._replace(pixels=tone.stretched(image.pixels, low, high, U16))
    levels = tone.equalised_by_tiles(image, call.axes, sides, derived(fixed_limit, clip))
    if dtype != image.pixels.dtype:
        levels = tone.spanning(divide(levels, bounds(image.pixels.dtype)[1]), dtype)
    return call.result(_with_nans(call, converted(levels, dtype)))


_LOOKUP = ColourFunction("lookup", _lookup)
_RESCALE = Composite("rescale_intensity", _rescale)
_RESCALE_BETWEEN = PixelFunction("rescale_intensity", _rescale_between, bound=[0, 1])
_EQUALIZE = Composite("equalize", _equalize)
_MATCH = PairFunction("match_histogram", _match)
_CLAHE = Composite(
    "clahe", _clahe, window=lambda tile, clip: (window_axes(tile), "tile"), bound=[1]
)
