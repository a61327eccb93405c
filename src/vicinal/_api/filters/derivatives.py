"""Derivatives from three pixels on each axis."""

from __future__ import annotations

import functools
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.filter import Filter
from vicinal._api.filters.linear import dense, in_lines
from vicinal._api.keywords import BorderKeywords, Call
from vicinal._ops.graph import Expr
from vicinal._ops.numbers import fractional_type


def sobel(image: ArrayLike, axis: int, **keywords: Unpack[BorderKeywords]) -> Any:
    """−1, 0, 1 along `axis` of the array, by 1, 2, 1 along each other filter axis.

    It is not normalised. Integers give a float, exactly. Takes the shared keywords; `mode` is
    "reflect" unless given, and cannot be "ignore".

    >>> vc.sobel(np.uint8([[9, 5, 0]]), axis=1)
    array([[-16., -36., -20.]], dtype=float32)
    """
    return _SOBEL(image, (axis,), keywords)


def scharr(image: ArrayLike, axis: int, **keywords: Unpack[BorderKeywords]) -> Any:
    """`sobel` with 3, 10, 3 along the other axes, which depends less on an edge's direction.

    >>> vc.scharr(np.uint8([[0, 1, 1]]), axis=1)
    array([[16., 16.,  0.]], dtype=float32)
    """
    return _SCHARR(image, (axis,), keywords)


def laplacian(image: ArrayLike, **keywords: Unpack[BorderKeywords]) -> Any:
    """The sum of 1, −2, 1 along each filter axis. See `sobel`.

    >>> vc.laplacian(np.uint8([0, 0, 5, 0]))
    array([  0.,   5., -10.,   5.], dtype=float32)
    """
    return _LAPLACIAN(image, (), keywords)


def _gradient(call: Call, axis: Any, *, smoothing: tuple[int, int, int]) -> Expr:
    axes, along = call.axes(None), call.axis(axis, "axis")
    if along not in axes:
        raise ValueError(f"axis {axis} is not one of the axes that are filtered, {axes}")
    lines = [np.array((-1, 0, 1) if each == along else smoothing) for each in axes]
    dtype = call.dtype(fractional_type(call.image.dtype))
    return in_lines(call, axes, lines, dtype)


def _laplacian(call: Call) -> Expr:
    axes = call.axes(None)
    steps = np.abs(np.indices((3,) * len(axes)) - 1).sum(axis=0)
    weights = (steps == 1) - 2 * len(axes) * (steps == 0)
    dtype = call.dtype(fractional_type(call.image.dtype))
    return dense(call, axes, weights, dtype)


_SOBEL = Filter("sobel", "axis", functools.partial(_gradient, smoothing=(1, 2, 1)), BorderKeywords)
_SCHARR = Filter(
    "scharr", "axis", functools.partial(_gradient, smoothing=(3, 10, 3)), BorderKeywords
)
_LAPLACIAN = Filter("laplacian", "", _laplacian, BorderKeywords)
