"""Changes to the shape of each object by itself: its border, its core, its holes, its skeleton."""

from __future__ import annotations

import functools
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.chains import with_metadata
from vicinal._api.checks import real_number
from vicinal._api.choosing import where
from vicinal._api.filters.morphology import dilate, erode
from vicinal._api.footprints import ellipsoid, whole_if_nearly
from vicinal._api.keywords import ImageKeywords, OutputKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.seams import neighbourhood
from vicinal._api.stencils.function import stencil
from vicinal._compiler.ir import BOOL
from vicinal._kernels.numbers import bounds
from vicinal._kernels.thinning.algorithm import Thin
from vicinal._ops.arithmetic import applied, operation
from vicinal._ops.elementwise import substituted
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Masked, Quantity
from vicinal._ops.objects import index_type, solid_pixels


def boundaries(
    labels: ArrayLike, *, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Find the pixels of objects that have a neighbour of another value.

    Parameters
    ----------
    labels
        Labels or a mask. Neither the edge of the image nor a missing pixel makes a boundary.
    connectivity
        The most axes along which a neighbour may differ.

    Returns
    -------
    image
        A mask.

    Examples
    --------
    >>> vc.boundaries([1, 1, 2, 2, 2, 0]).astype(int)
    array([0, 1, 1, 0, 1, 0])
    """
    return _BOUNDARIES(labels, (connectivity,), keywords)


@stencil
def _differs(labels: Any, *valid: Any, offsets: Any) -> Any:
    own = labels[offsets[0]]
    tests = (
        functools.reduce(np.logical_and, (v[o] for v in valid), labels[o] != own)
        for o in offsets[1:]
    )
    return (own != 0) & functools.reduce(np.logical_or, tests)


def _boundaries(call: ObjectCall, connectivity: Any) -> LazyImage:
    call.require_labels(call.image, "labels")
    call.require_one_channel()
    images = map(call.numbers, filter(None, call.masked[:2]))
    return call.result(_differs(*images, **neighbourhood(call.objects(connectivity)))._expr)


def erode_labels(
    labels: ArrayLike,
    distance: float,
    *,
    spacing: Spacing = None,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Shrink each object by itself. A pixel stays if every other value is further than a distance.

    Parameters
    ----------
    labels
        Labels or a mask. Neither the edge of the image nor a missing pixel wears an object away.
    distance
        In the unit of `spacing`, or else in pixels of the image's finest axis.
    spacing
        The size of a pixel.

    Returns
    -------
    image
        The input, with 0 where a pixel has gone.

    Examples
    --------
    >>> vc.erode_labels([1, 1, 2, 2, 2, 0], 1)
    array([1, 0, 0, 2, 0, 0])
    """
    return _ERODE(labels, (distance, plain(spacing)), keywords)


def _erode(call: ObjectCall, distance: Any, spacing: Any) -> LazyImage:
    call.require_labels(call.image, "labels")
    call.require_one_channel()
    if (reach := real_number(distance, "distance")) < 0:
        raise ValueError(f"distance must not be negative, but is {distance}")
    cells = ellipsoid([whole_if_nearly(reach / step) for step in call.spacing(spacing)], "distance")
    image = with_metadata(call.image, None, call.image._validity)
    least, most = (
        each(image, cells, axes=call.axes, mode="ignore")._expr for each in (erode, dilate)
    )
    kept = operation(
        "where", [applied("equal", least, most), least, np.zeros((), least.dtype)], least.shape
    )
    return call.result(kept, Quantity.PIXEL, keeps_labels=True)


def fill_labels(labels: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Fill each object's holes, where they are background and that object alone encloses them.

    Parameters
    ----------
    labels
        An image of integers. A hole that reaches the edge or a missing pixel stays open.

    Returns
    -------
    image
        The input, with the holes filled. Other objects inside a hole stay as they are.

    Examples
    --------
    >>> vc.fill_labels([3, 0, 3, 0, 5, 0])
    array([3, 3, 3, 0, 5, 0])
    """
    return _FILL(labels, (), keywords)


@stencil
def _outermost(labels: Any, parts: Any, outer: Any, *, offsets: Any) -> Any:
    """The least and the greatest label among the neighbours that belong to the outer part."""
    least, most = bounds(labels.dtype)
    pairs = [(parts[each] == outer[offsets[0]], labels[each]) for each in offsets[1:]]
    return (
        functools.reduce(np.minimum, (where(counts, each, most) for counts, each in pairs)),
        functools.reduce(np.maximum, (where(counts, each, least) for counts, each in pairs)),
    )


def _fill(call: ObjectCall) -> LazyImage:
    labels, objects = call.numbers(call.whole_labels()), call.objects(1)
    solid, ndim = labels != 0, len(call.axes)
    filled = objects.without_holes(Masked(solid._expr, call.masked.valid))
    holes, near = (
        call.numbers(substituted(filled, call.masked.valid, 0)) & ~solid,
        neighbourhood(objects),
    )

    def greatest_in_hole(values: LazyImage) -> LazyImage:
        limit = where(holes, *np.array(bounds(values.dtype)[::-1], values.dtype))
        return call.numbers(objects.reconstruction(values._expr, Masked(limit._expr), "dilation"))

    # The part around a hole starts before any island in it, so it has the lowest number.
    parts = call.numbers(
        call.objects(ndim).label(Masked(solid._expr), index_type(labels.shape, call.axes))
    )
    parts = where(solid, -parts, bounds(parts.dtype)[0]) if ndim > 1 else solid.astype(parts.dtype)
    beside = dilate(parts, (3,) * ndim, axes=call.axes, mode="nearest")
    lowest, highest = _outermost(labels, parts, greatest_in_hole(beside), **near)
    owner = greatest_in_hole(highest)
    is_shared = holes & (lowest < owner)
    shared = call.numbers(objects.reconstruction(is_shared._expr, Masked(holes._expr), "dilation"))
    return call.result(
        where(holes & ~shared, owner, labels)._expr, Quantity.PIXEL, keeps_labels=True
    )


def skeletonize(mask: ArrayLike, **keywords: Unpack[OutputKeywords]) -> Any:
    """Thin a mask to lines one pixel wide, which keep its parts, its holes and its tunnels.

    Parameters
    ----------
    mask
        An image or a volume. Its objects are its non-zero pixels, at full connectivity.

    Returns
    -------
    image
        A mask. No object vanishes, and a cavity in a volume keeps a thin shell.

    Examples
    --------
    >>> vc.skeletonize(np.ones((3, 7), bool)).astype(int)
    array([[0, 0, 0, 0, 0, 0, 0],
           [0, 1, 1, 1, 1, 1, 0],
           [0, 0, 0, 0, 0, 0, 0]])
    """
    return _SKELETONIZE(mask, (), keywords)


def _skeletonize(call: ObjectCall) -> LazyImage:
    call.require_one_channel()
    mask = solid_pixels(call.masked)
    return call.result(over_images(Thin(BOOL), call.axes, mask) if len(call.axes) > 1 else mask)


_BOUNDARIES = ObjectFunction("boundaries", _boundaries, image_name="labels")
_ERODE = ObjectFunction("erode_labels", _erode, image_name="labels")
_FILL = ObjectFunction("fill_labels", _fill, image_name="labels")
_SKELETONIZE = ObjectFunction("skeletonize", _skeletonize, OutputKeywords, "mask")
