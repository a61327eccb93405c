"""Puts an image's whole extent on another grid: resized, or reduced by blocks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, get_args

from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.chains import remade, with_metadata
from vicinal._api.checks import for_each, one_or_more, positive_number, spacing_along, truth
from vicinal._api.composite import Window
from vicinal._api.features.neighbours import majority
from vicinal._api.filters.boxes import box_sum
from vicinal._api.filters.morphology import dilate, erode
from vicinal._api.filters.ranks import median
from vicinal._api.keywords import ImageKeywords, PerAxis, RealPerAxis, window_axes
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.grids import Run, regridded
from vicinal._api.meaning.sources import Meant
from vicinal._api.resampling.call import (
    Interpolation,
    ResamplingCall,
    ResamplingFunction,
    ResamplingKeywords,
    as_lengths,
    changed_axes,
)
from vicinal._compiler.ir import BOOL
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.axes import Spacing
from vicinal._ir.regions import Shape
from vicinal._kernels.numbers import float_accumulator, is_float
from vicinal._kernels.resampling.interpolants import AREA, LINEAR
from vicinal._kernels.resampling.lines import Line
from vicinal._ops.arithmetic import add, applied, multiply, where
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Quantity
from vicinal._ops.numbers import smooth_type
from vicinal._ops.resampling import Regridding, block_means, first_of_blocks

Reduction = Literal["mean", "sum", "min", "max", "median", "majority"]


class ResizeKeywords(ResamplingKeywords, total=False):
    """The keywords of `resize`."""

    spacing: float | Sequence[float | None] | None


def resize(
    image: ArrayLike,
    shape: PerAxis | None = None,
    *,
    scale: RealPerAxis | None = None,
    pixel_size: RealPerAxis | Literal["isotropic"] | None = None,
    interpolation: Interpolation | Literal["area"] | None = None,
    antialias: bool = True,
    **keywords: Unpack[ResizeKeywords],
) -> Any:
    """Put the same extent on a grid with more or fewer pixels.

    From n pixels to m, output i lies at (i + ½)·n/m − ½. Give one of `shape`, `scale` and
    `pixel_size`. The last two are rounded to a whole number of pixels, which is at least 1.

    Parameters
    ----------
    image
        The image to resize.
    shape
        The new length of each axis that is resized, or the whole new shape.
    scale
        The factor by which the lengths grow: one number, or one for each axis.
    pixel_size
        The new size of a pixel, in the unit of the image or of `spacing`. "isotropic" gives every
        axis the size of the finest.
    interpolation
        "nearest", "linear", "cubic", "lanczos", "spline", or "area" for the mean over what each
        pixel covers. The default is "linear", but "nearest" for masks, labels, classes and integers
        of 32 bits or more.
    antialias
        Whether a shrink widens the interpolation, so that every pixel counts.

    Returns
    -------
    image
        It has the input's type, rounded and saturated. Its pixel size and place follow.

    Examples
    --------
    >>> vc.resize(np.float32([0, 4]), 4)
    array([0., 1., 3., 4.], dtype=float32)
    >>> scan = vc.lazy(np.zeros((5, 8, 8)), axes="zyx", spacing=(2, 0.5, 0.5))
    >>> vc.resize(scan, pixel_size="isotropic").shape
    (20, 8, 8)
    """
    changed_axes(image, shape := as_lengths(shape), keywords)
    return _RESIZE(
        image, (shape, plain(scale), plain(pixel_size), interpolation, antialias), keywords
    )


def _wanted(shape: Any, scale: Any, pixel_size: Any, *others: Any) -> Window:
    given = {"shape": shape, "scale": scale, "pixel_size": pixel_size}
    if len(names := [name for name, value in given.items() if value is not None]) != 1:
        raise TypeError(f"resize takes one of shape, scale and pixel_size, not {len(names)}")
    return window_axes(given[names[0]]), names[0]


def _scales(call: ResamplingCall, scale: Any, pixel_size: Any) -> Sequence[float]:
    count = len(call.axes)
    if scale is not None:
        return for_each(one_or_more(positive_number, scale, "scale"), count, "scale")
    given, own = call.keywords.get("spacing"), Spacing.of(call.given._axes)
    if given is None and not all(own[axis] for axis in call.axes):
        raise AdviceError(
            "pixel_size needs the size of the image's pixels, which it does not give",
            Fix("pass spacing=", "add --spacing SIZEum"),
        )
    steps = spacing_along(own if given is None else given, call.listed_axes, call.image.ndim)
    if isinstance(pixel_size, str) and pixel_size != "isotropic":
        raise ValueError(f'pixel_size must be numbers or "isotropic", not {pixel_size!r}')
    wanted = min(steps) if isinstance(pixel_size, str) else pixel_size
    sizes = for_each(one_or_more(positive_number, wanted, "pixel_size"), count, "pixel_size")
    scales = [step / size for step, size in zip(steps, sizes, strict=True)]
    if all(0 < length * each < 0.5 for length, each in zip(call.lengths, scales, strict=True)):
        raise ValueError(
            f"pixel_size {pixel_size} is larger than the whole image, whose pixels measure "
            f"{min(steps):g}: give it in the image's own unit, which on a map may be degrees"
        )
    return scales


def _resize(
    call: ResamplingCall,
    shape: Any,
    scale: Any,
    pixel_size: Any,
    interpolation: Any,
    antialias: Any,
) -> LazyImage:
    if shape is None:
        pairs = zip(call.lengths, _scales(call, scale, pixel_size), strict=True)
        shape = [length and max(round(length * factor), 1) for length, factor in pairs]
    return resized(call, call.new_lengths(shape), interpolation, truth(antialias, "antialias"))


def resized(call: ResamplingCall, lengths: Shape, interpolation: Any, antialias: bool) -> LazyImage:
    """Return the call's image over the same extent, with these lengths."""
    counts = dict(zip(call.listed_axes, lengths, strict=True))
    lines = {axis: Line(count, LINEAR, antialias) for axis, count in counts.items()}
    runs = dict(zip(counts, map(Run.over, call.lengths, lengths), strict=True))
    return call.resampled(
        Regridding.along(call.image._expr, lines),
        call.interpolant(interpolation, area=AREA),
        functools.partial(regridded, runs=runs),
    )


def block_reduce(
    image: ArrayLike, size: PerAxis, how: Reduction | None = None, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Give one value for each block of pixels, as binning does.

    Parameters
    ----------
    image
        The image to reduce. Missing pixels are left out of their block.
    size
        The side of a block: one number, or one for each axis. A ragged last block takes the pixels
        that it has.
    how
        "mean", "sum", "min", "max", "median" or "majority". The default is "mean", but "majority"
        for an image that is known to hold labels or classes. The median of an even number of pixels
        is the mean of the middle two.

    Returns
    -------
    image
        A sum has the type of `box_sum`, and the mean of a mask is a float. Otherwise the type is
        kept. Its pixel size and place follow.

    Examples
    --------
    >>> vc.block_reduce(np.uint8([200, 100, 7, 9, 4]), 2, "sum")
    array([300,  16,   4], dtype=uint32)
    """
    return _BLOCKS(image, (as_lengths(size), how), keywords)


def _median(image: LazyImage, sides: Shape, **keywords: Any) -> Any:
    """Return the mean of the two middle values. A median filter gives the upper one."""
    dtype, upper = keywords.pop("dtype"), median(image, sides, **keywords)
    is_odd = math.prod(sides) % 2 and not image._validity.valid
    ragged = (image.shape[axis] % side for axis, side in zip(keywords["axes"], sides, strict=True))
    if image.dtype == BOOL or (is_odd and not any(ragged)):
        return remade(upper, upper._meant._replace(pixels=converted(upper._expr, dtype)))

    def reversed_order(each: LazyImage) -> LazyImage:
        pixels = applied("negative" if is_float(each.dtype) else "invert", each._expr)
        return remade(each, Meant(pixels, None, each._validity.of(each._validity.valid)))

    lower = reversed_order(median(reversed_order(image), sides, **keywords))._expr
    cell = float_accumulator(image.dtype, dtype)
    mean = add(*(multiply(converted(each, cell), 0.5) for each in (lower, upper._expr)))
    pixels = where(
        applied("equal", lower, upper._expr), converted(lower, dtype), converted(mean, dtype)
    )
    return remade(upper, upper._meant._replace(pixels=pixels))


_FILTERS: dict[str, Callable[..., Any]] = {
    "sum": box_sum,
    "min": erode,
    "max": dilate,
    "median": _median,
    "majority": majority,
}


def _blocks(call: ResamplingCall, size: Any, how: Any) -> LazyImage:
    how = ("majority" if call.holds_classes else "mean") if how is None else how
    if not isinstance(how, str) or how not in get_args(Reduction):
        raise ValueError(f"how must be one of {', '.join(get_args(Reduction))}, not {how!r}")
    given, image = call.call.size(size, "size")[1], call.image
    sides = call.ascending([max(min(*pair), 1) for pair in zip(given, call.lengths, strict=True)])
    if how == "mean":
        dtype = call.call.dtype(smooth_type(image.dtype))
        result, quantity = block_means(call.masked, call.axes, sides, dtype), Quantity.LEVEL
    else:
        if how == "sum":
            call.check_unpacked()
        dtype = call.call.dtype(image.dtype)
        anchor = tuple(side - 1 for side in sides) if how == "max" else 0  # a dilation is mirrored
        keywords: Any = {"axes": call.axes, "anchor": anchor, "mode": "ignore", "fill": True}
        keywords["dtype"] = call.keywords.get("dtype") if how == "sum" else dtype
        values = _FILTERS[how](with_metadata(image, None, image._validity), sides, **keywords)
        result = first_of_blocks(values._masked, call.axes, sides)
        quantity = {"sum": Quantity.OTHER, "median": Quantity.LEVEL}.get(how, Quantity.PIXEL)
    pairs = zip(call.listed_axes, given, strict=True)
    runs = {a: Run((n - 1) / 2, n, result.pixels.shape[a]) for a, n in pairs}
    return call.on_new_grid(result, quantity, functools.partial(regridded, runs=runs))


_RESIZE = ResamplingFunction("resize", _resize, ResizeKeywords, window=_wanted)
_BLOCKS = ResamplingFunction(
    "block_reduce", _blocks, window=lambda size, how: (window_axes(size), "size")
)
