"""Estimates of an uneven background: as a threshold, and taken away."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.checks import real_number
from vicinal._api.composite import Composite, CompositeCall
from vicinal._api.filters.rolling_ball import rolling_ball
from vicinal._api.filters.smoothing import gaussian
from vicinal._api.keywords import PerAxis, PlainBorderKeywords, RealPerAxis, window_axes
from vicinal._api.lazy import LazyImage
from vicinal._api.subtraction import subtract
from vicinal._kernels.numbers import float_accumulator
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Quantity
from vicinal._ops.numbers import fractional_type


class BallKeywords(PlainBorderKeywords, total=False):
    """The keywords of `subtract_background`."""

    spacing: float | Sequence[float | None] | None


def _own(call: CompositeCall, *names: str) -> dict[str, Any]:
    """Return the keywords that a call hands on to its filter."""
    names = "mode", "cval", "fill", *names
    return {name: call.keywords[name] for name in names if name in call.keywords} | {
        "axes": call.listed_axes
    }


def threshold_local(
    image: ArrayLike, size: PerAxis, offset: float = 0, **keywords: Unpack[PlainBorderKeywords]
) -> Any:
    """Give each pixel a threshold from its surroundings, as scikit-image's `threshold_local` does.

    Parameters
    ----------
    image
        The image to threshold.
    size
        The side of the surroundings, which are weighed by a Gaussian with a sigma of (size − 1)/6.
    offset
        A number to take off the weighted mean.

    Returns
    -------
    image
        The thresholds, as floats. The foreground is `image > threshold`.

    Examples
    --------
    >>> row = np.uint8([10, 40, 30, 40, 50, 80, 70])
    >>> row > vc.threshold_local(row, 7, offset=-3)
    array([False,  True, False, False, False,  True, False])
    """
    return _THRESHOLD(image, (plain(size), real_number(offset, "offset")), keywords)


def _threshold(call: CompositeCall, size: Any, offset: float) -> LazyImage:
    call.check_unpacked()
    sigmas = [(side - 1) / 6 for side in call.call.size(size, "size")[1]]
    dtype = call.call.dtype(fractional_type(call.image.dtype))
    mean = gaussian(
        call.image, sigmas, dtype=float_accumulator(call.image.dtype, dtype), **_own(call)
    )
    return call.result(converted((mean - offset)._expr, dtype), Quantity.LEVEL, mean._validity)


def subtract_background(
    image: ArrayLike, radius: RealPerAxis, **keywords: Unpack[BallKeywords]
) -> Any:
    """Take away the background that `rolling_ball` finds.

    Parameters
    ----------
    image
        Bright objects on a dark background. For dark ones, invert it first.
    radius
        The ball's radius, which should be larger than any object's.

    Returns
    -------
    image
        It has the input's type, and is never negative.

    Examples
    --------
    >>> vc.subtract_background(np.uint8([30, 30, 90, 30, 30]), 2)
    array([ 0,  0, 60,  0,  0], dtype=uint8)
    """
    return _SUBTRACT(image, (plain(radius),), keywords)


def _subtract(call: CompositeCall, radius: Any) -> LazyImage:
    dtype = call.call.dtype(call.image.dtype)
    image = (
        call.image.astype(np.promote_types(call.image.dtype, dtype))
        if dtype != call.image.dtype
        else call.image
    )
    rest = subtract(image, rolling_ball(image, radius, **_own(call, "spacing")))
    return call.result(converted(rest._expr, dtype), Quantity.DIFFERENCE, rest._validity)


_THRESHOLD = Composite(
    "threshold_local",
    _threshold,
    PlainBorderKeywords,
    window=lambda size, _: (window_axes(size), "size"),
    bound=[1],
)
_SUBTRACT = Composite(
    "subtract_background",
    _subtract,
    BallKeywords,
    window=lambda radius: (window_axes(radius), "radius"),
)
