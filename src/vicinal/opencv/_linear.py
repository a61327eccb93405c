"""OpenCV's weights, Gaussians and derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    U8,
    Type,
    check_cells,
    check_window,
    convert,
    derived,
    finite_numbers,
    float_accumulator,
    real_number,
    whole_number,
)
from vicinal.opencv._calls import CENTRE, anchor_in, keywords_for, matrix, or_else_opencv, pair, run
from vicinal.opencv._constants import ALGO_HINT_DEFAULT, BORDER_DEFAULT, FILTER_SCHARR
from vicinal.opencv._shapes import derivative, getGaussianKernel

_SCHARR = np.array([3, 10, 3]), np.array([-1, 0, 1])
_LARGEST_DENSE_LAPLACIAN = 5


@or_else_opencv
def filter2D(
    src: Any,
    ddepth: int,
    kernel: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    delta: float = 0,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """The correlation with `kernel`, plus `delta`.

    >>> filter2D(np.uint8([[10, 20, 40]]), -1, np.array([[-1, 0, 1]]), delta=100)
    array([[100, 130, 100]], dtype=uint8)
    """
    return run(_dense, src, dst, ddepth, kernel, anchor, delta, borderType)


@or_else_opencv
def sepFilter2D(
    src: Any,
    ddepth: int,
    kernelX: Any,
    kernelY: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    delta: float = 0,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """`filter2D` with a line of weights along the rows, and one down the columns.

    >>> sepFilter2D(np.float32([[0, 0, 1, 0, 0]]), -1, np.float32([1, 2, 3]), np.float32([1]))
    array([[0., 3., 2., 1., 0.]], dtype=float32)
    """
    return run(_separable, src, dst, ddepth, kernelX, kernelY, anchor, delta, borderType)


@or_else_opencv
def GaussianBlur(
    src: Any,
    ksize: Any,
    sigmaX: float,
    dst: Any = None,
    sigmaY: float = 0,
    borderType: int = BORDER_DEFAULT,
    hint: int = ALGO_HINT_DEFAULT,
) -> Any:
    """A size of 0 follows from its sigma, and a sigma of 0 from its size. `hint` is ignored.

    >>> GaussianBlur(np.uint8([[0, 0, 80, 0, 0]]), (3, 1), 0)
    array([[ 0, 20, 40, 20,  0]], dtype=uint8)
    """
    return run(_gaussian, src, dst, -1, ksize, sigmaX, sigmaY, borderType)


@or_else_opencv
def Sobel(
    src: Any,
    ddepth: int,
    dx: int,
    dy: int,
    dst: Any = None,
    ksize: int = 3,
    scale: float = 1,
    delta: float = 0,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """The derivative of orders `dx` and `dy`, times `scale`, plus `delta`.

    >>> Sobel(np.float32([[0, 0, 1, 1]]), -1, 1, 0)
    array([[0., 4., 4., 0.]], dtype=float32)
    """
    return run(_sobel, src, dst, ddepth, dx, dy, ksize, scale, delta, borderType)


@or_else_opencv
def Scharr(
    src: Any,
    ddepth: int,
    dx: int,
    dy: int,
    dst: Any = None,
    scale: float = 1,
    delta: float = 0,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """A first derivative, smoothed by 3, 10, 3.

    >>> Scharr(np.float32([[0, 0, 1, 1]]), -1, 1, 0)
    array([[ 0., 16., 16.,  0.]], dtype=float32)
    """
    return Sobel(src, ddepth, dx, dy, dst, FILTER_SCHARR, scale, delta, borderType)


@or_else_opencv
def Laplacian(
    src: Any,
    ddepth: int,
    dst: Any = None,
    ksize: int = 1,
    scale: float = 1,
    delta: float = 0,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """The sum of the two second derivatives, times `scale`, plus `delta`.

    >>> Laplacian(np.float32([[0, 0, 1, 0, 0]]), -1)
    array([[ 0.,  1., -2.,  1.,  0.]], dtype=float32)
    """
    return run(_laplacian, src, dst, ddepth, ksize, scale, delta, borderType)


def _filtered(
    filter: Callable[..., Any],
    image: LazyImage,
    weights: Any,
    dtype: Type,
    delta: Any,
    keywords: Any,
) -> Any:
    if delta := real_number(delta, "delta"):
        total = filter(image.astype(float_accumulator(image.dtype, dtype)), weights, **keywords)
        return convert(total + delta, dtype)
    return filter(image, weights, dtype=dtype, **keywords)


def _dense(image: LazyImage, dtype: Type, kernel: Any, anchor: Any, delta: Any, border: Any) -> Any:
    check_cells((cells := matrix(kernel, "kernel")).shape, "kernel")
    keywords = keywords_for(border, anchor_in(cells.shape, anchor))
    return _filtered(vc.correlate, image, finite_numbers(cells, "kernel"), dtype, delta, keywords)


def _separable(
    image: LazyImage, dtype: Type, across: Any, down: Any, anchor: Any, delta: Any, border: Any
) -> Any:
    lines = []
    for name, given in (("kernelY", down), ("kernelX", across)):
        if 1 not in (cells := matrix(given, name)).shape:
            raise ValueError(f"{name} must be one row or one column, not {cells.shape}")
        check_window([cells.size], name)
        lines.append(finite_numbers(cells.ravel(), name))
    keywords = keywords_for(border, anchor_in(tuple(map(len, lines)), anchor))
    return _filtered(vc.separable, image, lines, dtype, delta, keywords)


def _gaussian(
    image: LazyImage, dtype: Type, ksize: Any, across: Any, down: Any, border: Any
) -> Any:
    sigma_x, sigma_y = real_number(across, "sigmaX"), real_number(down, "sigmaY")
    lines, sides = [], pair((0, 0) if ksize is None else ksize, "ksize")[::-1]
    for side, sigma in zip(sides, (sigma_x, sigma_y if sigma_y > 0 else sigma_x), strict=True):
        if side <= 0 and sigma > 0:
            side = round(sigma * (6 if image.dtype == U8 else 8) + 1) | 1
        if side <= 0 or side % 2 == 0:
            raise ValueError(f"ksize must be odd, or else 0 beside a positive sigma, not {ksize}")
        lines.append(derived(np.ravel, derived(getGaussianKernel, side, sigma)))
    return vc.separable(image, lines[::-1], dtype=dtype, **keywords_for(border))


def _sobel(
    image: LazyImage, dtype: Type, dx: Any, dy: Any, ksize: Any, scale: Any, delta: Any, border: Any
) -> Any:
    orders, ksize = (whole_number(dx, "dx"), whole_number(dy, "dy")), whole_number(ksize, "ksize")
    if orders == (0, 0) or (ksize <= 0 and orders not in ((0, 1), (1, 0))):
        raise ValueError(f"dx and dy are {orders}: one must be positive, and for Scharr just 1")
    across, down = (_SCHARR[n] if ksize <= 0 else derivative(n, ksize) for n in orders)
    scaled = down * real_number(scale, "scale")
    return _separable(image, dtype, across, scaled, CENTRE, delta, border)


def _laplacian(
    image: LazyImage, dtype: Type, ksize: Any, scale: Any, delta: Any, border: Any
) -> Any:
    curve = derivative(2, ksize := whole_number(ksize, "ksize")) * real_number(scale, "scale")
    smooth = np.pad(derivative(0, ksize), int(ksize == 1))
    if ksize <= _LARGEST_DENSE_LAPLACIAN:
        half = np.outer(curve, smooth)
        return _dense(image, dtype, half + half.T, CENTRE, delta, border)
    floats = image.astype(type := float_accumulator(image.dtype, dtype))
    across, down = (
        _separable(floats, type, x, y, CENTRE, 0, border)
        for x, y in ((curve, smooth), (smooth, curve))
    )
    return convert(across + down + real_number(delta, "delta"), dtype)
