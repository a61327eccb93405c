"""The rolling ball: an erosion by the heights of a sphere."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.filter import Filter
from vicinal._api.filters.elements import element_of
from vicinal._api.footprints import ellipsoid
from vicinal._api.keywords import Call, LengthKeywords, RealPerAxis
from vicinal._kernels.numbers import bounds, is_float
from vicinal._ops.graph import Expr
from vicinal._ops.morphology import NonFlatExtremum


def rolling_ball(image: ArrayLike, radius: RealPerAxis, **keywords: Unpack[LengthKeywords]) -> Any:
    """Estimate the background, as the surface of a ball rolled beneath the image.

    The result at p is the least x[p + d] + r − √(r² − d·d), as in scikit-image. The cost grows with
    the ball's area. `mode` is "ignore" unless given.

    Parameters
    ----------
    image
        An image of bright details on a darker background.
    radius
        The ball's radius, or one for each axis. The ball is as high as the largest.

    Returns
    -------
    image
        The background in the input's type, rounded down for integers. `subtract` takes it away.

    Examples
    --------
    >>> vc.rolling_ball(np.uint8([3, 3, 90, 3, 3]), 2)
    array([3, 3, 3, 3, 3], dtype=uint8)
    """
    return _ROLLING_BALL(image, (radius,), keywords)


def _ball_heights(top: float, scales: list[float], shape: tuple[int, ...]) -> NDArray[Any]:
    """√(r² − d·d), or 0 outside the ball."""
    # At the rim the terms cancel, and the root of a rounding error spoils half the digits.
    # So each is cut into whole units, which add exactly, and a tiny remainder.
    offsets = np.ix_(*(np.arange(side) - side // 2 for side in shape))
    square, unit = Fraction(top) ** 2, Fraction(math.ulp(top * top))
    units, remainder = np.float64(square // unit), np.float64(square / unit % 1)
    for d, scale in zip(offsets, scales, strict=True):
        term = (d**2).astype(object) * (square / Fraction(scale) ** 2 / unit)
        units, remainder = units - (term // 1).astype(float), remainder - (term % 1).astype(float)
    heights: NDArray[Any] = np.sqrt(np.maximum(units + remainder, 0) * float(unit))
    return heights


def _depths(radii: tuple[float, ...], inside: NDArray[np.bool_], *, floor: bool) -> NDArray[Any]:
    """How far the ball's surface lies below its top."""
    top, scales = max(radii), [max(radius, 1.0) for radius in radii]
    depths: NDArray[Any] = inside * (top - _ball_heights(top, scales, inside.shape))
    if not floor:
        return depths
    # No rounding may decide a depth that is a whole number, or nearly.
    whole: NDArray[Any] = np.floor(depths)
    nearest = depths.round()
    for cell in map(
        tuple, np.argwhere(inside & (abs(depths - nearest) < 1e-6 * (top + 1))).tolist()
    ):
        places = zip(cell, inside.shape, scales, strict=True)
        rest = 1 - sum((Fraction(i - side // 2) / Fraction(s)) ** 2 for i, side, s in places)
        height = Fraction(top) - int(nearest[cell])
        whole[cell] = nearest[cell] - (height < 0 or Fraction(top) ** 2 * rest > height**2)
    return whole


def _rolling_ball(call: Call, radius: Any) -> Expr:
    image, (_, radii) = call.image, call.lengths(radius, "radius")
    dtype = call.dtype(image.dtype)
    inside = ellipsoid(radii, "radius")
    depths = _depths(radii, inside, floor=not is_float(image.dtype) and not is_float(dtype))
    if not is_float(image.dtype) and call.mode("ignore") == "ignore" and not call.fills:
        least, most = bounds(image.dtype)
        inside &= depths <= most - least  # deeper cells cannot beat the centre
    element, heights = element_of(call, inside, "ignore", -depths)
    return NonFlatExtremum(dtype, element, "min")(image, parameters=[heights])


_ROLLING_BALL = Filter("rolling_ball", "radius", _rolling_ball, LengthKeywords, in_values=0)
