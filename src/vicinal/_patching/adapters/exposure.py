"""Adapters for `skimage.exposure`."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    as_float,
    float_type,
    require,
    require_none,
    space_of,
    value_counts,
)
from vicinal._rebinding import Function


def _require_grey(image: Array) -> None:
    require(image.ndim != 3 or image.shape[-1] > 3, "scikit-image warns that it may be in colour")
    require(image.dtype.kind != "b", "its image is a mask")


def histogram(
    original: Function,
    image: Array,
    nbins: Any,
    source_range: Any,
    normalize: Any,
    channel_axis: Any,
) -> Any:
    """One channel, over its own range. Otsu's threshold and its kin call it."""
    _require_grey(image)
    require_none(channel_axis=channel_axis)
    require(source_range == "image" and type(nbins) is int, "its bins are not the usual ones")
    if image.dtype.kind == "f":
        counts, edges = vc.histogram(image.reshape(-1), nbins)
        centres = (edges[:-1] + edges[1:]) / 2.0
    else:
        counts, centres = value_counts(image)
    return counts / counts.sum() if normalize else counts, centres


def equalize_hist(original: Function, image: Array, nbins: Any, mask: Any) -> Any:
    """Calls without a mask, and with the default bins."""
    _require_grey(image)
    require_none(mask=mask)
    require(nbins == 256 and image.min() < image.max(), "its bins are not the usual ones")
    return vc.equalize(image, axes=space_of(image), dtype=float_type(image))


def match_histograms(original: Function, image: Array, reference: Array, channel_axis: Any) -> Any:
    """One channel."""
    require_none(channel_axis=channel_axis)
    require(image.dtype.kind == reference.dtype.kind != "b", "its images differ in kind")
    require(space_of(image) == space_of(reference), "its images differ in their axes")
    return vc.match_histogram(image, reference, axes=space_of(image), dtype=float_type(image))


def rescale_intensity(original: Function, image: Array, in_range: Any, out_range: Any) -> Any:
    from skimage.exposure.exposure import intensity_range

    require(image.dtype.kind != "b", "its image is a mask")
    ends = np.array([image.min(), image.max()])
    low, high = map(float, intensity_range(ends, in_range))
    first, last = map(float, intensity_range(ends, out_range, clip_negative=low >= 0))
    require(low < high and np.isfinite([low, high, first, last]).all(), "its range is empty")
    dtype = original(ends, in_range, out_range).dtype
    require(
        dtype.kind == "f" or (dtype.kind != "b" and dtype.itemsize < 4),
        "its result is of wide integers",
    )
    clipped = np.clip(as_float(image, preserve_range=True), low, high)
    return ((clipped - low) / (high - low) * (last - first) + first).astype(dtype).compute()
