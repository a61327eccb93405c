"""The seeded watershed, and the splitting of touching objects by it."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image, plain
from vicinal._api.keywords import ImageKeywords, OutputKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.reconstruction import height
from vicinal._compiler.ir import BOOL, F32
from vicinal._kernels.numbers import is_float
from vicinal._ops.elementwise import both, converted, differs, substituted
from vicinal._ops.graph import Masked
from vicinal._ops.objects import Distances


def watershed(
    image: ArrayLike,
    markers: ArrayLike,
    *,
    connectivity: int = 1,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Flood an image from labelled markers. A pixel gets the label that reaches it first.

    A path's cost is the highest level that it passes, and then its steps since. Each pixel takes
    the label of its neighbour of least cost, and of several the smallest. So a plateau is split
    midway. No path leaves `mask`, and pixels that none reaches are 0.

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
    labels = call.objects(connectivity).watershed(call.masked, seeds)
    # Outside its mask a watershed is background, and not missing.
    validity = call.given._narrowed(call.keywords.get("nodata"), None)._validity
    return call.result(labels, validity=validity, is_labels=True)


def split_objects(
    mask: ArrayLike,
    h: float = 2,
    spacing: Spacing = None,
    *,
    connectivity: int = 1,
    **keywords: Unpack[OutputKeywords],
) -> Any:
    """Label a mask's objects, and part those that touch at their necks.

    It floods the negated distance transform from its `local_maxima` with `h`, which is in the unit
    of `spacing`. An object too thin to have one stays whole.

    >>> pair = np.zeros((7, 13), bool)
    >>> pair[1:6, 1:6] = pair[1:6, 7:12] = pair[3, 6] = True
    >>> vc.split_objects(pair, h=1)[3]
    array([0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 0], dtype=int32)
    """
    return _SPLIT(mask, (h, plain(spacing), connectivity), keywords)


def _split(call: ObjectCall, h: Any, spacing: Any, connectivity: Any) -> LazyImage:
    pixels, valid = call.masked[:2]
    if is_float(pixels.dtype):
        valid = both(valid, differs(pixels, np.nan))
    mask = Masked(converted(pixels, BOOL), valid)
    depth = Distances(call.axes, "euclidean", call.spacing(spacing)).to_zeros(
        mask, F32, is_squared=False
    )
    labels = call.objects(connectivity).split(mask, depth, height(h, F32), call.label_type())
    return call.result(labels, is_labels=True)


_WATERSHED = ObjectFunction("watershed", _watershed)
_SPLIT = ObjectFunction("split_objects", _split, OutputKeywords, "mask")
