"""Splits touching objects at their necks, by a watershed of their distance transform."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.keywords import OutputKeywords
from vicinal._api.lazy import LazyImage, where
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.reconstruction import height
from vicinal._api.stencils.function import stencil
from vicinal._compiler.ir import BOOL, F32, Type
from vicinal._kernels.numbers import bounds, is_float
from vicinal._ops.elementwise import both, converted, differs, substituted
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.objects import Distances, Objects, index_type

_DEFAULT_H = 2  # pixels of the finest axis
_ROUNDS = 3  # so many thin ends of different labels may lie side by side


def split_objects(
    mask: ArrayLike,
    h: float | None = None,
    spacing: Spacing = None,
    *,
    connectivity: int = 1,
    **keywords: Unpack[OutputKeywords],
) -> Any:
    """Label a mask's objects, and part those that touch at their necks.

    It floods the negated distance transform from its `local_maxima` with `h`, which is in the unit
    of `spacing`, and by default is 2 pixels of the finest axis. An object too thin to have one
    stays whole. Given labels, it splits each by itself, and never joins two.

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


def _split(call: ObjectCall, h: Any, spacing: Any, connectivity: Any, is_mask: bool) -> LazyImage:
    call.require_one_channel()
    objects, steps, dtype = call.objects(connectivity), call.spacing(spacing), call.label_type()
    least = height(_DEFAULT_H * min(steps) if h is None else h, F32)
    pixels, valid = call.masked[:2]
    if is_float(pixels.dtype):
        valid = both(valid, differs(pixels, np.nan))

    def parts_of(solid: Expr, type: Type, cuts: Expr | None = None) -> Expr:
        mask = Masked(converted(solid, BOOL), valid)
        depth = Distances(call.axes, "euclidean", steps).to_zeros(mask, F32, is_squared=False)
        return objects.split(mask, depth, least, type, cuts)

    if is_mask or pixels.dtype == BOOL or not call.image.size:
        return call.result(parts_of(pixels, dtype), is_labels=True)
    # A flood would cross from one label to the next, so the seams between them are left out of it.
    labels, near = call.numbers(substituted(pixels, valid, 0)), _neighbourhood(objects)
    seams = _seams(labels, **near)
    cores = parts_of(
        where(seams, 0, labels)._expr, index_type(pixels.shape, call.axes), seams._expr
    )
    return call.result(_completed(call, objects, call.numbers(cores), labels)._expr, is_labels=True)


def _neighbourhood(objects: Objects) -> dict[str, Any]:
    """Return the keywords of a stencil over a pixel's neighbours. The pixel itself comes first."""
    steps = itertools.product((0, -1, 1), repeat=len(objects.axes))
    offsets = tuple(each for each in steps if np.count_nonzero(each) <= objects.connectivity)
    return {"offsets": offsets, "axes": objects.axes, "mode": "nearest"}


@stencil
def _seams(labels: Any, *, offsets: Any, differs: Any = np.not_equal) -> Any:
    """Whether a pixel of one label has a neighbour of another."""
    own, *others = (labels[each] for each in offsets)
    return (own != 0) & functools.reduce(
        np.logical_or, ((x != 0) & differs(x, own) for x in others)
    )


@stencil
def _grown(parts: Any, labels: Any, *, offsets: Any) -> Any:
    """A pixel's part, or else the greatest among its neighbours of the same label."""
    here, *others = offsets
    alike = (where(labels[each] == labels[here], parts[each], 0) for each in others)
    return where(parts[here] == 0, functools.reduce(np.maximum, alike), parts[here])


def _completed(
    call: ObjectCall, objects: Objects, cores: LazyImage, labels: LazyImage
) -> LazyImage:
    """Give the pixels on seams, and thin ends behind those, to a part of their own label."""
    near = _neighbourhood(objects)
    parts, top = _grown(cores, labels, **near), cores.dtype.type(bounds(cores.dtype)[1])
    for _ in range(_ROUNDS):  # of two ends that touch, the greater label's is flooded first
        rest = where(parts == 0, labels, 0)
        room = where((rest != 0) & ~_seams(rest, differs=np.greater, **near), top, 0)
        parts = _grown(parts, labels, **near)
        ends = call.numbers(objects.reconstruction(parts._expr, Masked(room._expr), "dilation"))
        parts = where(ends == 0, parts, ends)
    parts = _grown(parts, labels, **near)
    thin = call.numbers(objects.label(Masked(where(parts == 0, labels, 0)._expr), parts.dtype))
    whole: LazyImage = where(thin == 0, parts, thin + parts.max(call.axes, keepdims=True))
    return whole


_SPLIT = ObjectFunction("split_objects", _split, OutputKeywords, "mask")
