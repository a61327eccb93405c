"""Adapters for `skimage.measure`."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    require,
    require_none,
    space_of,
)
from vicinal._patching.adapters.regions import column_of, regions_of
from vicinal._rebinding import Function

_REDUCTIONS: dict[Any, Any] = {np.sum: "sum", np.mean: "mean", np.min: "min", np.max: "max"}


def label(
    original: Function, label_image: Array, background: Any, return_num: Any, connectivity: Any
) -> Any:
    """Calls with a background of 0."""
    require(background in (None, 0) and label_image.dtype.kind != "f", "it has another background")
    labels = vc.label(
        label_image,
        connectivity=label_image.ndim if connectivity is None else connectivity,
        axes=space_of(label_image),
        dtype=np.int32 if label_image.dtype == bool else np.intp,
    )
    return (labels, int(labels.max())) if return_num else labels


def block_reduce(
    original: Function, image: Array, block_size: Any, func: Any, cval: Any, func_kwargs: Any
) -> Any:
    """NumPy's sum, mean, min and max. `downscale_local_mean` calls it."""
    require(func in _REDUCTIONS and not func_kwargs, "its function is another")
    sides = np.broadcast_to(block_size, image.ndim)
    require(np.ndim(block_size) == 0 or len(block_size) == image.ndim, "its block is too short")
    require(
        sides.min() > 0 and (image.dtype.kind == "f" or image.dtype.itemsize < 8), "it may wrap"
    )
    if (lacking := -np.array(image.shape) % sides).any():
        image = np.pad(image, [(0, count) for count in lacking], constant_values=cval)
    own = {"axes": (*range(image.ndim),), "dtype": func(np.zeros(1, image.dtype)).dtype}
    return vc.block_reduce(image, sides.tolist(), _REDUCTIONS[func], **own)


def regionprops(
    original: Function,
    label_image: Array,
    intensity_image: Any,
    cache: Any,
    extra_properties: Any,
    spacing: Any,
    offset: Any,
) -> Any:
    """Each of the usual properties is computed for all regions when it is first asked for."""
    require_none(offset=offset, extra_properties=extra_properties)
    require(cache, "it has no cache")
    return regions_of(label_image, intensity_image, spacing)


def regionprops_table(
    original: Function,
    label_image: Array,
    intensity_image: Any,
    properties: Any,
    cache: Any,
    separator: Any,
    extra_properties: Any,
    spacing: Any,
) -> Any:
    from skimage.measure import _regionprops

    require_none(extra_properties=extra_properties)
    regions = regions_of(label_image, intensity_image, spacing)
    table: dict[str, Array] = {}
    for name in properties:
        if (values := column_of(regions, name)) is None:
            table |= _regionprops._props_to_dict(regions, [name], separator)
            continue
        first = _regionprops._props_to_dict(regions[:1], [name], separator)  # for names and types
        columns = values.reshape(len(regions), -1).T
        table |= {
            key: own.astype(first[key].dtype) for key, own in zip(first, columns, strict=True)
        }
    return table
