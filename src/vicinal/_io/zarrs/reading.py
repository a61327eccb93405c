"""Opens a Zarr: finds its image, and what xarray or OME-Zarr says of it."""

from __future__ import annotations

import base64
import itertools
import re
import struct
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.buffer.cpu import NDBuffer

from vicinal._compiler.ir import BOOL
from vicinal._devices.host import native
from vicinal._io import cf, grid_fields
from vicinal._io.access import Contents, Reinterpreted, Selection, StoredPixels, in_parcels
from vicinal._io.axes import Axis, named
from vicinal._io.metadata import Metadata, Place
from vicinal._io.urls import Location, RequestError, Url
from vicinal._io.zarrs.stores import store_at
from vicinal._ir.regions import Box, Shape, slices

XARRAY_NAMES = "_ARRAY_DIMENSIONS"  # Zarr 2 has no field for them
PLACED = "vicinal_image"  # in a group of one image with a place: the names of all its arrays
_OURS = XARRAY_NAMES, *grid_fields.NAMES, "channel_names", cf.COLOURS  # attributes that are parsed


def read(path: Location, selection: Selection) -> Contents:
    images = _images_in(root := zarr.open(store_at(path), mode="r"))
    node, scales = chosen = selection.of_series(images)
    unread = [f"series {index}" for index, image in enumerate(images) if image is not chosen]
    if scales:
        array, group = node[(level := selection.of_levels(scales["datasets"]))["path"]], None
        metadata = Metadata(_ome_axes(scales, level, array.shape), is_rgb=True, dialect="ome")
        unread += ["full resolution"] * (level is not scales["datasets"][0])
    else:
        array = selection.of_levels([node])
        group = root if array.path and "/" not in array.path else group_above(path / array.path)
        names = dimensions_of(array) or [None] * array.ndim
        coordinates = [*map(partial(_coordinate, group), names, array.shape)]
        metadata = Metadata(cf.axes_of(names, coordinates, array.shape), is_rgb=True)
    fields, stored = _attributes(array, is_in_group=group is not None), native(array.dtype)
    metadata = replace(metadata, axes=grid_fields.read(metadata.axes, fields))
    metadata = cf.described(metadata, {k: v for k, v in fields.items() if k not in _OURS})
    metadata = metadata.named(fields.get("channel_names"), array.shape)
    metadata = cf.with_colours(metadata, fields.get(cf.COLOURS), array.shape)
    if scales:
        metadata = _with_channels(metadata, node.attrs.get("ome", node.attrs), array.shape)
    elif group is not None:
        mapping = _mapping(array, group)
        metadata = cf.with_coordinates(metadata, coordinates, cf.crs_of(mapping), array.shape)
        if PLACED in group.attrs:  # whose numbers are exact, and may be those of a turned grid
            metadata = _with_own_place(metadata, mapping)
    if stored != BOOL:
        metadata = cf.with_missing(metadata, fields, stored, {})
    pixels: StoredPixels = _Chunks(array, is_remote=isinstance(path, Url))
    if (meant := cf.meant_type(stored, fields)) != stored:
        pixels = Reinterpreted(pixels, meant)
    version = root.metadata.zarr_format
    return Contents(
        pixels, replace(metadata, zarr_format=version, series=len(images), unread=tuple(unread))
    )


def arrays_of(path: Path) -> list[str]:
    """Return the paths, within a Zarr, of the arrays of its image. Another group has none."""
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return [""]
    fields: Any = node.attrs.get("ome", node.attrs)
    return [*fields.get(PLACED, ())] + [
        each["path"] for scales in fields.get("multiscales", ())[:1] for each in scales["datasets"]
    ]


def group_above(path: Location) -> Any:
    if isinstance(path, Url):
        with suppress(FileNotFoundError, RequestError):  # what lies above may well be forbidden
            return zarr.open_group(store_at(path.parent), mode="r", use_consolidated=False)
        return None
    is_group = any((path.parent / name).is_file() for name in ("zarr.json", ".zgroup"))
    return zarr.open_group(path.parent, mode="r", use_consolidated=False) if is_group else None


def _attributes(array: Any, *, is_in_group: bool) -> dict[str, Any]:
    """Return an array's attributes, with its fill values as numbers.

    A Zarr's own fill value is only what empty chunks hold, unless xarray wrote version 2.
    """
    fields, own = dict(array.attrs), array.metadata.fill_value
    is_xarrays = is_in_group and array.metadata.zarr_format == 2 and XARRAY_NAMES in fields
    if is_xarrays and own is not None:
        fields.setdefault(cf.FILL_VALUE, np.asarray(own).item())
    for name in fields.keys() & {cf.FILL_VALUE, cf.MISSING_VALUE}:
        values = fields[name] if isinstance(fields[name], list) else [fields[name]]
        fields[name] = [_number(each) if isinstance(each, str) else each for each in values]
    return fields


def _number(text: str) -> float:
    """JSON has no NaN, so xarray encodes the bytes of a float."""
    is_encoded = re.fullmatch(r"[\w+/]{11}=", text)
    return float(struct.unpack("<d", base64.b64decode(text))[0] if is_encoded else text)


def dimensions_of(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get(XARRAY_NAMES)


def coordinate_in(group: Any, name: str | None, length: int) -> Any:
    """The array that xarray takes for an axis's coordinates, if there is one."""
    member = group.get(name) if name and name.isidentifier() else None
    return member if isinstance(member, zarr.Array) and member.shape == (length,) else None


def _coordinate(group: Any, name: str | None, length: int) -> cf.Coordinate | None:
    array = None if group is None else coordinate_in(group, name, length)
    return None if array is None else cf.Coordinate(array[:], dict(array.attrs))


def _mapping(array: Any, group: Any) -> Any:
    name = array.attrs.get("grid_mapping", "spatial_ref")
    mapping = group.get(name) if isinstance(name, str) and name.isidentifier() else None
    return {} if mapping is None else mapping.attrs


def _with_own_place(metadata: Metadata, mapping: Any) -> Metadata:
    c, a, b, f, d, e = map(float, mapping["GeoTransform"].split())
    axes = (
        replace(axis, coordinates=None) if axis.role in "YX" else axis for axis in metadata.axes
    )
    attributes = {
        k: v for k, v in metadata.attributes.items() if k not in ("grid_mapping", "coordinates")
    }
    place = Place(cf.crs_of(mapping) or None, (a, b, c, d, e, f))
    return replace(metadata, axes=tuple(axes), place=place, attributes=attributes)


def _with_channels(metadata: Metadata, fields: Any, shape: Shape) -> Metadata:
    channels = fields.get("omero", {}).get("channels", [])
    tints = (re.fullmatch("[0-9A-Fa-f]{6}", str(channel.get("color"))) for channel in channels)
    windows = ([c.get("window", {}).get(end) for end in ("start", "end")] for c in channels)
    metadata = replace(metadata, is_labels="image-label" in fields)
    return metadata.named([channel.get("label") for channel in channels], shape).by_channel(
        shape,
        tint=[tint and tint[0] for tint in tints],
        shown=[
            (*ends,) if all(isinstance(n, int | float) for n in ends) else None for ends in windows
        ],
    )


def _images_in(node: Any) -> list[tuple[Any, Any]]:
    """List a Zarr's images: each an array, or a group with OME-Zarr's resolutions."""
    if isinstance(node, zarr.Array):
        return [(node, None)]
    fields = node.attrs.get("ome", node.attrs)
    if scales := fields.get("multiscales"):
        return [(node, each) for each in scales]
    if wells := fields.get("plate", {}).get("wells"):
        return [each for well in wells for each in _images_in(node[well["path"]])]
    if views := fields.get("well", {}).get("images"):
        return [_images_in(node[view["path"]])[0] for view in views]
    if "bioformats2raw.layout" in fields:
        numbered = (node.get(str(number)) for number in itertools.count())
        return [
            _images_in(each)[0]
            for each in itertools.takewhile(lambda each: each is not None, numbered)
        ]
    members = dict(node.members())
    if len(members) > 1:
        members = {name: each for name, each in members.items() if not _is_coordinate(name, each)}
    if len(members) != 1:
        raise ValueError(
            f"it is a group of {', '.join(sorted(members)) or 'nothing'}: add one to the path"
        )
    return _images_in(*members.values())


def _is_coordinate(name: str, member: Any) -> bool:
    return isinstance(member, zarr.Array) and (
        not member.ndim or [*(dimensions_of(member) or ())] == [name]
    )


def _ome_axes(scales: Any, level: Any, shape: Shape) -> tuple[Axis, ...]:
    listed = scales.get("axes") or "tczyx"[-len(shape) :]  # the first versions had none, or names
    fields = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    steps = [step for each in (level, scales) for step in each.get("coordinateTransformations", ())]
    axes = []
    for index, axis in enumerate(named([each["name"] for each in fields], shape)):
        unit, spacing, origin = fields[index].get("unit"), 1, 0
        for step in steps:
            if "scale" in step:
                spacing, origin = (n * step["scale"][index] for n in (spacing, origin))
            elif "translation" in step:
                origin += step["translation"][index]
        role = {"time": "T", "channel": "C"}.get(fields[index].get("type", ""), axis.role)
        axis = replace(axis, role=role, origin=float(origin) if role in "TZYX" else None)
        axes.append(axis.measured(spacing if unit or spacing != 1 else None, unit))
    return tuple(axes)


class _Chunks(StoredPixels):
    def __init__(self, array: Any, *, is_remote: bool) -> None:
        self.shape, self.dtype, self.chunk_shape = array.shape, native(array.dtype), array.chunks
        self._array, self._is_remote = array, is_remote

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape, is_remote=self._is_remote)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        out = NDBuffer(cast(Any, into))  # which spares a copy
        self._array.get_basic_selection(slices(box), out=out)
