"""A `DataArray` as a lazy image, and a lazy image as one."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from vicinal._api.lazy import LazyImage, as_lazy, described, program_of
from vicinal._api.missing import Validity
from vicinal._compiler.ir import BOOL
from vicinal._interop import cluster
from vicinal._io import cf
from vicinal._io.axes import named
from vicinal._io.gdal import NEEDS_GDAL, moved_place
from vicinal._io.metadata import Metadata
from vicinal._kernels.numbers import is_float
from vicinal._ops.elementwise import both, differs
from vicinal._ops.numbers import as_pixel, fractional_type

_MAPPING = "spatial_ref"  # rioxarray's name for the coordinate that holds the CRS


def from_xarray(array: xarray.DataArray) -> LazyImage:
    """NaN is missing, and so is a fill value that has not been decoded."""
    image, attributes = as_lazy(array.data), array.attrs
    metadata = cf.described(
        Metadata(named([*map(str, array.dims)], array.shape), is_rgb=True), attributes
    )
    coordinates = [
        (array[name].values, array[name].attrs.get("units")) if name in array.coords else None
        for name in array.dims
    ]
    mapping = attributes.get("grid_mapping") or array.encoding.get("grid_mapping", _MAPPING)
    crs = array[mapping].attrs.get("crs_wkt") if mapping in array.coords else None
    metadata = cf.with_coordinates(metadata, coordinates, crs, array.shape)

    stated = (
        np.ravel(attributes.get(name, ())).tolist() for name in (cf.FILL_VALUE, cf.MISSING_VALUE)
    )
    held = (
        as_pixel(value, image.dtype) for values in stated for value in values if value is not None
    )
    values = [value for value in held if value is not None and value == value]
    values += [np.nan] * is_float(image.dtype)
    valid = both(image._validity.valid, *(differs(image._expr, v) for v in dict.fromkeys(values)))
    return described(image, metadata, Validity(valid, next(iter(values), None), image.dtype))


def values_of(image: LazyImage, chunks: Any = None) -> tuple[Any, dict[str, Any]]:
    """Its array and attributes. Integers that have no fill value become floats, to hold NaN."""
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
    return cluster.distribute(program.lower(), program.images, image._device, sizes)[0], attributes


def to_xarray(image: LazyImage, chunks: Any) -> xarray.DataArray:
    metadata, encoding = image._metadata or Metadata.unnamed(image.shape), dict[str, Any]()
    if is_float(image.dtype) and image.nodata is not None:  # decoded, as xarray opens a file
        encoding[cf.FILL_VALUE] = image.nodata
        image = described(image, metadata, Validity(image._validity.valid))
    data, attributes = values_of(image, chunks)
    axes = [replace(a, name=a.name or f"dim_{i}") for i, a in enumerate(metadata.axes)]
    coordinates: dict[Any, Any] = {
        axis.name: (axis.name, values, {"units": axis.unit} if axis.unit else {})
        for axis, length in zip(axes, image.shape, strict=True)
        if (values := cf.coordinates_of(axis, length)) is not None
    }
    if all(names := metadata.channel_names) and names and metadata.band_axis is not None:
        coordinates[axes[metadata.band_axis].name] = [*names]
    if metadata.is_on_ground:
        coordinates = _on_ground(metadata, image.shape, coordinates)
        encoding |= {"grid_mapping": _MAPPING} if _MAPPING in coordinates else {}
        attributes.pop("grid_mapping", None)
    name = names[0] if names and metadata.band_axis is None else None
    result = xarray.DataArray(data, coordinates, [axis.name for axis in axes], name, attributes)
    result.encoding = encoding
    return result


def _on_ground(
    metadata: Metadata, shape: tuple[int, ...], coordinates: dict[Any, Any]
) -> dict[Any, Any]:
    """With those of the pixels' centres on the map, as rioxarray has them."""
    x, y = (metadata.roles.index(role) for role in "XY")
    across, down = metadata.axes[x].name, metadata.axes[y].name
    own = {name: coordinates.pop(name, None) for name in (across, down)}
    if not (place := moved_place(metadata)):
        raise ValueError(f"the coordinates of a GeoTIFF have to be worked out: {NEEDS_GDAL}")
    if not place.transform:
        warnings.warn("a DataArray cannot keep control points or RPCs", stacklevel=4)
        return coordinates
    a, b, c, d, e, f = place.transform
    if not (b or d):
        for name, step, start, length in ((across, a, c, shape[x]), (down, e, f, shape[y])):
            coordinates[name] = name, start + step * (np.arange(length) + 0.5), own[name][2]
    mapping = {"GeoTransform": " ".join(map(repr, (c, a, b, f, d, e)))}
    mapping |= dict.fromkeys(("crs_wkt", "spatial_ref"), place.crs) if place.crs else {}
    return coordinates | {_MAPPING: ((), 0, mapping)}
