"""Filters of a Gaussian's first and second derivatives."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain
from vicinal._api.features.call import Feature, FeatureCall, FeatureKeywords, by_sigma
from vicinal._api.features.eigenvalues import eigenvalues
from vicinal._api.keywords import RealPerAxis, window_axes
from vicinal._api.lazy import LazyImage
from vicinal._api.stencils.function import stencil
from vicinal._api.variables import holds_variable
from vicinal._ops.graph import Quantity


def gradient_magnitude(
    image: ArrayLike, sigma: RealPerAxis, **keywords: Unpack[FeatureKeywords]
) -> Any:
    """Find the length of the gradient, from a Gaussian's first derivatives.

    `mode` is "reflect" unless given, and cannot be "ignore". With `spacing`, sigmas and derivatives
    are in that unit. Without it, they are in pixels of the image's finest axis.

    Parameters
    ----------
    image
        The image to filter.
    sigma
        The width of the Gaussian, which sets the size of the structures that count.

    Returns
    -------
    image
        The lengths. Integers give a float.

    Examples
    --------
    >>> vc.gradient_magnitude(np.uint8([[0, 0, 90, 90]]), 0.7).round()
    array([[ 4., 41., 41.,  4.]], dtype=float32)
    """
    return _MAGNITUDE(image, (plain(sigma),), keywords)


def laplacian_of_gaussian(
    image: ArrayLike, sigma: RealPerAxis, **keywords: Unpack[FeatureKeywords]
) -> Any:
    """Add up a Gaussian's second derivatives, which finds blobs.

    `mode` is "reflect" unless given, and cannot be "ignore". With `spacing`, sigmas and derivatives
    are in that unit. Without it, they are in pixels of the image's finest axis.

    Parameters
    ----------
    image
        The image to filter.
    sigma
        The width of the Gaussian, which sets the size of the structures that count.

    Returns
    -------
    image
        The sums, which are negative on a bright blob. Integers give a float.

    Examples
    --------
    >>> vc.laplacian_of_gaussian(np.uint8([0, 0, 90, 0, 0]), 1).round()
    array([ 18.,   0., -36.,   0.,  18.], dtype=float32)
    """
    return _LAPLACIAN(image, (plain(sigma),), keywords)


def hessian_eigenvalues(
    image: ArrayLike, sigma: RealPerAxis, **keywords: Unpack[FeatureKeywords]
) -> Any:
    """Find the principal curvatures, from a Gaussian's second derivatives.

    `mode` is "reflect" unless given, and cannot be "ignore". With `spacing`, sigmas and derivatives
    are in that unit. Without it, they are in pixels of the image's finest axis.

    Parameters
    ----------
    image
        The image to filter.
    sigma
        The width of the Gaussian, which sets the size of the structures that count.

    Returns
    -------
    image
        Floats, with a new first axis that has the largest eigenvalue first. `roi` is a part of the
        input.

    Examples
    --------
    >>> y, x = np.mgrid[-6:7, -6:7]
    >>> vc.hessian_eigenvalues(np.float32(3 * y * x), 1)[:, 6, 6].round(2)
    array([ 3., -3.], dtype=float32)
    """
    return _HESSIAN(image, (plain(sigma),), keywords)


def structure_tensor_eigenvalues(
    image: ArrayLike, inner: RealPerAxis, outer: RealPerAxis, **keywords: Unpack[FeatureKeywords]
) -> Any:
    """Find how strongly an image varies along its main directions.

    An edge has one large eigenvalue, and a corner has two. `mode` is "reflect" unless given, and
    cannot be "ignore". With `spacing`, sigmas and derivatives are in that unit. Without it, they
    are in pixels of the image's finest axis.

    Parameters
    ----------
    image
        The image to filter.
    inner
        The sigma of the gradient.
    outer
        The sigma that smooths the gradient's outer product.

    Returns
    -------
    image
        Floats, with a new first axis that has the largest eigenvalue first.

    Examples
    --------
    >>> y, x = np.mgrid[:21, :21]
    >>> vc.structure_tensor_eigenvalues(np.float32(2 * x), 1, 1)[:, 10, 10].round(2)
    array([4., 0.], dtype=float32)
    """
    return _STRUCTURE(image, (plain(inner), plain(outer)), keywords)


@stencil
def _eigenvalues(*entries: Any) -> Any:
    return eigenvalues([each[0] for each in entries])


def _magnitude(call: FeatureCall, sigma: Any) -> LazyImage:
    slopes: list[Any] = call.gradient(sigma)
    length = functools.reduce(np.hypot, slopes) if len(slopes) > 1 else abs(slopes[0])
    return call.finished(length, Quantity.DIFFERENCE)


def _laplacian(call: FeatureCall, sigma: Any) -> LazyImage:
    curvatures: list[Any] = [call.derivative(sigma, axis, axis) for axis in call.axes]
    return call.finished(functools.reduce(np.add, curvatures), Quantity.DIFFERENCE)


def _hessian(call: FeatureCall, sigma: Any) -> LazyImage:
    return call.stacked(_eigenvalues(*call.hessian(sigma), axes=call.axes[-1]))


def _structure(call: FeatureCall, inner: Any, outer: Any) -> LazyImage:
    if not holds_variable(outer):
        call.call.lengths(outer, "outer")
    pairs = itertools.combinations_with_replacement(call.gradient(inner, "inner"), 2)
    entries = [call.gaussian(a * b, outer, cval=0, fill=False) for a, b in pairs]
    return call.stacked(_eigenvalues(*entries, axes=call.axes[-1]))


_MAGNITUDE = Feature("gradient_magnitude", _magnitude, FeatureKeywords, window=by_sigma, bound=[0])
_LAPLACIAN = Feature(
    "laplacian_of_gaussian", _laplacian, FeatureKeywords, window=by_sigma, bound=[0]
)
_HESSIAN = Feature("hessian_eigenvalues", _hessian, FeatureKeywords, window=by_sigma, bound=[0])
_STRUCTURE = Feature(
    "structure_tensor_eigenvalues",
    _structure,
    FeatureKeywords,
    window=lambda *sigmas: (window_axes(*sigmas), "inner or outer"),
    bound=[0, 1],
)
