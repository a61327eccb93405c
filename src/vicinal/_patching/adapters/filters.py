"""Adapters for `skimage.filters`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    as_float,
    require,
    require_none,
    space_of,
)
from vicinal._rebinding import Function
from vicinal.ndimage._dispatch import ATTEMPTS


def gaussian(
    original: Function,
    image: Array,
    sigma: Any,
    mode: Any,
    cval: Any,
    preserve_range: Any,
    truncate: Any,
    channel_axis: Any,
    out: Any,
) -> Any:
    require_none(out=out)
    sigmas = np.ravel(sigma).tolist()
    sigmas *= image.ndim - (channel_axis is not None) if np.ndim(sigma) == 0 else 1
    if channel_axis is not None and len(sigmas) == image.ndim - 1:
        sigmas.insert(channel_axis % image.ndim, 0)
    require(min(sigmas) >= 0 and np.isfinite(cval), "a sigma is negative, or cval is not finite")
    floats = as_float(image, preserve_range=preserve_range)
    own = {"sigma": sigmas, "mode": mode, "cval": cval, "truncate": truncate}
    return ATTEMPTS["gaussian_filter"](input=floats, **own).compute()


def _gradient(smooth: Array, image: Array, mask: Any, axis: Any, mode: Any, cval: Any) -> Any:
    require_none(mask=mask, axis=axis)
    require(np.isfinite(cval), "its cval is not finite")
    floats, axes, total = as_float(image), space_of(image), 0
    for along in axes:
        lines = (np.array([1, 0, -1]) if each == along else smooth for each in axes)
        weights = functools.reduce(np.multiply.outer, lines)
        slope = ATTEMPTS["convolve"](input=floats, weights=weights, mode=mode, cval=cval)
        total = total + slope * slope
    return (np.sqrt(total) / np.sqrt(image.ndim, dtype=floats.dtype)).compute()


def sobel(original: Function, image: Array, mask: Any, axis: Any, mode: Any, cval: Any) -> Any:
    """The magnitude, without a mask."""
    return _gradient(np.array([1, 2, 1]) / 4, image, mask, axis, mode, cval)


def scharr(original: Function, image: Array, mask: Any, axis: Any, mode: Any, cval: Any) -> Any:
    """The magnitude, without a mask."""
    return _gradient(np.array([3, 10, 3]) / 16, image, mask, axis, mode, cval)


def prewitt(original: Function, image: Array, mask: Any, axis: Any, mode: Any, cval: Any) -> Any:
    """The magnitude, without a mask."""
    return _gradient(np.full(3, 1 / 3), image, mask, axis, mode, cval)


def _window(image: Array, size: Any) -> Any:
    """Return a window's keywords. Floats are declined: scikit-image's variance of them is noisy."""
    require(image.dtype.kind in "iu" and image.dtype.itemsize <= 2, "its image is not 8 or 16 bits")
    require((np.asarray(size) % 2 == 1).all(), "its window is even")
    return {"size": size, "axes": space_of(image), "mode": "mirror", "dtype": np.float64}


def threshold_sauvola(original: Function, image: Array, window_size: Any, k: Any, r: Any) -> Any:
    """Integers of 8 or 16 bits."""
    return vc.sauvola(image, k=k, r=r, **_window(image, window_size))


def threshold_niblack(original: Function, image: Array, window_size: Any, k: Any) -> Any:
    """Integers of 8 or 16 bits."""
    pixels, window = vc.lazy(image), _window(image, window_size)
    return (vc.box_mean(pixels, **window) - k * vc.local_std(pixels, **window)).compute()


def threshold_li(
    original: Function, image: Array, tolerance: Any, initial_guess: Any, iter_callback: Any
) -> Any:
    """Floats. The iteration may stop at another step."""
    require_none(tolerance=tolerance, initial_guess=initial_guess, iter_callback=iter_callback)
    require(image.dtype.kind == "f", "its image is of integers")
    return image.dtype.type(vc.threshold_li(image.reshape(-1)))


def apply_hysteresis_threshold(original: Function, image: Array, low: Any, high: Any) -> Any:
    levels = (image > np.clip(low, None, high)).view(np.uint8)
    levels += levels & (image > high)
    return vc.hysteresis(levels, 0, 1, axes=space_of(levels))
