"""Splits touching objects at their necks, by a watershed of their distance transform."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.choosing import where
from vicinal._api.keywords import OutputKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.numbers import derived
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.reconstruction import height
from vicinal._compiler.ir import BOOL, F32, Type
from vicinal._forks import without_forks
from vicinal._kernels.numbers import is_float
from vicinal._ops.elementwise import both, converted, differs, substituted
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.objects import Distances, index_type

_DEFAULT_H = 2  # pixels of the finest axis


def split_objects(
    mask: ArrayLike,
    h: float | None = None,
    spacing: Spacing = None,
    *,
    connectivity: int = 1,
    **keywords: Unpack[OutputKeywords],
) -> Any:
    """Label a mask's objects, and part those that touch at their necks.

    The method is a watershed of the distance transform, from its `local_maxima`.

    Parameters
    ----------
    mask
        A mask. Given labels instead, it splits each by itself, and never joins two.
    h
        How much narrower than its two sides a neck must be, in radius. The default is 2 pixels of
        the finest axis. An object that is too thin to have such a peak stays whole.
    spacing
        The size of a pixel, and so the unit of `h`. By default it has a calibrated image's
        proportions.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        Labels from 1, in the type that `label` gives.

    Examples
    --------
    >>> pair = np.zeros((7, 13), bool)
    >>> pair[1:6, 1:6] = pair[1:6, 7:12] = pair[3, 6] = True
    >>> vc.split_objects(pair, h=1)[3]
    array([0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 0], dtype=int32)
    """
    return _SPLIT(mask, (h, plain(spacing), connectivity, _has_one_value(mask)), keywords)


def _has_one_value(image: Any) -> bool:
    """Whether a NumPy array has at most one value besides 0, so that no two labels can touch."""
    if image.__class__ is not np.ndarray or image.dtype.kind not in "iuf" or not image.size:
        return False
    return bool(np.count_nonzero(image) == np.count_nonzero(image == (image.max() or 1)))


def _finite_height(h: Any) -> float:
    """A mask without a zero is infinitely deep, and ∞ − ∞ would be NaN."""
    return min(height(h, F32), float(np.finfo(F32).max))


def _split(call: ObjectCall, h: Any, spacing: Any, connectivity: Any, is_mask: bool) -> LazyImage:
    call.require_one_channel()
    objects, steps, dtype = call.objects(connectivity), call.spacing(spacing), call.label_type()
    least = derived(_finite_height, _DEFAULT_H * min(steps) if h is None else h)
    pixels, valid = call.masked[:2]
    if is_float(pixels.dtype):
        valid = both(valid, differs(pixels, np.nan))

    def parts_of(solid: Expr, type: Type, cuts: Expr | None = None) -> Expr:
        mask = Masked(converted(solid, BOOL), valid)
        depth = Distances(call.axes, "euclidean", steps).to_zeros(mask, F32, is_squared=False)
        return objects.split(substituted(mask.pixels, valid, 0), depth, least, type, cuts)

    if is_mask or pixels.dtype == BOOL or not call.image.size:
        return call.result(parts_of(pixels, dtype), is_labels=True)
    # A flood would cross from one label to the next, so the seams between them are left out of it.
    with without_forks():
        from vicinal._api.objects.seams import completed, seams_of

    seams = seams_of(labels := call.numbers(substituted(pixels, valid, 0)), objects)
    cores = parts_of(
        where(seams, 0, labels)._expr, index_type(pixels.shape, call.axes), seams._expr
    )
    return call.result(completed(call, objects, call.numbers(cores), labels)._expr, is_labels=True)


_SPLIT = ObjectFunction("split_objects", _split, OutputKeywords, "mask", bound=[0])
