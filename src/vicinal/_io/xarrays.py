"""What an xarray `DataArray` says of its pixels. Nothing here imports xarray."""

from __future__ import annotations

import sys
import uuid
from dataclasses import replace
from typing import Any

from vicinal._compiler.ir import BOOL
from vicinal._devices.host import native
from vicinal._io import cf
from vicinal._io.metadata import Metadata, Place


def is_data_array(value: object) -> bool:
    """Whether a value is a `DataArray`. xarray is not imported to find out."""
    return (xarray := sys.modules.get("xarray")) is not None and isinstance(value, xarray.DataArray)


def read(array: Any) -> tuple[Any, Metadata]:
    """Return the data of a `DataArray`, and its metadata."""
    meant = cf.meant_type(stored := native(array.dtype), array.attrs)
    return array.data if meant == stored else array.data.astype(meant), metadata_of(array)


def metadata_of(array: Any) -> Metadata:
    attributes, stored = array.attrs, native(array.dtype)
    coordinates = [
        cf.Coordinate(array[name].values, array[name].attrs) if name in array.coords else None
        for name in array.dims
    ]
    axes = cf.axes_of([*map(str, array.dims)], coordinates, array.shape)
    metadata = cf.described(Metadata(axes, is_rgb=True, source=uuid.uuid4().hex), attributes)
    mapping = attributes.get("grid_mapping") or array.encoding.get("grid_mapping", cf.MAPPING)
    crs = cf.crs_of(array[mapping].attrs) if mapping in array.coords else None
    metadata = cf.with_coordinates(metadata, coordinates, crs, array.shape)
    if isinstance(crs, str) and not metadata.place and "YX" in metadata.roles:
        metadata = replace(metadata, place=_rotated_place(array, metadata, crs, mapping))
    metadata = cf.with_band_scales(metadata, attributes, array.shape)
    if cf.COLOURS in array.coords:
        metadata = cf.with_colours(metadata, array[cf.COLOURS].values.tolist(), array.shape)
    if stored != BOOL:
        metadata = cf.with_missing(metadata, attributes, stored, array.encoding)
    if stored.kind == "f" and metadata.nodata is None:
        metadata = replace(metadata, nodata=float("nan"))
    return metadata


def _rotated_place(array: Any, metadata: Metadata, crs: str, mapping: str) -> Place | None:
    """Return the place of a rotated grid, whose centres rioxarray lists as `xc` and `yc`."""
    plane = [array.dims[metadata.roles.index(role)] for role in "YX"]
    grids = [array[name] for name in ("xc", "yc") if name in array.coords]
    if len(grids) == 2 and all({*g.dims} == {*plane} and min(g.shape) > 1 for g in grids):
        transform = list[float]()
        for centres in (grid.transpose(*plane)[:2, :2].values.tolist() for grid in grids):
            (first, right), (below, _) = centres
            transform += right - first, below - first, 2 * first - (right + below) / 2
        return Place(crs, tuple(transform))
    numbers = str(array[mapping].attrs.get("GeoTransform", "")).split()
    if len(numbers) != 6 or not {*plane}.isdisjoint(array.coords):
        return None
    c, a, b, f, d, e = map(float, numbers)
    return Place(crs, (a, b, c, d, e, f)) if b or d else None
