"""The seeded watershed."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.masks import is_mask
from vicinal._api.meaning.values import check_one_channel
from vicinal._api.objects.call import ObjectCall, ObjectFunction, may_be_mask
from vicinal._compiler.ir import BOOL
from vicinal._kernels.numbers import is_float
from vicinal._ops.arithmetic import applied
from vicinal._ops.elementwise import substituted
from vicinal._ops.graph import Masked
from vicinal._ops.guards import guarded
from vicinal._ops.objects import index_type

_MASK_OF_MARKERS = (
    "markers is a mask, such as one of 0 and 255: pass it through vicinal.label, "
    "or convert it to int32 if all of it is one label"
)


def watershed(
    image: ArrayLike,
    markers: ArrayLike,
    *,
    connectivity: int = 1,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Flood an image from labelled markers, and give each pixel the label that reaches it.

    A path's cost is the highest level that it passes, and then its steps since. Each pixel takes
    the label of its neighbour of least cost, and of several the smallest. So a plateau is split
    midway. No path leaves the keyword `mask`.

    Parameters
    ----------
    image
        The heights, whose valleys fill first.
    markers
        An image of integers, which is 0 except where a flood starts.
    connectivity
        The most axes along which a neighbour may differ: 1 joins sides, and 2 corners too.

    Returns
    -------
    image
        Labels in the markers' type. A pixel that no flood reaches is 0.

    Examples
    --------
    >>> vc.watershed([0, 2, 5, 5, 5, 5, 1], [1, 0, 0, 0, 0, 0, 2])
    array([1, 1, 1, 1, 2, 2, 2])
    """
    return _WATERSHED(image, (as_image(markers, "markers"), connectivity), keywords)


def _watershed(call: ObjectCall, given: Any, connectivity: Any) -> LazyImage:
    markers = call.beside(given, "markers")
    if is_float(markers.dtype) or markers.dtype == BOOL:
        raise TypeError(
            f"markers must be integer labels, not {markers.dtype}: pass them through vicinal.label"
        )
    dtype = call.call.dtype(markers.dtype)
    if not is_float(dtype) and not np.can_cast(markers.dtype, dtype):
        raise ValueError(
            f"dtype {dtype} may not hold the labels of {markers.dtype} markers: convert those"
        )
    seeds = substituted(markers._expr, markers._validity.valid, 0)
    check_one_channel(
        markers._metadata, markers.shape, (*call.axes, call.call.channel_axis), "markers"
    )
    if markers.dtype.itemsize <= 2 and may_be_mask(markers):
        parts = call.objects(len(call.axes)).label(
            Masked(seeds), index_type(seeds.shape, call.axes)
        )
        faults = applied(
            "logical_and", is_mask(Masked(seeds), call.axes), applied("greater", parts, 1)
        )
        seeds = guarded(seeds, faults, _MASK_OF_MARKERS)
    labels = call.objects(connectivity).watershed(call.masked, seeds)
    # Outside its mask a watershed is background, and not missing.
    validity = call.given._narrowed(call.keywords.get("nodata"), None)._validity
    return call.result(labels, validity=validity, is_labels=True)


_WATERSHED = ObjectFunction("watershed", _watershed)
