"""SciPy's linear filters. Each pass sums in float64, and is cast to the output's type."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    F64,
    I32,
    I64,
    LONGEST_SIDE,
    Order,
    Type,
    bounds,
    correlate_in_order,
    derived,
    is_float,
)
from vicinal.ndimage._conventions import (
    ScipyWindow,
    UnsupportedError,
    all_axes,
    along,
    as_numbers,
    axes_of,
    axis_of,
    cast,
    counted,
    expanded,
    fill_of,
    holds,
    last,
    limited,
    line_of,
    lines_of,
    per_axis,
    real,
    reflected,
    window_of,
)
from vicinal.ndimage._dispatch import SCIPY, traced

_EPSILON = np.finfo(F64).eps
_LEAST_SIGMA = 1e-15


def _is_exact(image: LazyImage, fill: float, gain: float) -> bool:
    """Whether whole weights of this total give sums that no order or type can change."""
    type = image.dtype
    return not is_float(type) and holds(type, fill) and gain * bounds(type)[1] < 2**52


def _correlate(
    image: LazyImage,
    window: ScipyWindow,
    weights: NDArray[Any],
    order: Order,
    cval: Any,
    output: Type,
) -> LazyImage:
    fill, weights = fill_of(window, cval), weights.reshape(window.shape)
    gain, keywords = max(float(np.abs(weights).sum()), 1), window.keywords(fill)
    if _is_exact(image, fill, gain) and not (weights % 1).any():
        whole = I32 if gain * bounds(image.dtype)[1] < 2**30 else I64
        total = vc.correlate(
            image, weights, dtype=output if is_float(output) else whole, **keywords
        )
        return cast(total, output)
    return cast(correlate_in_order(image.astype(F64), weights, order, **keywords), output)


def _line(
    image: LazyImage, weights: Any, axis: Any, output: Type, mode: Any, cval: Any, origin: Any = 0
) -> LazyImage:
    line = real(weights, "weights")
    if line.ndim != 1 or line.size == 0:
        raise RuntimeError(f"weights must be a line of numbers, not of the shape {line.shape}")
    window, half = line_of(image, axis_of(image, axis), len(line), origin, mode), len(line) // 2
    pairings: dict[Order, int] = {"even": 1, "odd": -1} if len(line) % 2 else {}
    for order, sign in pairings.items():
        paired = np.concatenate([line[: half + 1], sign * line[:half][::-1]])
        if np.isfinite(line).all() and np.allclose(line, paired, rtol=0, atol=_EPSILON):
            return _correlate(image, window, paired, order, cval, output)
    return _correlate(image, window, line, "line", cval, output)


@traced
def correlate1d(
    input: LazyImage,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> LazyImage:
    return _line(input, weights, axis, output, mode, cval, origin)


@traced
def convolve1d(
    input: LazyImage,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> LazyImage:
    line = real(weights, "weights")
    return _line(input, line[::-1], axis, output, mode, cval, *reflected([origin], line.shape))


def _dense(name: str, *, is_reflected: bool) -> Callable[..., Any]:
    def build(
        input: LazyImage,
        weights: Any,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> LazyImage:
        cells, ndim = real(weights, "weights"), len(input.shape)
        axes = axes_of(ndim, axes)
        cells = expanded(cells, axes, ndim, "weights")
        origins = all_axes(origin, axes, ndim, "origin", 0)
        if is_reflected:
            cells, origins = np.flip(cells), reflected(origins, cells.shape)
        window = window_of(input, cells.shape, origins, mode)
        cells = np.where(np.abs(cells) > _EPSILON, cells, 0)
        return _correlate(input, window, cells, "rows", cval, output)

    return traced(build, name=name)


correlate, convolve = _dense("correlate", is_reflected=False), _dense("convolve", is_reflected=True)


def _radius(sigma: Any, truncate: Any, radius: Any) -> int:
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or int(radius) < 0:
        raise ValueError(f"radius must be a whole number from 0 up, not {radius!r}")
    return int(radius)


def _taps(sigma: Any, order: Any, radius: int) -> NDArray[np.float64]:
    """Return SciPy's taps to the last bit. A derivative's are its response to a single pixel."""
    if order == 0:
        bell: NDArray[np.float64] = np.exp(
            -0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2
        )
        bell /= np.add.reduce(bell)
        return bell
    pixel, blur = np.eye(1, 2 * radius + 1, radius)[0], SCIPY["gaussian_filter1d"]
    taps: NDArray[np.float64] = blur(pixel, sigma, order=order, mode="constant", radius=radius)
    return taps[::-1]


def _gaussian_line(
    image: LazyImage, sigma: Any, order: Any, reach: Any, axis: Any, output: Type, *border: Any
) -> LazyImage:
    """Blur along one axis. `reach` is `truncate` and `radius`; `border` is `mode` and `cval`."""
    if (radius := int(derived(_radius, sigma, *reach))) > LONGEST_SIDE // 2:
        raise UnsupportedError(f"the window has over {LONGEST_SIDE:,} pixels a side")
    window = line_of(image, axis_of(image, axis), 2 * radius + 1, 0, border[0])
    taps, keywords = (
        derived(_taps, sigma, order, radius),
        window.keywords(fill_of(window, border[1])),
    )
    total = correlate_in_order(image.astype(F64), taps, "odd" if order % 2 else "even", **keywords)
    return cast(total, output)


@traced
def gaussian_filter1d(
    input: LazyImage,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> LazyImage:
    return _gaussian_line(input, sigma, order, (truncate, radius), axis, output, mode, cval)


def _gaussian(
    input: LazyImage,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> LazyImage:
    image, passes = input, along(input, axes, sigma=sigma, order=order, radius=radius, mode=mode)
    for axis, own, nth, own_radius, border in limited([p for p in passes if p[1] > _LEAST_SIGMA]):
        reach = truncate, own_radius
        image = _gaussian_line(image, own, nth, reach, axis, counted(output), border, cval)
    return last(input, image, output)


gaussian_filter = traced(_gaussian, name="gaussian_filter")


def _gradient(name: str, smoothing: list[int]) -> Callable[..., Any]:
    def build(
        input: LazyImage, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
    ) -> LazyImage:
        axis, modes = axis_of(input, axis), per_axis(mode, len(input.shape), "mode")
        image = _line(input, [-1, 0, 1], axis, counted(output), modes[axis], cval)
        for other, border in enumerate(modes):
            if other != axis:
                image = _line(image, smoothing, other, counted(output), border, cval)
        return cast(image, output)

    return traced(build, name=name)


prewitt, sobel = _gradient("prewitt", [1, 1, 1]), _gradient("sobel", [1, 2, 1])


def _total(image: LazyImage, terms: list[LazyImage], output: Type) -> LazyImage:
    return (
        functools.reduce(operator.add, terms).astype(output)
        if terms
        else last(image, image, output)
    )


@traced
def laplace(
    input: LazyImage,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
) -> LazyImage:
    terms = [
        _line(input, [1, -2, 1], axis, output, border, cval)
        for axis, border in along(input, axes, mode=mode)
    ]
    return _total(input, terms, output)


def _derivatives(
    image: LazyImage,
    sigma: Any,
    order: int,
    output: Type,
    mode: Any,
    cval: Any,
    axes: Any,
    rest: Any,
) -> list[LazyImage]:
    orders = order * np.eye(len(image.shape), dtype=int)
    return [
        _gaussian(image, sigma, orders[axis], output, border, cval, **rest)
        for axis, border in along(image, axes, mode=mode)
    ]


@traced
def gaussian_laplace(
    input: LazyImage,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> LazyImage:
    ndim = len(input.shape)
    sigmas = all_axes(sigma, axes_of(ndim, axes), ndim, "sigma", 0)
    return _total(input, _derivatives(input, sigmas, 2, output, mode, cval, axes, kwargs), output)


@traced
def gaussian_gradient_magnitude(
    input: LazyImage,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> LazyImage:
    slopes = _derivatives(input, sigma, 1, output, mode, cval, axes, kwargs)
    total = _total(input, [(slope * slope).astype(slope.dtype) for slope in slopes], output)
    return vc.lazy(np.sqrt(total)).astype(output) if slopes else total


def _mean(image: LazyImage, window: ScipyWindow, cval: Any, output: Type) -> LazyImage:
    fill, size = fill_of(window, cval), window.shape
    if _is_exact(image, fill, size[0]) and not is_float(output):
        mean = vc.box_mean(as_numbers(image), size, rounding="trunc", **window.keywords(fill))
        return cast(mean, output)
    return cast(vc.box_mean(image.astype(F64), size, **window.keywords(fill)), output)


@traced
def uniform_filter1d(
    input: LazyImage,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> LazyImage:
    return _mean(input, line_of(input, axis_of(input, axis), size, origin, mode), cval, output)


@traced
def uniform_filter(
    input: LazyImage,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> LazyImage:
    image = input
    for window in lines_of(input, axes, size, origin, mode):
        image = _mean(image, window, cval, counted(output))
    return last(input, image, output)
