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
    """Take a derivative along one axis, smoothed along the others.

    The weights are −1, 0, 1 along the axis, and 1, 2, 1 along each other filter axis. They are not
    normalised. `mode` is "reflect" unless given, and cannot be "ignore".

    Parameters
    ----------
    image
        The image to filter.
    axis
        The axis of the derivative, by its number in the array or by its letter.

    Returns
    -------
    image
        The derivative. Integers give a float, exactly.

    Examples
    --------
    >>> vc.sobel(np.uint8([[9, 5, 0]]), axis=1)
    array([[-16., -36., -20.]], dtype=float32)
    """
    return _SOBEL(image, (axis,), keywords)


def scharr(image: ArrayLike, axis: int, **keywords: Unpack[BorderKeywords]) -> Any:
    """Take a derivative like Sobel's, which depends less on an edge's direction.

    The weights are −1, 0, 1 along the axis, and 3, 10, 3 along each other filter axis. `mode` is
    "reflect" unless given, and cannot be "ignore".

    Parameters
    ----------
    image
        The image to filter.
    axis
        The axis of the derivative, by its number in the array or by its letter.

    Returns
    -------
    image
        The derivative. Integers give a float, exactly.

    Examples
    --------
    >>> vc.scharr(np.uint8([[0, 1, 1]]), axis=1)
    array([[16., 16.,  0.]], dtype=float32)
    """
    return _SCHARR(image, (axis,), keywords)


def laplacian(image: ArrayLike, **keywords: Unpack[BorderKeywords]) -> Any:
    """Add up the second differences 1, −2, 1 along each filter axis.

    `mode` is "reflect" unless given, and cannot be "ignore".

    Parameters
    ----------
    image
        The image to filter.

    Returns
    -------
    image
        The sums. Integers give a float, exactly.

    Examples
    --------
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
