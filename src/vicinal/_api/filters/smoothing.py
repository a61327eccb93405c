"""The Gaussian, and the filters that are made of it."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.checks import for_each, real_number, whole_numbers
from vicinal._api.filter import Filter
from vicinal._api.keywords import Call, LengthKeywords, PerAxis, RealPerAxis, ascending
from vicinal._compiler.ir import Type
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.numbers import float_accumulator
from vicinal._kernels.pointwise.functions import Difference, Sharpen
from vicinal._ops.correlation import LEAST_SIGMA, Gaussian
from vicinal._ops.elementwise import Detail, converted, filled, mapped
from vicinal._ops.graph import Expr
from vicinal._ops.limits import LONGEST_SIDE
from vicinal._ops.numbers import fractional_type, rounded, smooth_type

_HIGHEST_ORDER = 16


def gaussian(
    image: ArrayLike,
    sigma: RealPerAxis,
    *,
    order: PerAxis = 0,
    truncate: float = 4.0,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """A Gaussian blur, or its derivative of some `order`, with SciPy's taps.

    `sigma` and `order` are one number, or one for each filter axis. A sigma of 0 skips its axis.
    The window ends at `truncate` sigmas. With `spacing`, sigmas are in its unit, but a derivative
    is still per pixel. That of integers is a float. Takes the shared keywords; `mode` is "reflect"
    unless given, and for a derivative cannot be "ignore".

    >>> vc.gaussian(np.uint8([0, 0, 200, 0, 0]), 0.7)
    array([  2,  41, 114,  41,   2], dtype=uint8)
    """
    return _GAUSSIAN(image, (sigma, order, truncate), keywords)


def unsharp(
    image: ArrayLike,
    sigma: RealPerAxis,
    amount: float,
    *,
    truncate: float = 4.0,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """x + amount·(x − gaussian): sharpens details of about `sigma`. It rounds once.

    >>> vc.unsharp(np.uint8([50, 50, 100, 100]), 0.7, 1)
    array([ 50,  39, 111, 100], dtype=uint8)
    """
    return _UNSHARP(image, (sigma, amount, truncate), keywords)


def difference_of_gaussians(
    image: ArrayLike,
    low: RealPerAxis,
    high: RealPerAxis,
    *,
    truncate: float = 4.0,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """The `gaussian` of sigma `low` less that of `high`: a band pass. Integers give a float.

    >>> vc.difference_of_gaussians(np.uint8([0, 0, 200, 0, 0]), 0, 0.7).round()
    array([ -2., -41.,  86., -41.,  -2.], dtype=float32)
    """
    return _DIFFERENCE(image, (low, high, truncate), keywords)


def _radius(sigma: float, truncate: float, name: str) -> int:
    if (radius := truncate * sigma + 0.5) >= (LONGEST_SIDE + 1) / 2:
        raise ValueError(
            f"{name} {sigma:g} at truncate={truncate:g} spans over {LONGEST_SIDE:,} pixels"
        )
    return int(radius) if sigma > LEAST_SIGMA else 0


def _blur(
    call: Call,
    given: Any,
    name: str,
    truncate: Any,
    dtype: Type,
    order: Any = 0,
    *,
    is_last: bool = False,
) -> Expr:
    """Of the type `dtype` if it `is_last`, and else of the accumulator for such a result."""
    axes, sigmas = call.lengths(given, name)
    orders = for_each(whole_numbers(order, "order"), len(axes), "order")
    if not all(0 <= each <= _HIGHEST_ORDER for each in orders):
        raise ValueError(f"order must be from 0 to {_HIGHEST_ORDER}, not {order}")
    if (truncate := real_number(truncate, "truncate")) < 0:
        raise ValueError(f"truncate must not be negative, but is {truncate}")
    sides = [2 * decide(_radius, sigma, truncate, name) + 1 for sigma in sigmas]
    window, cval = call.weighted_window(axes, sides)
    dtype = dtype if is_last else float_accumulator(call.image.dtype, dtype)
    turned = ascending(axes)
    blur = Gaussian(dtype, window, cval, None, is_last, tuple(orders[i] for i in turned))
    return blur(call.image, parameters=[sigmas[i] for i in turned])


def _gaussian(call: Call, sigma: Any, order: Any, truncate: Any) -> Expr:
    natural = fractional_type if np.any(whole_numbers(order, "order")) else smooth_type
    dtype = call.dtype(natural(call.image.dtype))
    blurred = _blur(call, sigma, "sigma", truncate, dtype, order, is_last=True)
    if np.ndim(order):  # it tells how many axes there are
        call.warnings.clear()
    return blurred


def _gain(amount: Any, type: Type) -> NDArray[Any]:
    return rounded(np.array(real_number(amount, "amount")), type, "amount")


def _unsharp(call: Call, sigma: Any, amount: Any, truncate: Any) -> Expr:
    image, dtype = call.image, call.dtype(smooth_type(call.image.dtype))
    blurred = _blur(call, sigma, "sigma", truncate, dtype)
    gain = filled(image, apply(_gain, amount, blurred.dtype))
    sharpen = Detail(blurred.dtype, Sharpen(image.dtype, blurred.dtype), smoothed=0)
    return converted(sharpen(blurred, image, gain), dtype)


def _either_is_a_sequence(low: Any, high: Any) -> bool:
    return any(not isinstance(each, float) and np.ndim(each) for each in (low, high))


def _difference(call: Call, low: Any, high: Any, truncate: Any) -> Expr:
    dtype = call.dtype(fractional_type(call.image.dtype))
    narrow = _blur(call, low, "low", truncate, dtype)
    wide = _blur(call, high, "high", truncate, dtype)
    if decide(_either_is_a_sequence, low, high):  # it counts the axes
        call.warnings.clear()
    return mapped(Difference(narrow.dtype, dtype), narrow, wide)


_GAUSSIAN = Filter("gaussian", "sigma", _gaussian, LengthKeywords, parameters=1)
_UNSHARP = Filter("unsharp", "sigma", _unsharp, LengthKeywords, parameters=2)
_DIFFERENCE = Filter("difference_of_gaussians", "low", _difference, LengthKeywords, parameters=2)
