"""Frangi's filter, which finds ridges and tubes at several scales (Frangi et al. 1998)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import plain, typed_as
from vicinal._api.checks import positive_number, truth
from vicinal._api.choosing import where
from vicinal._api.features.call import Feature, FeatureCall, FeatureKeywords
from vicinal._api.features.eigenvalues import Pixel, eigenvalues, squared_norm
from vicinal._api.lazy import LazyImage
from vicinal._api.stencils.function import stencil
from vicinal._interop.arrays import is_compiling, is_tracked

MOST_SCALES = 64

_ROUNDING = 2  # units in the last place of the largest pixel; an image that curves less is flat


def frangi(
    image: ArrayLike,
    sigmas: float | Sequence[float] | ArrayLike,
    *,
    black_ridges: bool = True,
    alpha: float = 0.5,
    beta: float = 0.5,
    gamma: float | None = None,
    **keywords: Unpack[FeatureKeywords],
) -> Any:
    """Score how much each pixel is like a ridge or a tube (Frangi et al. 1998).

    `mode` is "reflect" unless given, and cannot be "ignore". With `spacing`, sigmas and derivatives
    are in that unit. Without it, they are in pixels of the image's finest axis.

    Parameters
    ----------
    image
        A grey image or volume.
    sigmas
        The scales to try. The Hessian at each is multiplied by its σ², and the best score counts.
    black_ridges
        True finds dark ridges, and False bright ones.
    alpha
        How strictly plates are told from tubes, in a volume.
    beta
        How strictly blobs are told from tubes.
    gamma
        The contrast that counts as structure. By default it is half of the Hessian's greatest norm,
        over all scales of each image, which takes a pass of its own.

    Returns
    -------
    image
        Floats from 0 to 1.

    Examples
    --------
    >>> line = np.tile(np.uint8([9, 9, 9, 0, 9, 9, 9]), (5, 1))
    >>> vc.frangi(line, [1, 2])[2].round(2)
    array([0.  , 0.  , 0.15, 0.86, 0.15, 0.  , 0.  ], dtype=float32)
    """
    given = plain(sigmas)
    is_many = isinstance(given, Sequence) or bool(getattr(given, "shape", ()))
    if not 1 <= len(listed := given if is_many else [given]) <= MOST_SCALES:
        raise ValueError(f"sigmas must have from 1 to {MOST_SCALES} scales, not {len(listed)}")
    scales = tuple(_positive(each, "sigmas") for each in listed)
    sign = 1 if truth(black_ridges, "black_ridges") else -1
    strictness = positive_number(alpha, "alpha"), positive_number(beta, "beta")
    if gamma is None:  # in one program with the rest, it would keep every derivative whole
        shared = {name: value for name, value in keywords.items() if name not in ("out", "roi")}
        contrast = _CONTRAST(image, (scales,), shared | typed_as(keywords.get("out"), keywords))
    else:
        contrast = _positive(gamma, "gamma")
    return _FRANGI(image, (scales, sign, *strictness, contrast), keywords)


def _positive(value: Any, name: str) -> Any:
    """A number above 0, or an array whose gradient may be wanted."""
    if isinstance(value, int | float | np.number):
        return positive_number(value, name)
    is_variable = is_compiling() or isinstance(value, LazyImage) or is_tracked(value)
    return value if is_variable else positive_number(value, name)


def _by_magnitude(values: Sequence[Pixel]) -> list[Pixel]:
    """The least first."""
    values = [*values]
    for i in (0, 1, 0)[: len(values) * (len(values) - 1) // 2]:
        a, b = values[i : i + 2]
        is_larger = abs(a) > abs(b)
        values[i : i + 2] = where(is_larger, b, a), where(is_larger, a, b)
    return values


@stencil
def _vesselness(*entries: Any, alpha: float, beta: float) -> Any:
    """Return Frangi's score of a Hessian in units of gamma, in which a ridge curves upwards."""
    hessian = [each[0] for each in entries]
    *others, steepest = values = _by_magnitude(eigenvalues(hessian))
    result = 1 - np.exp(-0.5 * squared_norm(hessian))
    if others:
        across = values[1] / steepest
        along = values[0] / steepest
        result = result * np.exp(along * along / across * (-0.5 / beta**2))
    if len(others) == 2:
        result = result * (1 - np.exp(across * across * (-0.5 / alpha**2)))
    return where(functools.reduce(np.minimum, values[1:] or values) <= 0, 0, result)


def _contrast(call: FeatureCall, scales: Sequence[float]) -> LazyImage:
    squares = (squared_norm(call.hessian(sigma, "sigmas")) * sigma**4 for sigma in scales)
    finite = (where(np.isfinite(each), each, 0) for each in squares)
    greatest = functools.reduce(np.maximum, finite).filled(0)
    if not greatest.size:
        return call.numbers(greatest._expr)
    half_norm = 0.5 * np.sqrt(greatest.max(call.axes, keepdims=True))
    levels = abs(call.image.filled(0).astype(half_norm.dtype))
    level = where(np.isfinite(levels), levels, 0).max(call.axes, keepdims=True)
    is_flat = half_norm <= level * (_ROUNDING * np.finfo(half_norm.dtype).eps)
    return call.numbers(where(is_flat, np.inf, half_norm)._expr)


def _frangi(
    call: FeatureCall, scales: Sequence[float], sign: int, alpha: float, beta: float, gamma: Any
) -> LazyImage:
    def at(sigma: float) -> Any:
        scale = sign * sigma**2 / gamma
        hessian = (each * scale for each in call.hessian(sigma, "sigmas"))
        return _vesselness(*hessian, alpha=alpha, beta=beta, axes=call.axes[-1])

    return call.finished(functools.reduce(np.maximum, map(at, scales)))


_CONTRAST = Feature("frangi", _contrast, FeatureKeywords, bound=[0])
_FRANGI = Feature("frangi", _frangi, FeatureKeywords, bound=[0, 2, 3, 4])
