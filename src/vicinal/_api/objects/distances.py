"""Distances to the nearest zero or label."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.checks import real_number, truth
from vicinal._api.choosing import where
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.numbers import as_parameter
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._compiler.ir import BOOL, F32
from vicinal._kernels.distance.metric import Name
from vicinal._kernels.numbers import is_float
from vicinal._ops.arithmetic import applied
from vicinal._ops.elementwise import differs, substituted
from vicinal._ops.graph import Expr, Quantity
from vicinal._ops.numbers import blank
from vicinal._ops.objects import Distances

Spacing: TypeAlias = float | Sequence[float | None] | None


def distance_transform(
    image: ArrayLike,
    *,
    spacing: Spacing = None,
    metric: Name = "euclidean",
    squared: bool = False,
    signed: bool = False,
    return_indices: bool = False,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Find the exact distance from each non-zero pixel to the nearest zero.

    Parameters
    ----------
    image
        A mask, or any image whose zeros are the targets.
    spacing
        The size of a pixel, and so the unit of distance. By default the unit is a pixel of the
        image's finest axis.
    metric
        "euclidean", "taxicab" or "chessboard".
    squared
        Give the squares of the distances.
    signed
        Give each zero the negated distance to the nearest non-zero pixel.
    return_indices
        Also give the place of each nearest pixel. Of several, it is the first in Fortran order.

    Returns
    -------
    distances
        float32, which is infinite if the image has no zero.
    indices
        Only with `return_indices`. A new first axis holds the coordinates, which are −1 where there
        is no nearest pixel.

    Examples
    --------
    >>> vc.distance_transform([[0, 1, 1], [1, 1, 1]], squared=True)
    array([[0., 1., 4.],
           [1., 2., 5.]], dtype=float32)
    >>> vc.distance_transform([0, 0, 1, 1, 1], spacing=0.5, signed=True)
    array([-1. , -0.5,  0.5,  1. ,  1.5], dtype=float32)
    """
    return _DISTANCE(image, (plain(spacing), metric, squared, signed, return_indices), keywords)


def _distance(call: ObjectCall, spacing: Any, metric: Any, *flags: Any) -> Any:
    squared, signed, return_indices = map(truth, flags, ("squared", "signed", "return_indices"))
    if not isinstance(metric, str) or metric not in get_args(Name):
        raise ValueError(f"metric must be one of {', '.join(get_args(Name))}, not {metric!r}")
    if squared and metric != "euclidean":
        raise ValueError(f"squared is for the euclidean metric, not for {metric}")
    call.require_one_channel()
    dtype, image, pixels = call.call.dtype(F32), call.masked, call.image._expr
    if dtype == BOOL or (signed and dtype.kind == "u"):
        raise TypeError(f"dtype must be able to hold {'signed ' * signed}distances, but is {dtype}")
    distances = Distances(call.axes, metric, call.spacing(spacing))  # type: ignore[arg-type]
    result = distances.to_zeros(image, dtype, is_squared=squared)
    if signed:
        outside = distances.to_zeros(image, dtype, is_squared=squared, is_inverted=True)
        result = applied("where", pixels, result, applied("negative", outside))
    if is_float(pixels.dtype):
        result = substituted(result, differs(pixels, math.nan), blank(dtype))
    if not return_indices:
        return call.result(result)
    nearest = distances.nearest_zero(image)
    if signed:
        nearest = applied("where", pixels, nearest, distances.nearest_zero(image, is_inverted=True))
    if is_float(pixels.dtype):
        nearest = substituted(nearest, differs(pixels, math.nan), -1)
    return call.result(result), call.cropped(
        _coordinates(call, substituted(nearest, image.valid, -1))
    )


def _coordinates(call: ObjectCall, flat: Expr) -> LazyImage:
    shape, column = flat.shape, (-1, *[1] * len(flat.shape))
    strides = [math.prod(shape[a] for a in call.axes if a > axis) for axis in call.listed_axes]
    lengths = [shape[axis] for axis in call.listed_axes]
    steps, sides = (
        np.maximum(each, 1).astype(flat.dtype).reshape(column) for each in (strides, lengths)
    )
    index = call.numbers(flat)[None]
    coordinates: LazyImage = where(index < 0, index, index // steps % sides)
    like = call.numbers(flat, (known := call.given._metadata) and known.of_quantity(Quantity.OTHER))
    return call.numbers(coordinates._expr, call.with_first_axis("axis", like))


def expand_labels(
    labels: ArrayLike,
    distance: float,
    *,
    spacing: Spacing = None,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Grow each label into the background, so that no two overlap.

    Parameters
    ----------
    labels
        An image of integers, in which 0 is the background.
    distance
        How far to grow. Each zero within this distance of a label takes the nearest one.
    spacing
        The size of a pixel, and so the unit of distance. By default the unit is a pixel of the
        image's finest axis.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.expand_labels([0, 0, 0, 5, 0, 0, 7, 0], 2)
    array([0, 5, 5, 5, 5, 7, 7, 7])
    """
    return _EXPAND(labels, (distance, plain(spacing)), keywords)


def _expand(call: ObjectCall, distance: Any, spacing: Any) -> LazyImage:
    call.require_labels(call.image, "labels")
    call.require_one_channel()
    reach = (
        math.inf
        if isinstance(distance, float) and distance == math.inf
        else real_number(distance, "distance")
    )
    if reach < 0:
        raise ValueError(f"distance must not be negative, but is {distance}")
    distances = Distances(call.axes, "euclidean", call.spacing(spacing))
    return call.result(
        distances.expanded(call.masked, as_parameter(reach)), Quantity.PIXEL, keeps_labels=True
    )


_DISTANCE = ObjectFunction("distance_transform", _distance)
_EXPAND = ObjectFunction("expand_labels", _expand, image_name="labels", bound=[0])
