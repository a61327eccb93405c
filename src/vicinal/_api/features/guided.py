"""The guided filter (He, Sun and Tang 2010)."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image, plain, typed_as
from vicinal._api.checks import positive_number, whole_number
from vicinal._api.composite import Composite, CompositeCall, as_stored
from vicinal._api.data_arrays import aligned, on_data_arrays
from vicinal._api.filters.boxes import box_mean
from vicinal._api.filters.morphology import erode
from vicinal._api.keywords import PerAxis, PlainBorderKeywords, window_axes
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.meaning import values
from vicinal._compiler.ir import F64
from vicinal._io.xarrays import is_data_array
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Quantity
from vicinal._ops.indexing import broadcast
from vicinal._ops.numbers import smooth_type

MOST_CHANNELS = 4

_ALL = (slice(None),)


def guided(
    image: ArrayLike,
    guide: ArrayLike,
    size: PerAxis,
    eps: float,
    **keywords: Unpack[PlainBorderKeywords],
) -> Any:
    """Smooth an image but keep the edges of a guide (He et al. 2010).

    In each box, the image is fitted as a linear function of the guide, and each pixel gets the mean
    of the fits that cover it. The work is in float64. `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to smooth. It may have channels along `channel_axis`.
    guide
        An image on the same grid, which may be the image itself. The channels of a grey image's
        guide are last by default.
    size
        The side of the box: one number, or one for each filter axis.
    eps
        Variations of the guide well below the square root of this are smoothed away.

    Returns
    -------
    image
        The result has the input's type. A pixel is missing if one of its boxes holds a missing one.

    Examples
    --------
    >>> steps = np.uint8([10, 14, 10, 200, 204, 200])
    >>> vc.guided(steps, steps, 3, 100)
    array([ 11,  13,  11, 200, 202, 201], dtype=uint8)
    """
    guide, own = as_image(guide, "guide"), None
    if is_data_array(image) and is_data_array(guide):  # the guide may have one more dimension
        along, out = as_lazy(aligned(guide, image, may_have_more=True)), keywords.pop("out", None)
        call = functools.partial(guided, guide=along, size=size, eps=eps)
        return on_data_arrays(call, [image], keywords | typed_as(out, keywords), out)
    if len(guide.shape) > len(image.shape if hasattr(image, "shape") else np.shape(image)):
        axis = keywords.pop("channel_axis", None)
        own = -1 if axis is None else whole_number(axis, "channel_axis")
    return _GUIDED(image, (guide, own, plain(size), positive_number(eps, "eps")), keywords)


def _channels(call: CompositeCall, guide: LazyImage, own: int | None) -> list[LazyImage]:
    """Return the guide's channels, shaped to broadcast. `own` is its axis that the image lacks."""
    image, given, axis = call.image, guide.shape, call.call.colour_axis(call.axes)
    if own is not None and -guide.ndim <= own < guide.ndim:
        axis, along = None, own % guide.ndim
    elif axis is not None and guide.ndim >= axis:
        guide, along = guide if guide.ndim == image.ndim else guide[*_ALL * axis, None], axis
    else:
        guide, axis, along = guide[None], None, 0
    if not 1 <= (count := guide.shape[along]) <= MOST_CHANNELS:
        raise ValueError(f"guide must have from 1 to {MOST_CHANNELS} channels, not {count}")
    channels = [guide[*_ALL * along, i if axis is None else slice(i, i + 1)] for i in range(count)]
    if channels[0].shape != tuple(1 if a == axis else n for a, n in enumerate(image.shape)):
        raise ValueError(
            f"guide has the shape {given}, but apart from its channels it must have "
            f"the image's, {image.shape}"
        )
    return channels


def _solved(matrix: dict[tuple[int, int], Any], vector: Sequence[Any]) -> list[Any]:
    """Solve a positive definite system by Gaussian elimination, from its upper triangle."""
    matrix, x, count = {**matrix}, [*vector], len(vector)
    for i, j in itertools.combinations(range(count), 2):
        factor = matrix[i, j] / matrix[i, i]
        matrix |= {(j, k): matrix[j, k] - factor * matrix[i, k] for k in range(j, count)}
        x[j] = x[j] - factor * x[i]
    for i in reversed(range(count)):
        x[i] = functools.reduce(
            np.subtract, (matrix[i, j] * x[j] for j in range(i + 1, count)), x[i]
        )
        x[i] = x[i] / matrix[i, i]
    return x


def _guided(call: CompositeCall, guide: Any, own: int | None, size: Any, eps: float) -> LazyImage:
    call.call.size(size, "size")
    call.check_unpacked()
    values.check_unpacked((guide := as_lazy(guide))._metadata, "guided")
    values.check_same_grid([call.given._metadata, guide._metadata])
    window: dict[str, Any] = {"mode": call.call.mode("reflect"), "axes": call.listed_axes}
    cval, given = call.call.cval, [call.image, *_channels(call, as_stored(guide), own)]

    def mean(x: Any, outside: float = cval) -> Any:
        return box_mean(x, size, cval=outside, **window)

    p, *channels = (each.filled(0).astype(F64) for each in given)
    mean_p, *means = map(mean, (p, *channels))
    covariances = {
        (i, j): mean(channels[i] * channels[j], cval * cval)
        - means[i] * means[j]
        + eps * int(i == j)
        for i, j in itertools.combinations_with_replacement(range(len(channels)), 2)
    }
    with_p = [mean(c * p, cval * cval) - m * mean_p for c, m in zip(channels, means, strict=True)]
    slopes = _solved(covariances, with_p)
    offset = functools.reduce(np.subtract, map(np.multiply, slopes, means), mean_p)
    terms = (mean(slope, 0) * channel for slope, channel in zip(slopes, channels, strict=True))
    result = functools.reduce(np.add, terms, mean(offset))
    pixels = converted(result._expr, call.call.dtype(smooth_type(call.image.dtype)))
    valid = None
    if masks := [each.valid for each in given if each._validity.valid]:
        fitted = erode(functools.reduce(operator.and_, masks), size, cval=True, **window)
        valid = broadcast(erode(fitted, size, cval=True, **window)._expr, pixels.shape)
    return call.result(pixels, Quantity.LEVEL, call.image._validity.of(valid))


_GUIDED = Composite(
    "guided",
    _guided,
    PlainBorderKeywords,
    window=lambda guide, own, size, eps: (window_axes(size), "size"),
    bound=[3],
)
