"""The Gaussian, and the filters that are made of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.checks import for_each, real_number, whole_numbers
from vicinal._api.filter import Filter
from vicinal._api.keywords import Call, LengthKeywords, PerAxis, RealPerAxis, ascending, window_axes
from vicinal._api.variables import (
    Variables,
    by_sample,
    holds_variable,
    known_sigmas,
    lengths_by_sample,
)
from vicinal._compiler.ir import Type
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.numbers import float_accumulator
from vicinal._kernels.pointwise.functions import Difference, Sharpen
from vicinal._ops.correlation import Gaussian
from vicinal._ops.elementwise import Detail, converted, filled, mapped
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import broadcast
from vicinal._ops.limits import LONGEST_SIDE
from vicinal._ops.numbers import fractional_type, rounded, smooth_type
from vicinal._ops.taps import LEAST_SIGMA
from vicinal._ops.varying import varying_gaussian

_HIGHEST_ORDER = 16


def gaussian(
    image: ArrayLike,
    sigma: RealPerAxis | ArrayLike,
    *,
    order: PerAxis = 0,
    truncate: float = 4.0,
    radius: PerAxis | None = None,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """Blur an image with a Gaussian, or take a derivative of that blur.

    The weights are SciPy's. `mode` is "reflect" unless given, and for a derivative cannot be
    "ignore".

    Parameters
    ----------
    image
        The image to blur.
    sigma
        The standard deviation: one number, or one for each filter axis, where 0 leaves an axis
        alone. With `spacing` it is in that unit. To give each sample of a batch its own, pass a
        `radius`, and an array with the image's axes that has a length of 1 along the filter axes.
    order
        The order of the derivative: one number, or one for each filter axis. A derivative is per
        pixel. Its weights are corrected, so that a constant gives 0 and a ramp gives its slope.
    truncate
        Where the window ends, in sigmas.
    radius
        Where the window ends in pixels, in place of `truncate`.

    Returns
    -------
    image
        A blur has the input's type. A derivative of integers is a float.

    Examples
    --------
    >>> vc.gaussian(np.uint8([0, 0, 200, 0, 0]), 0.7)
    array([  2,  41, 114,  41,   2], dtype=uint8)
    """
    return _GAUSSIAN(image, (sigma, order, truncate, radius), keywords)


def unsharp(
    image: ArrayLike,
    sigma: RealPerAxis | ArrayLike,
    amount: float,
    *,
    truncate: float = 4.0,
    radius: PerAxis | None = None,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """Sharpen an image, as x + amount·(x − gaussian).

    `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to sharpen.
    sigma
        The size of the details to sharpen, as in `gaussian`.
    amount
        How much of those details to add.
    truncate
        Where the window ends, in sigmas.
    radius
        Where the window ends in pixels, in place of `truncate`.

    Returns
    -------
    image
        The result is rounded once, to the input's type.

    Examples
    --------
    >>> vc.unsharp(np.uint8([50, 50, 100, 100]), 0.7, 1)
    array([ 50,  39, 111, 100], dtype=uint8)
    """
    return _UNSHARP(image, (sigma, amount, truncate, radius), keywords)


def difference_of_gaussians(
    image: ArrayLike,
    low: RealPerAxis | ArrayLike,
    high: RealPerAxis | ArrayLike,
    *,
    truncate: float = 4.0,
    radius: PerAxis | None = None,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """Keep the details between two sizes, as one blur less another.

    `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    low
        The sigma of the narrower blur, which removes noise.
    high
        The sigma of the wider blur, which is the background.
    truncate
        Where the window ends, in sigmas.
    radius
        Where the window ends in pixels, in place of `truncate`.

    Returns
    -------
    image
        The difference. Integers give a float.

    Examples
    --------
    >>> vc.difference_of_gaussians(np.uint8([0, 0, 200, 0, 0]), 0, 0.7).round()
    array([ -2., -41.,  86., -41.,  -2.], dtype=float32)
    """
    return _DIFFERENCE(image, (low, high, truncate, radius), keywords)


def _radius(sigma: float, order: int, given: int | None, truncate: float, name: str) -> int:
    if given is None and (radius := truncate * sigma + 0.5) >= (LONGEST_SIDE + 1) / 2:
        raise ValueError(
            f"{name} {sigma:g} at truncate={truncate:g} spans over {LONGEST_SIDE:,} pixels"
        )
    least = (order + 1) // 2  # a derivative needs one more tap than its order
    if given is not None and given < least:
        raise ValueError(f"radius must be at least {least} for a derivative of order {order}")
    return least if sigma <= LEAST_SIGMA else max(int(radius), least) if given is None else given


class _Extent(NamedTuple):
    """The arguments that say how far a window reaches."""

    truncate: Any
    radius: Any

    def radii(self, count: int) -> Sequence[int | None]:
        if self.radius is None:
            return [None] * count
        radii = for_each(whole_numbers(self.radius, "radius"), count, "radius")
        if not 0 <= min(radii) <= max(radii) <= LONGEST_SIDE // 2:
            raise ValueError(f"radius must be from 0 to {LONGEST_SIDE // 2:,}, not {self.radius}")
        return radii

    def sides(self, sigmas: Sequence[float], orders: Sequence[int], name: str) -> list[int]:
        if (truncate := real_number(self.truncate, "truncate")) < 0:
            raise ValueError(f"truncate must not be negative, but is {truncate}")
        lines = zip(sigmas, orders, self.radii(len(sigmas)), strict=True)
        return [2 * decide(_radius, *line, truncate, name) + 1 for line in lines]


def _blur(
    call: Call,
    given: Any,
    name: str,
    extent: _Extent,
    dtype: Type,
    order: Any = 0,
    *,
    is_last: bool = False,
    count: int | None = None,
) -> Expr:
    """Return a Gaussian: in `dtype` if it `is_last`, and else in that type's accumulator."""
    axes, sigmas = call.lengths(
        known_sigmas(given, name, has_radius=extent.radius is not None),
        name,
        count or window_axes(order, extent.radius),
    )
    orders = for_each(whole_numbers(order, "order"), len(axes), "order")
    if not all(0 <= each <= _HIGHEST_ORDER for each in orders):
        raise ValueError(f"order must be from 0 to {_HIGHEST_ORDER}, not {order}")
    window, cval = call.weighted_window(axes, extent.sides(sigmas, orders, name))
    dtype = dtype if is_last else float_accumulator(call.image.dtype, dtype)
    turned = ascending(axes)
    orders = tuple(orders[i] for i in turned)
    if holds_variable(given):
        each = lengths_by_sample(call, given, name, axes)
        return varying_gaussian(call.image, dtype, window, cval, [each[i] for i in turned], orders)
    blur = Gaussian(dtype, window, cval, None, is_last, orders)
    return blur(call.image, parameters=[sigmas[i] for i in turned])


def _gaussian(call: Call, sigma: Any, order: Any, *extent: Any) -> Expr:
    natural = fractional_type if np.any(whole_numbers(order, "order")) else smooth_type
    dtype = call.dtype(natural(call.image.dtype))
    return _blur(call, sigma, "sigma", _Extent(*extent), dtype, order, is_last=True)


def _gain(amount: Any, type: Type) -> NDArray[Any]:
    return rounded(np.array(real_number(amount, "amount")), type, "amount")


def _unsharp(call: Call, sigma: Any, amount: Any, *extent: Any) -> Expr:
    image, dtype = call.image, call.dtype(smooth_type(call.image.dtype))
    blurred = _blur(call, sigma, "sigma", _Extent(*extent), dtype)
    if isinstance(amount, Expr):
        gain = by_sample(call, amount, "amount", (), amount)
        gain = broadcast(converted(gain, blurred.dtype), image.shape)
    else:
        gain = filled(image, apply(_gain, amount, blurred.dtype))
    sharpen = Detail(blurred.dtype, Sharpen(image.dtype, blurred.dtype), smoothed=0)
    return converted(sharpen(blurred, image, gain), dtype)


def _difference(call: Call, low: Any, high: Any, *extent: Any) -> Expr:
    dtype, count = call.dtype(fractional_type(call.image.dtype)), decide(window_axes, low, high)
    narrow = _blur(call, low, "low", _Extent(*extent), dtype, count=count)
    wide = _blur(call, high, "high", _Extent(*extent), dtype, count=count)
    return mapped(Difference(narrow.dtype, dtype), narrow, wide)


def _filter(name: str, argument: str, build: Callable[..., Expr], count: int) -> Filter:
    """Return a filter whose first few arguments may vary, and whose fourth is the radius."""
    variables = Variables(range(count), radius=3)
    return Filter(name, argument, build, LengthKeywords, count, variables=variables)


_GAUSSIAN = _filter("gaussian", "sigma", _gaussian, 1)
_UNSHARP = _filter("unsharp", "sigma", _unsharp, 2)
_DIFFERENCE = _filter("difference_of_gaussians", "low", _difference, 2)
