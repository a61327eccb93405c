"""Adapters for `skimage.feature`."""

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
)
from vicinal._rebinding import Function


def peak_local_max(
    original: Function,
    image: Array,
    min_distance: Any,
    threshold_abs: Any,
    threshold_rel: Any,
    exclude_border: Any,
    num_peaks: Any,
    footprint: Any,
    labels: Any,
    num_peaks_per_label: Any,
    p_norm: Any,
) -> Any:
    """Calls without labels or a footprint."""
    require_none(footprint=footprint, labels=labels)
    require(
        type(min_distance) is int and min_distance > 0 and p_norm == np.inf,
        "its distance is unusual",
    )
    require(isinstance(exclude_border, int) and exclude_border >= 0, "it has several borders")
    require(image.dtype.kind != "b" and num_peaks >= 1, "its image is a mask")
    least, most, axes = image.min(), image.max(), space_of(image)
    threshold = least if threshold_abs is None else threshold_abs
    threshold = threshold if threshold_rel is None else max(threshold, threshold_rel * most)
    pixels = vc.lazy(image)
    is_highest = (pixels == vc.dilate(pixels, 2 * min_distance + 1, axes=axes)).compute()
    require(not is_highest.all(), "its image is flat")
    places = np.argwhere(is_highest & (image > threshold))
    border = min_distance if exclude_border is True else exclude_border
    places = places[((places >= border) & (places < np.subtract(image.shape, border))).all(axis=1)]
    places = places[np.argsort(-image[*places.T], kind="stable")]
    return _spaced(places, min_distance)[: int(min(num_peaks, image.size))]


def _spaced(places: Array, distance: int) -> Array:
    """Return the places that are not nearer than a distance to an earlier one that is kept."""
    from scipy.spatial import cKDTree

    tree, is_kept = cKDTree(places), np.ones(len(places), bool)
    gaps = tree.query(places, [2], p=np.inf, distance_upper_bound=distance)[0]
    for index in np.flatnonzero(gaps < distance).tolist():  # only equal peaks can be so near
        if is_kept[index]:
            is_kept[tree.query_ball_point(places[index], distance - 1, p=np.inf)] = False
            is_kept[index] = True
    return places[is_kept]


def canny(
    original: Function,
    image: Array,
    sigma: Any,
    low_threshold: Any,
    high_threshold: Any,
    mask: Any,
    use_quantiles: Any,
    mode: Any,
    cval: Any,
) -> Any:
    """Calls without a mask or quantiles. Where slopes tie, the edge may take the other pixel."""
    require_none(mask=mask)
    require(image.ndim == 2 and not use_quantiles, "it has quantiles, or no plane")
    require(
        image.dtype.kind == "f" or image.dtype.name in ("uint8", "uint16"), "its type is unusual"
    )
    top = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    low = 0.1 if low_threshold is None else low_threshold / top
    high = 0.2 if high_threshold is None else high_threshold / top
    require(low <= high, "its thresholds are out of order")
    return vc.canny(as_float(image), sigma, low, high, mode=mode, cval=cval).compute()


def match_template(
    original: Function,
    image: Array,
    template: Array,
    pad_input: Any,
    mode: Any,
    constant_values: Any,
) -> Any:
    """Calls without padding. A flat window scores 0, where scikit-image magnifies its rounding."""
    require(not pad_input and image.ndim == template.ndim, "it pads its image")
    return vc.match_template(image, template, axes=space_of(image), dtype=float_type(image))
