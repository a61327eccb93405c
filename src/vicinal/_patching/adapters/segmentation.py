"""Adapters for `skimage.segmentation`."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    as_labels,
    connectivity_of,
    require,
    require_none,
    space_of,
    value_counts,
)
from vicinal._rebinding import Function


def clear_border(
    original: Function, labels: Array, buffer_size: Any, bgval: Any, mask: Any, out: Any
) -> Any:
    """Calls without a buffer or a mask."""
    require_none(mask=mask, out=out)
    require(buffer_size == bgval == 0, "it has a buffer or a background")
    require(labels.dtype.kind != "f", "its labels are floats")
    own: dict[str, Any] = {"connectivity": labels.ndim, "axes": space_of(labels)}
    if labels.dtype == bool:
        return vc.clear_border(labels, **own)
    image = vc.lazy(labels)
    is_kept = vc.clear_border(vc.label(image, **own), **own) != 0
    return vc.where(is_kept, image, labels.dtype.type(0)).compute()


def relabel_sequential(original: Function, label_field: Array, offset: Any) -> Any:
    require(label_field.dtype.kind in "iu", "its labels are not integers")
    counts, values = value_counts(label_field)
    present = values[counts > 0].astype(label_field.dtype)
    numbers, forward, backward = original(present, offset)
    require(values[-1] < label_field.size, "its labels are sparse")
    table = np.zeros(values[-1] + 1, numbers.dtype)
    table[present] = numbers
    return vc.lookup(label_field, table), forward, backward


def expand_labels(original: Function, label_image: Array, distance: Any, spacing: Any) -> Any:
    """Calls with square pixels."""
    require(np.all(np.equal(spacing, 1)) and np.ndim(spacing) == 0, "it has a spacing")
    require(label_image.any(), "it has no labels")
    grown = vc.expand_labels(as_labels(label_image), distance, axes=space_of(label_image))
    return grown.astype(label_image.dtype, copy=False)


def find_boundaries(
    original: Function, label_img: Array, connectivity: Any, mode: Any, background: Any
) -> Any:
    """Thick or inner ones."""
    require(mode in ("thick", "inner") and connectivity >= 1, "its mode is another")
    image, axes = vc.lazy(label_img), space_of(label_img)
    cells = abs(np.indices((3,) * image.ndim) - 1).sum(axis=0) <= connectivity
    differs = vc.dilate(image, cells, axes=axes) != vc.erode(image, cells, axes=axes)
    return (differs & (image != background) if mode == "inner" else differs).compute()


def watershed(
    original: Function,
    image: Array,
    markers: Any,
    connectivity: Any,
    offset: Any,
    mask: Any,
    compactness: Any,
    watershed_line: Any,
) -> Any:
    """Calls with markers, and without compactness or lines. A plateau is split midway."""
    require_none(offset=offset)
    require(not (compactness or watershed_line), "it has compactness or lines")
    require(np.shape(markers) == image.shape, "its markers are no image")
    axes, valid = space_of(image), None if mask is None else np.asarray(mask, bool)
    if np.ndim(connectivity):
        connectivity = connectivity_of(connectivity, image.ndim)
    corner = (slice(2),) * image.ndim
    dtype = original(
        image[corner], markers[corner], mask=None if mask is None else mask[corner]
    ).dtype
    own = {"connectivity": connectivity, "mask": valid, "axes": axes}
    return vc.watershed(image, as_labels(markers), **own).astype(dtype, copy=False)
