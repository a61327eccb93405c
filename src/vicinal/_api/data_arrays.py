"""Calls on an xarray `DataArray`, and a lazy image as one."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._api.evaluation import distributed
from vicinal._api.lazy import LazyImage, as_lazy, compute_into, described, program_of
from vicinal._api.meaning.values import check_unpacked
from vicinal._api.missing import Validity
from vicinal._compiler.ir import BOOL
from vicinal._io import cf
from vicinal._io.gdal import NEEDS_GDAL, moved_place
from vicinal._io.metadata import Band, Metadata
from vicinal._io.xarrays import MAPPING, is_data_array
from vicinal._kernels.numbers import is_float
from vicinal._ops.numbers import fractional_type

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
        if dim in array.dims and np.all((places >= 0) & (places < array.sizes[dim])):
            parts[dim] = places
    coordinates = array.coords.to_dataset().isel(parts, missing_dims="ignore")
    coordinates = coordinates.drop_dims({*coordinates.dims} - {*parts}).coords
    if image.dtype == BOOL or image._metadata.is_labels:  # NaN would make them floats
        image = image.filled(0)
    data, attributes = _values_of(image)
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


def _values_of(image: LazyImage, chunks: Any = None) -> tuple[Any, dict[str, Any]]:
    """Return an image's array and attributes. Integers with no fill value become floats."""
    if image._validity.valid and image.nodata is None:
        image = image.astype(fractional_type(image.dtype))
    attributes = cf.attributes_of(image._metadata) if image._metadata else {}
    if (nodata := image.nodata) is not None and nodata == nodata and image.dtype != BOOL:
        attributes[cf.FILL_VALUE] = image.dtype.type(nodata)
    image = described(image, None, image._validity._replace(is_masked_array=False))
    if chunks is None:
        return image.compute(), attributes
    from dask.array.core import normalize_chunks

    program, sizes = program_of([image]), normalize_chunks(chunks, image.shape, dtype=image.dtype)
    return distributed(program, program.images, image._device, sizes)[0], attributes


def to_xarray(image: LazyImage, chunks: Any) -> Any:
    """Return a lazy image as a `DataArray`, with coordinates as xarray and rioxarray have them."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError('this needs the extra xarray: pip install "vicinal[xarray]"') from error

    metadata, encoding = Metadata.or_guessed(image._metadata, image.shape), dict[str, Any]()
    if not Band.common(*metadata.bands).is_scaled:  # attributes hold one scale for all bands
        check_unpacked(metadata, "a DataArray")
    if is_float(image.dtype) and image.nodata is not None:  # decoded, as xarray opens a file
        encoding[cf.FILL_VALUE] = image.nodata
        image = described(image, metadata, Validity(image._validity.valid))
    data, attributes = _values_of(image, chunks)
    axes = [replace(a, name=a.name or f"dim_{i}") for i, a in enumerate(metadata.axes)]
    coordinates: dict[Any, Any] = {
        axis.name: (axis.name, values, {"units": axis.unit} if axis.unit else {})
        for axis, length in zip(axes, image.shape, strict=True)
        if (values := cf.coordinates_of(axis, length)) is not None
    }
    if all(names := metadata.channel_names) and names and metadata.band_axis is not None:
        coordinates[axes[metadata.band_axis].name] = [*names]
    if colours := cf.colours_of(metadata, image.shape):
        coordinates[cf.COLOURS] = axes[metadata.roles.index("S")].name, colours
    if metadata.is_on_ground:
        coordinates = _on_ground(metadata, image.shape, coordinates)
        encoding |= {"grid_mapping": MAPPING} if MAPPING in coordinates else {}
        attributes.pop("grid_mapping", None)
    name = names[0] if names and metadata.band_axis is None else None
    result = xarray.DataArray(data, coordinates, [axis.name for axis in axes], name, attributes)
    result.encoding = encoding
    return result


def _on_ground(
    metadata: Metadata, shape: tuple[int, ...], coordinates: dict[Any, Any]
) -> dict[Any, Any]:
    """Return the coordinates with those of the pixels' centres on the map."""
    x, y = (metadata.roles.index(role) for role in "XY")
    for index in x, y:
        coordinates.pop(metadata.axes[index].name, None)
    if not (place := moved_place(metadata)):
        raise ValueError(f"the coordinates of a GeoTIFF have to be worked out: {NEEDS_GDAL}")
    if not place.transform:
        warnings.warn("a DataArray cannot keep control points or RPCs", stacklevel=4)
        return coordinates
    a, b, c, d, e, f = place.transform
    for index, step, start in () if b or d else ((x, a, c), (y, e, f)):
        axis, centres = metadata.axes[index], start + step * (np.arange(shape[index]) + 0.5)
        is_own = axis.unit and np.isclose(abs(step), axis.spacing or 0, 1e-9, 0)
        coordinates[axis.name] = axis.name, centres, {"units": axis.unit} if is_own else {}
    mapping = {"GeoTransform": " ".join(map(repr, (c, a, b, f, d, e)))}
    mapping |= dict.fromkeys(("crs_wkt", "spatial_ref"), place.crs or "")
    return coordinates | {MAPPING: ((), 0, mapping)}
