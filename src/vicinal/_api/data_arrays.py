"""Calls on an xarray `DataArray`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vicinal._api.lazy import LazyImage, as_lazy, compute_into
from vicinal._api.to_xarray import coordinates_of, values_of
from vicinal._compiler.ir import BOOL
from vicinal._io import cf
from vicinal._io.cf import MAPPING
from vicinal._io.metadata import Metadata
from vicinal._io.xarrays import is_data_array
from vicinal._kernels.numbers import is_float

_PACKING = "dtype", "scale_factor", "add_offset", cf.FILL_VALUE, cf.MISSING_VALUE, cf.UNSIGNED


def on_data_arrays(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any], out: Any
) -> Any:
    """Call a function of lazy images, and give results of the kind of its first image."""
    values = [*arguments, *keywords.values()]
    first = next(each for each in values if getattr(each, "shape", ()) or is_data_array(each))

    def taken(value: Any) -> Any:
        if not is_data_array(value):
            return value
        return as_lazy(aligned(value, first) if is_data_array(first) else value)

    results = function(*map(taken, arguments), **{name: taken(v) for name, v in keywords.items()})
    if any(isinstance(each, LazyImage) for each in values):
        return results
    images = results if isinstance(results, tuple) else (results,)
    if out is not None:
        outs = out if isinstance(out, tuple | list) else (out,)
        for image, each in zip(images, outs, strict=True):
            compute_into(image, each.data if is_data_array(each) else each)
        return out
    given = [_like(each, first) if is_data_array(first) else each.compute() for each in images]
    return tuple(given) if isinstance(results, tuple) else given[0]


def aligned(other: Any, array: Any, *, may_have_more: bool = False) -> Any:
    """Return a `DataArray` along the dimensions of another. Those that it lacks have a length of 1.

    One that shares none, such as an array of weights, stays as it is.
    """
    if other is array or {*other.dims}.isdisjoint(array.dims):
        return other
    if (extra := {*other.dims} - {*array.dims}) and not may_have_more:
        raise ValueError(
            f"an argument has the dimension {extra.pop()!r}, which is not among {array.dims}"
        )
    sys.modules["xarray"].align(array, other, join="exact", copy=False)
    lacking = [dim for dim in array.dims if dim not in other.dims]
    return other.expand_dims(lacking).transpose(*array.dims, ...)


def _like(image: LazyImage, array: Any) -> Any:
    """Return a result with those dimensions, coordinates and attributes that are still true."""
    if image._metadata is None or image._metadata.is_bare:
        return _for_each_image(image, array)
    own, dims, parts = {str(dim): dim for dim in array.dims}, [], {}
    for index, (axis, length) in enumerate(zip(image._metadata.axes, image.shape, strict=True)):
        dims.append(dim := own.get(axis.name or "", axis.name or f"dim_{index}"))
        places = int(axis.start) + int(axis.step) * np.arange(length)
        # The corners of pixels, as in a padded integral, have no coordinates.
        is_kept = dim in array.dims and not axis.is_resampled
        if is_kept and np.all((places >= 0) & (places < array.sizes[dim])):
            parts[dim] = places
    coordinates = array.coords.to_dataset().isel(parts, missing_dims="ignore")
    coordinates = coordinates.drop_dims({*coordinates.dims} - {*parts}).coords
    if new := {axis.name for axis in image._metadata.axes if axis.is_resampled}:
        made = coordinates_of(image._metadata, image.shape)
        coordinates = {name: each for name, each in coordinates.items() if name != MAPPING}
        coordinates |= {name: made[name] for name in made.keys() & {*new, MAPPING}}
    if image.dtype == BOOL or image._metadata.is_labels:  # NaN would make them floats
        image = image.filled(0)
    data, attributes = values_of(image)
    fill = array.attrs.get(cf.FILL_VALUE)
    if is_float(data.dtype) and np.ndim(fill) == 0 and fill != fill:
        attributes.setdefault(cf.FILL_VALUE, data.dtype.type(fill))
    result = type(array)(data, coordinates, dims, array.name, attributes)
    # How the input was packed into a file may not hold the result's values.
    is_unpacked = array.encoding.get("dtype", image.dtype) == image.dtype == array.dtype
    kept = ["grid_mapping", "coordinates", *_PACKING * is_unpacked]
    result.encoding = {name: array.encoding[name] for name in kept if name in array.encoding}
    if is_float(data.dtype) and cf.FILL_VALUE in array.encoding and not is_unpacked:
        result.encoding[cf.FILL_VALUE] = np.nan
    return result


def _for_each_image(numbers: LazyImage, array: Any) -> Any:
    """Return numbers, such as thresholds, without the dimensions that one image has."""
    if numbers.ndim not in (0, array.ndim):
        return numbers.compute()
    roles = Metadata.or_guessed(as_lazy(array)._metadata, array.shape).roles
    lengths = zip(array.sizes.items(), numbers.shape or (1,) * array.ndim, roles, strict=True)
    gone = [
        dim
        for (dim, n), own, role in lengths
        if own == 1 and (n != 1 or role in "ZYX" or not numbers.shape)
    ]
    rest = array.isel(dict.fromkeys(gone, 0), drop=True)
    index = tuple(0 if dim in gone else slice(None) for dim in array.dims[: numbers.ndim])
    return type(array)(
        (numbers[index] if index else numbers).compute(), rest.coords, rest.dims, rest.name
    )
