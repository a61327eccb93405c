"""Connected components: their labels, and the choice among them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.checks import real_number, truth
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.masks import is_mask, shows_labels
from vicinal._api.numbers import derived
from vicinal._api.objects.call import ObjectCall, ObjectFunction, may_be_mask
from vicinal._api.operators import Operators
from vicinal._ops.arithmetic import applied, where
from vicinal._ops.elementwise import both
from vicinal._ops.graph import Expr, Masked, Quantity


def label(
    image: ArrayLike,
    *,
    connectivity: int = 1,
    mode: Literal["ignore", "wrap"] = "ignore",
    return_count: bool = False,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Number the objects, which are touching pixels of one non-zero value.

    Parameters
    ----------
    image
        A mask, or an image of integers.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.
    mode
        "wrap" joins opposite edges of the image.
    return_count
        Also give the number of objects.

    Returns
    -------
    labels
        int32, or int64 for a very large image. Labels run from 1 in the C order of each object's
        first pixel, and start again in each image of a batch.
    count
        Only with `return_count`.

    Examples
    --------
    >>> vc.label([[1, 1, 0, 1], [0, 0, 1, 0]])
    array([[1, 1, 0, 2],
           [0, 0, 3, 0]], dtype=int32)
    >>> int(vc.label([[1, 1, 0, 1], [0, 0, 1, 0]], connectivity=2, return_count=True)[1])
    1
    """
    return _LABEL(image, (connectivity, mode, return_count), keywords)


def _label(call: ObjectCall, connectivity: Any, mode: Any, return_count: Any) -> Any:
    if not isinstance(mode, str) or mode not in ("ignore", "wrap"):
        raise ValueError(f'mode must be "ignore" or "wrap" for label, not {mode!r}')
    call.require_one_channel()
    labels = call.objects(connectivity).label(call.masked, call.label_type(), wraps=mode == "wrap")
    result, whole = call.result(labels, is_labels=True), call.numbers(labels)
    if not truth(return_count, "return_count"):
        return result
    count = whole._statistic("max" if whole.size else "sum", call.axes, keepdims=True)
    return result, call.for_each_image(count.astype(labels.dtype) if not whole.size else count)


def _size(given: Any) -> int:
    if (size := real_number(given, "min_size")) < 0:
        raise ValueError(f"min_size must not be negative, but is {given}")
    return int(min(np.ceil(size), 2**62))


def remove_small_objects(
    image: ArrayLike, min_size: int, *, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Remove the objects that have few pixels.

    Parameters
    ----------
    image
        Labels, or a mask such as one of 0 and 255, whose connected parts are then the objects.
    min_size
        The fewest pixels of an object that stays.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        The input, with 0 in place of the small objects.

    Examples
    --------
    >>> vc.remove_small_objects([4, 4, 0, 7, 0, 4], 2)
    array([4, 4, 0, 0, 0, 4])
    """
    return _REMOVE_OBJECTS(image, (min_size, connectivity, shows_labels(image, keywords)), keywords)


def chosen_objects(
    call: ObjectCall, choose: Callable[[Masked], Expr], *, is_labels: bool
) -> LazyImage:
    """Return the objects that are chosen among an image's labels, or among a mask's components."""
    call.require_one_channel()
    kept = choose(image := call.masked)
    if not is_labels and may_be_mask(call.image):
        masks = is_mask(image, call.axes)
        parts = choose(Masked(applied("logical_and", masks, image.pixels), image.valid))
        kept = where(masks, where(parts, image.pixels, 0), kept)
    return call.result(kept, Quantity.PIXEL, keeps_labels=True)


def _remove_objects(
    call: ObjectCall, min_size: Any, connectivity: Any, is_labels: bool
) -> LazyImage:
    call.require_labels(call.image, "image")
    choose = functools.partial(
        call.objects(connectivity).without_small, size=derived(_size, min_size)
    )
    return chosen_objects(call, choose, is_labels=is_labels)


def remove_small_holes(
    image: ArrayLike, min_size: int, *, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Fill the small holes of a mask.

    Parameters
    ----------
    image
        A mask. Any connected part of its zeros is a hole, even at the edge.
    min_size
        The fewest pixels of a hole that stays.
    connectivity
        The most axes along which two pixels of one hole may differ.

    Returns
    -------
    image
        A bool mask.

    Examples
    --------
    >>> vc.remove_small_holes([1, 0, 1, 0, 0, 1], 2)
    array([ True,  True,  True, False, False,  True])
    """
    return _REMOVE_HOLES(image, (min_size, connectivity), keywords)


def _remove_holes(call: ObjectCall, min_size: Any, connectivity: Any) -> LazyImage:
    call.require_labels(call.image, "image")
    call.require_one_channel()
    return call.result(
        call.objects(connectivity).without_small_holes(call.masked, derived(_size, min_size))
    )


def clear_border(
    labels: ArrayLike, *, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Remove the objects that touch the edge or a missing pixel, and so may be cut off.

    Parameters
    ----------
    labels
        Labels, or a mask such as one of 0 and 255, whose connected parts are then the objects.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        The input, with 0 in place of those objects.

    Examples
    --------
    >>> vc.clear_border([1, 1, 0, 2, 2, 3])
    array([0, 0, 0, 2, 2, 0])
    """
    return _CLEAR_BORDER(labels, (connectivity, shows_labels(labels, keywords)), keywords)


def _clear_border(call: ObjectCall, connectivity: Any, is_labels: bool) -> LazyImage:
    call.require_labels(call.image, "labels")
    return chosen_objects(call, call.objects(connectivity).without_border, is_labels=is_labels)


def hysteresis(
    image: ArrayLike,
    low: Any,
    high: Any,
    *,
    connectivity: int = 1,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Keep the regions above a low threshold that also reach a high one.

    Parameters
    ----------
    image
        A grey image.
    low
        The level that every pixel of a region must pass. It may be an array that broadcasts.
    high
        The level that at least one pixel must pass. It may be an array too.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        A mask.

    Examples
    --------
    >>> vc.hysteresis([4, 9, 4, 0, 4, 4], 3, 8)
    array([ True,  True,  True, False, False, False])
    """
    return _HYSTERESIS(image, (low, high, connectivity), keywords)


def _hysteresis(call: ObjectCall, low: Any, high: Any, connectivity: Any) -> LazyImage:
    call.check_unpacked()

    def above(level: Any, name: str) -> LazyImage:
        if not isinstance(level, Operators | list | tuple) and level not in (np.inf, -np.inf):
            real_number(level, name)
        with np.errstate(over="ignore"):
            return call.beside(call.image > level, f"{name}, when it is broadcast,")

    weak, strong = above(low, "low"), above(high, "high")
    valid = both(weak._validity.valid, strong._validity.valid)
    kept = call.objects(connectivity).reconstruction(
        strong._expr, Masked(weak._expr, valid), "dilation"
    )
    return call.result(kept, validity=call.image._validity.of(valid))


_LABEL = ObjectFunction("label", _label)
_REMOVE_OBJECTS = ObjectFunction("remove_small_objects", _remove_objects, bound=[0])
_REMOVE_HOLES = ObjectFunction("remove_small_holes", _remove_holes, bound=[0])
_CLEAR_BORDER = ObjectFunction("clear_border", _clear_border, image_name="labels")
_HYSTERESIS = ObjectFunction("hysteresis", _hysteresis, bound=[0, 1])
