"""Reconstruction, and the holes and the peaks that it finds."""

from __future__ import annotations

import math
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.checks import real_number
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.values import check_not_labels, check_same_scale
from vicinal._api.missing import joined
from vicinal._api.numbers import derived
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._compiler.ir import Type
from vicinal._kernels.numbers import bounds, is_float
from vicinal._ops.elementwise import both, converted
from vicinal._ops.graph import Masked, Quantity
from vicinal._ops.numbers import as_pixel


def reconstruct(
    seed: ArrayLike,
    limit: ArrayLike,
    *,
    method: Literal["dilation", "erosion"] = "dilation",
    connectivity: int = 1,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Dilate a seed under a limit until nothing changes, or erode it above one.

    Parameters
    ----------
    seed
        The image to start from. Where it lies beyond the limit, it is clipped to that.
    limit
        An image of the same shape. The keyword `nodata` applies to this one.
    method
        "dilation" or "erosion".
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        The result has a type that holds both images.

    Examples
    --------
    >>> vc.reconstruct([0, 8, 0, 0, 0], [3, 9, 9, 2, 7])
    array([3, 8, 8, 2, 2])
    """
    return _RECONSTRUCT(limit, (as_image(seed, "seed"), method, connectivity), keywords)


def _reconstruct(call: ObjectCall, given: Any, method: Any, connectivity: Any) -> LazyImage:
    if not isinstance(method, str) or method not in ("dilation", "erosion"):
        raise ValueError(f'method must be "dilation" or "erosion", not {method!r}')
    seed, limit = call.beside(given, "seed"), call.image
    check_same_scale([call.given._metadata, seed._metadata], "reconstruct")
    type = np.result_type(seed.dtype, limit.dtype)
    valid = both(limit._validity.valid, seed._validity.valid)
    inputs = converted(seed._expr, type), Masked(converted(limit._expr, type), valid)
    result = call.objects(connectivity).reconstruction(
        *inputs, "erosion" if method == "erosion" else "dilation"
    )
    return call.result(result, Quantity.LEVEL, joined([limit._validity, seed._validity], valid))


def fill_holes(
    image: ArrayLike, *, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Fill a mask's holes, or raise each sink of a grey image until it spills.

    Water leaves over the edge, and into missing pixels. For labels, use `fill_labels`.

    Parameters
    ----------
    image
        A mask, or a grey image such as an elevation model.
    connectivity
        The most axes along which two pixels of one hole may differ.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.fill_holes([2, 6, 1, 3, 5, 0])
    array([2, 6, 5, 5, 5, 0])
    """
    return _FILL_HOLES(image, (connectivity,), keywords)


def _fill_holes(call: ObjectCall, connectivity: Any) -> LazyImage:
    check_not_labels(call.given._metadata, "fill_holes", "fill_labels")
    return call.result(call.objects(connectivity).without_holes(call.masked), Quantity.PIXEL)


def height(given: Any, type: Type) -> float:
    """`h` as the pixels hold it. Whole pixels differ by more than it if they do by its floor."""
    if (h := real_number(given, "h")) < 0:
        raise ValueError(f"h must not be negative, but is {given}")
    if is_float(type):
        return math.inf if (held := as_pixel(h, type)) is None else held
    least, most = bounds(type)
    return min(int(given) if isinstance(given, int) else math.floor(h), most - least)


def local_maxima(
    image: ArrayLike, *, h: float = 0, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Find the plateaus that have no higher neighbour, at the border too.

    Parameters
    ----------
    image
        A grey image.
    h
        Keep only the peaks that stand more than this above the way to a higher one. Their tops are
        the maxima of `reconstruct(image - h, image)`.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        A mask. An image whose range is no more than `h` has no maximum.

    Examples
    --------
    >>> vc.local_maxima([5, 1, 3, 3, 2, 9]).astype(int)
    array([1, 0, 1, 1, 0, 1])
    >>> vc.local_maxima([5, 1, 3, 3, 2, 9], h=1).astype(int)
    array([1, 0, 0, 0, 0, 1])
    """
    return _MAXIMA(image, (h, connectivity), keywords)


def _maxima(call: ObjectCall, h: Any, connectivity: Any) -> LazyImage:
    return call.result(
        call.objects(connectivity).maxima(call.masked, derived(height, h, call.image.dtype))
    )


def local_minima(
    image: ArrayLike, *, h: float = 0, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Find the plateaus that have no lower neighbour, at the border too.

    Parameters
    ----------
    image
        A grey image.
    h
        Keep only the pits that lie more than this below the way to a deeper one.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        A mask. An image whose range is no more than `h` has no minimum.

    Examples
    --------
    >>> vc.local_minima([5, 1, 3, 3, 2, 9]).astype(int)
    array([0, 1, 0, 0, 1, 0])
    """
    return _MINIMA(image, (h, connectivity), keywords)


def _minima(call: ObjectCall, h: Any, connectivity: Any) -> LazyImage:
    return call.result(
        call.objects(connectivity).minima(call.masked, derived(height, h, call.image.dtype))
    )


_RECONSTRUCT = ObjectFunction("reconstruct", _reconstruct, image_name="limit")
_FILL_HOLES = ObjectFunction("fill_holes", _fill_holes)
_MAXIMA = ObjectFunction("local_maxima", _maxima, bound=[0])
_MINIMA = ObjectFunction("local_minima", _minima, bound=[0])
