"""Canny's edge detector (Canny 1986)."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.checks import real_number
from vicinal._api.choosing import where
from vicinal._api.features.call import Feature, FeatureCall, FeatureKeywords, by_sigma
from vicinal._api.features.eigenvalues import Pixel
from vicinal._api.filters.smoothing import gaussian
from vicinal._api.keywords import RealPerAxis
from vicinal._api.lazy import LazyImage
from vicinal._api.objects.components import hysteresis
from vicinal._api.stencils.function import stencil

_ROUNDING = 32  # units in the last place of a smoothed pixel; a slope of less is no slope


def canny(
    image: ArrayLike,
    sigma: RealPerAxis,
    low: float,
    high: float,
    **keywords: Unpack[FeatureKeywords],
) -> Any:
    """Find thin edges, as scikit-image does (Canny 1986).

    An edge is a crest in the length of the `sobel` gradient, after a `gaussian`. `mode` is the
    Gaussian's, and is "ignore" unless given. As in scikit-image, "constant" with a `cval` of 0 is
    the same.

    Parameters
    ----------
    image
        A grey image.
    sigma
        The width of the blur. With `spacing` it is in that unit, but the gradient is still per
        pixel.
    low
        The least length of the gradient anywhere along an edge, in the image's own values.
    high
        The length that the gradient must reach somewhere along an edge.

    Returns
    -------
    image
        A mask. The outermost pixels are never edges.

    Examples
    --------
    >>> step = np.tile(np.uint8([0, 0, 0, 40, 90, 90, 90]), (3, 1))
    >>> vc.canny(step, 1, 20, 50)[1].astype(int)
    array([0, 0, 0, 1, 0, 0, 0])
    """
    return _CANNY(
        image, (plain(sigma), real_number(low, "low"), real_number(high, "high")), keywords
    )


def _sobel_at(z: Any, ndim: int) -> list[Pixel]:
    """Return the Sobel gradient along each axis, within a stencil."""

    def along(axis: int) -> Pixel:
        terms = []
        for rest in itertools.product((-1, 0, 1), repeat=ndim - 1):
            before, after = (z[*rest[:axis], step, *rest[axis:]] for step in (-1, 1))
            weight = 2 ** rest.count(0)
            terms.append(after - before if weight == 1 else weight * (after - before))
        return functools.reduce(np.add, terms)

    return [*map(along, range(ndim))]


@stencil
def _steepness(soft: Any, *, origin: tuple[int, ...]) -> Any:
    slopes = _sobel_at(soft, len(origin))
    length = np.sqrt(functools.reduce(np.add, map(np.square, slopes)))
    noise = abs(soft[origin]) * (_ROUNDING * np.finfo(soft.dtype).eps * 4 ** (len(origin) - 1))
    return where(length <= noise, 0, length)


@stencil
def _crests(soft: Any, steepness: Any, low: float, high: float, *, origin: tuple[int, ...]) -> Any:
    """1 on a weak edge, and 2 on a strong one. Past the image's edge, `steepness` is negative."""
    slopes, here = _sobel_at(soft, len(origin)), steepness[origin]
    scale = functools.reduce(np.maximum, map(abs, slopes))
    shares = [abs(slope) / scale for slope in slopes]
    agrees = [slope * np.copysign(1, slopes[0]) > 0 for slope in slopes]

    def ahead(way: int, offsets: tuple[int, ...] = ()) -> Pixel:
        """Interpolated, where the gradient's line leaves the cube of the neighbours."""
        if (axis := len(offsets)) == len(origin):
            return steepness[offsets]
        level, beyond = (ahead(way, (*offsets, step)) for step in (0, way))
        if axis:
            beyond = where(agrees[axis], beyond, ahead(way, (*offsets, -way)))
        return level * (1 - shares[axis]) + beyond * shares[axis]

    first, last = (steepness[(way,) * len(origin)] for way in (-1, 1))
    is_crest = (ahead(1) <= here) & (ahead(-1) <= here) & (first >= 0) & (last >= 0)
    kind = where(here >= high, np.int32(2), np.int32(1))
    return where(is_crest & (here > 0) & (here >= low), kind, 0).astype(np.uint8)


def _smoothed(call: FeatureCall, sigma: Any) -> LazyImage:
    """Return the blur that Canny's detector starts from.

    If only the outside is left out, the weight inside is a product of a line for each axis.
    """
    mode, image = call.call.mode("ignore"), call.image
    if mode != "ignore" and (mode != "constant" or call.call.cval):
        return call.gaussian(image, sigma, mode=mode)
    if image._validity.valid or not image.size:
        return call.gaussian(image, sigma, mode="ignore")
    soft = call.gaussian(image, sigma, mode="constant", cval=0)
    for axis, own in zip(*call.call.lengths(sigma, "sigma"), strict=True):
        ones = image[*(slice(None if a == axis else 1) for a in range(image.ndim))].valid
        soft = soft * (1 / gaussian(ones, own, axes=axis, mode="constant", dtype=soft.dtype))
    return soft


def _canny(call: FeatureCall, sigma: Any, low: float, high: float) -> LazyImage:
    if low > high:
        raise ValueError(f"low must not be above high, but they are {low:g} and {high:g}")
    soft = _smoothed(call, sigma)
    shared: dict[str, Any] = {"axes": call.axes, "origin": (0,) * len(call.axes)}
    steepness = _steepness(soft, **shared)
    crests = _crests(soft, steepness, low, high, mode="constant", cval=-1, **shared)
    edges = hysteresis(crests, 0, 1, connectivity=len(call.axes), axes=call.axes)
    return call.result(edges._expr, validity=edges._validity)


_CANNY = Feature("canny", _canny, FeatureKeywords, window=by_sigma, bound=[0, 1, 2])
