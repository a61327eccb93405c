"""The seams between touching labels, which a flood must not cross."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from vicinal._api.choosing import where
from vicinal._api.lazy import LazyImage
from vicinal._api.objects.call import ObjectCall
from vicinal._api.stencils.function import stencil
from vicinal._kernels.numbers import bounds
from vicinal._ops.graph import Masked
from vicinal._ops.objects import Objects

_ROUNDS = 3  # so many thin ends of different labels may lie side by side


def seams_of(labels: LazyImage, objects: Objects) -> LazyImage:
    """Return the mask of the pixels that have a neighbour of another label."""
    seams: LazyImage = _seams(labels, **neighbourhood(objects))
    return seams


def neighbourhood(objects: Objects) -> dict[str, Any]:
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


def completed(call: ObjectCall, objects: Objects, cores: LazyImage, labels: LazyImage) -> LazyImage:
    """Give the pixels on seams, and thin ends behind those, to a part of their own label."""
    near = neighbourhood(objects)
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
