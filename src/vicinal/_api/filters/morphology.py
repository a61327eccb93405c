"""Erosion, dilation, and the filters that are made of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.checks import whole_number
from vicinal._api.filter import Filter, takes_footprint
from vicinal._api.filters.elements import element_of
from vicinal._api.keywords import Call, WindowKeywords
from vicinal._api.meaning.values import check_not_labels
from vicinal._api.variables import Variables
from vicinal._compiler.ir import BOOL, Type
from vicinal._kernels.pointwise.functions import Difference, Operation
from vicinal._ops.elementwise import Detail, converted, mapped
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import flipped
from vicinal._ops.limits import MOST_ITERATIONS
from vicinal._ops.morphology import Element, Extremum, NonFlatExtremum
from vicinal._records import frozen


@takes_footprint
def erode(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    heights: ArrayLike | None = None,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Take the minimum under a footprint, which shrinks bright regions.

    The result at p is the least x[p + i − anchor] over the footprint's cells i. A NaN in the window
    gives NaN, and −0 is below +0. `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    heights
        An array of the footprint's shape, which is subtracted from the pixels first. Whole heights
        on an integer image are exact, and the result saturates. The cost then follows the
        footprint's area.
    iterations
        How many times to erode.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.erode(np.uint8([5, 3, 8, 9, 7]), 3)
    array([3, 3, 3, 7, 7], dtype=uint8)
    >>> vc.erode(np.uint8([5, 3, 8, 9, 7]), 3, heights=[0, 4, 0])
    array([1, 0, 3, 5, 3], dtype=uint8)
    """
    return _ERODE(image, (footprint, iterations, heights), keywords)


@takes_footprint
def dilate(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    heights: ArrayLike | None = None,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Take the maximum under a footprint, which grows bright regions.

    The result at p is the greatest x[p − i + anchor] over the footprint's cells i. The footprint is
    thus reflected, so that the laws of morphology hold for any shape. `mode` is "ignore" unless
    given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    heights
        An array of the footprint's shape, which is added to the pixels first, as in `erode`.
    iterations
        How many times to dilate.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.dilate(np.uint8([0, 0, 9, 0, 0]), np.array([0, 1, 1]))
    array([0, 0, 9, 9, 0], dtype=uint8)
    """
    return _DILATE(image, (footprint, iterations, heights), keywords)


@takes_footprint
def opening(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Remove the bright details that a footprint does not fit into.

    An opening is `erode` followed by `dilate`. `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    iterations
        How many times to repeat each erosion and each dilation.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.opening(np.uint8([0, 9, 0, 7, 7]), 2)
    array([0, 0, 0, 7, 7], dtype=uint8)
    """
    return _OPENING(image, (footprint, iterations), keywords)


@takes_footprint
def closing(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Fill the dark details that a footprint does not fit into.

    A closing is `dilate` followed by `erode`. `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    iterations
        How many times to repeat each erosion and each dilation.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.closing(np.uint8([9, 0, 9, 2, 2]), 2)
    array([9, 9, 9, 2, 2], dtype=uint8)
    """
    return _CLOSING(image, (footprint, iterations), keywords)


@takes_footprint
def white_tophat(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Keep the small bright details of an image, and remove their background.

    The result is the image less its `opening`. `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`. Details that it fits into are removed.
    iterations
        How many times to repeat each erosion and each dilation.

    Returns
    -------
    image
        The difference, saturated to the input's type. For masks, a − b is a & ~b.

    Examples
    --------
    >>> vc.white_tophat(np.uint8([4, 4, 9, 4, 4]), 3)
    array([0, 0, 5, 0, 0], dtype=uint8)
    """
    return _WHITE_TOPHAT(image, (footprint, iterations), keywords)


@takes_footprint
def black_tophat(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Keep the small dark details of an image, and make them bright.

    The result is the `closing` less the image. `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`. Details that it fits into are removed.
    iterations
        How many times to repeat each erosion and each dilation.

    Returns
    -------
    image
        The difference, saturated to the input's type. For masks, a − b is a & ~b.

    Examples
    --------
    >>> vc.black_tophat(np.uint8([9, 9, 4, 9, 9]), 3)
    array([0, 0, 5, 0, 0], dtype=uint8)
    """
    return _BLACK_TOPHAT(image, (footprint, iterations), keywords)


@takes_footprint
def morphological_gradient(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Find the strength of edges, as the dilation less the erosion.

    `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    iterations
        How many times to repeat each erosion and each dilation.

    Returns
    -------
    image
        The difference, saturated to the input's type. For masks, a − b is a & ~b.

    Examples
    --------
    >>> vc.morphological_gradient(np.uint8([1, 1, 6, 6]), 3)
    array([0, 5, 5, 0], dtype=uint8)
    """
    return _GRADIENT(image, (footprint, iterations), keywords)


@frozen
class _Repeated:
    """An element, and how often each erosion and each dilation applies it."""

    element: Element
    times: int
    heights: NDArray[Any] | Expr | None  # None is flat

    @classmethod
    def of(cls, call: Call, footprint: Any, iterations: Any, heights: Any = None) -> _Repeated:
        times = whole_number(iterations, "iterations")
        if not 1 <= times <= MOST_ITERATIONS:
            raise ValueError(f"iterations must be from 1 to {MOST_ITERATIONS:,}, not {times}")
        element, heights = element_of(call, footprint, "ignore", heights)
        is_flat = isinstance(heights, np.ndarray) and not heights.any()
        return cls(element, times, None if is_flat else heights)

    def apply(self, image: Expr, operation: Operation, dtype: Type) -> Expr:
        element = self.element if operation == "min" else self.element.reflected()
        if self.heights is None:
            return Extremum(dtype, element, operation, self.times)(image)
        if image.dtype == BOOL:
            raise TypeError("heights have no meaning on a bool image: convert it to integers")
        op, heights = NonFlatExtremum(dtype, element, operation, self.times), self.heights
        if isinstance(heights, Expr):
            return op(
                image, heights if operation == "min" else flipped(heights, element.window.axes)
            )
        return op(image, parameters=[heights if operation == "min" else np.flip(heights)])

    def erode(self, image: Expr) -> Expr:
        return self.apply(image, "min", image.dtype)

    def dilate(self, image: Expr) -> Expr:
        return self.apply(image, "max", image.dtype)

    def open(self, image: Expr) -> Expr:
        return self.dilate(self.erode(image))

    def close(self, image: Expr) -> Expr:
        return self.erode(self.dilate(image))


def _extreme(call: Call, *arguments: Any, operation: Operation) -> Expr:
    if operation == "min":
        check_not_labels(call.metadata, "erode", "erode_labels")
    return _Repeated.of(call, *arguments).apply(call.image, operation, call.dtype(call.image.dtype))


def _filter(name: str, *terms: Callable[[_Repeated, Expr], Expr]) -> Filter:
    """One function of the image, or the difference of two."""

    def build(call: Call, footprint: Any, iterations: Any) -> Expr:
        element, source = _Repeated.of(call, footprint, iterations), call.image.dtype
        dtype: Type = call.dtype(source)
        first, *others = (term(element, call.image) for term in terms)
        if not others:
            return converted(first, dtype)
        if _itself in terms:
            return Detail(dtype, Difference(source, dtype), 1 - terms.index(_itself))(
                first, *others
            )
        return mapped(Difference(source, dtype), first, *others)

    return Filter(name, "footprint", build)


def _itself(element: _Repeated, image: Expr) -> Expr:
    return image


_HEIGHTS = Variables([2], lambda call: call.axis_count)
_ERODE = Filter(
    "erode",
    "footprint",
    functools.partial(_extreme, operation="min"),
    variables=_HEIGHTS,
    in_values=2,
)
_DILATE = Filter(
    "dilate",
    "footprint",
    functools.partial(_extreme, operation="max"),
    variables=_HEIGHTS,
    in_values=2,
)
_OPENING = _filter("opening", _Repeated.open)
_CLOSING = _filter("closing", _Repeated.close)
_WHITE_TOPHAT = _filter("white_tophat", _itself, _Repeated.open)
_BLACK_TOPHAT = _filter("black_tophat", _Repeated.close, _itself)
_GRADIENT = _filter("morphological_gradient", _Repeated.dilate, _Repeated.erode)
