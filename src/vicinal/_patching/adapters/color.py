"""Adapters for `skimage.color`."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    float_type,
    require,
)
from vicinal._rebinding import Function


def _checked(image: Array, channel_axis: Any) -> Any:
    is_last = channel_axis in (-1, image.ndim - 1) and image.shape[-1] == 3 and image.ndim > 1
    require(is_last, "its last axis is not three colours")
    require(
        image.dtype.kind == "f" or image.dtype.name in ("uint8", "uint16"), "its type is unusual"
    )
    return {"channel_axis": -1, "dtype": float_type(image)}


def rgb2gray(original: Function, rgb: Array, channel_axis: Any) -> Any:
    return vc.convert_color(rgb, "rgb", "gray", **_checked(rgb, channel_axis))


def rgb2hsv(original: Function, rgb: Array, channel_axis: Any) -> Any:
    return vc.convert_color(rgb, "rgb", "hsv", **_checked(rgb, channel_axis))


def hsv2rgb(original: Function, hsv: Array, channel_axis: Any) -> Any:
    return vc.convert_color(hsv, "hsv", "rgb", **_checked(hsv, channel_axis))


def rgb2ycbcr(original: Function, rgb: Array, channel_axis: Any) -> Any:
    return vc.convert_color(rgb, "rgb", "ycbcr", **_checked(rgb, channel_axis))


def ycbcr2rgb(original: Function, ycbcr: Array, channel_axis: Any) -> Any:
    """Floats."""
    require(ycbcr.dtype.kind == "f", "its image is of integers")
    return vc.convert_color(ycbcr, "ycbcr", "rgb", **_checked(ycbcr, channel_axis))


def rgb2lab(
    original: Function, rgb: Array, illuminant: Any, observer: Any, channel_axis: Any
) -> Any:
    """The default illuminant and observer."""
    require((illuminant, observer) == ("D65", "2"), "it has another illuminant or observer")
    return vc.convert_color(rgb, "rgb", "lab", **_checked(rgb, channel_axis))


def separate_stains(original: Function, rgb: Array, conv_matrix: Array, channel_axis: Any) -> Any:
    """The usual calls. `rgb2hed` calls it."""
    keywords = _checked(rgb, channel_axis) | {"dtype": np.result_type(float_type(rgb), conv_matrix)}
    return vc.unmix(rgb, np.linalg.inv(conv_matrix), **keywords)
