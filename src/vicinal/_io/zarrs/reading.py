"""Opens a Zarr: finds its image, and what xarray or OME-Zarr says of it."""

from __future__ import annotations

import base64
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.buffer.cpu import NDBuffer

from vicinal._devices.host import native
from vicinal._io import cf
from vicinal._io.access import Contents, Pixels, Selection, Shape, in_parcels
from vicinal._io.axes import Axis, named
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, slices

XARRAY_NAMES = "_ARRAY_DIMENSIONS"  # Zarr 2 has no field for them
_OURS = XARRAY_NAMES, "spacing", "spacing_units", "channel_names"  # attributes that are parsed


def read(path: Path, selection: Selection) -> Contents:
    images = _images_in(root := zarr.open(path, mode="r"))
    node, scales = chosen = selection.of_series(images)
    unread = [f"series {index}" for index, image in enumerate(images) if image is not chosen]
    if scales:
        array = node[(level := selection.of_levels(scales["datasets"]))["path"]]
        metadata = Metadata(_ome_axes(scales, level, array.shape), is_rgb=True, dialect="ome")
        unread += ["full resolution"] * (level is not scales["datasets"][0])
        unread += ["labels"] * ("labels" in node)
    else:
        metadata = Metadata(_axes(array := selection.of_levels([node])), is_rgb=True)
        unread += ["coordinates"] * (node is not root and len([*root.members()]) > 1)  # type: ignore[union-attr]
    attributes = {name: value for name, value in array.attrs.items() if name not in _OURS}
    metadata = cf.described(metadata, attributes).named(
        array.attrs.get("channel_names"), array.shape
    )
    group = None if scales else group_above(path / array.path)
    if scales:
        metadata = _with_channels(metadata, node.attrs.get("ome", node.attrs), array.shape)
    elif group is not None:
        metadata = _with_coordinates(metadata, array, group)
    return Contents(
        _Chunks(array),
        replace(
            metadata,
            zarr_format=root.metadata.zarr_format,
            series=len(images),
            unread=tuple(unread),
            nodata=_nodata(array, is_in_group=group is not None),
        ),
    )


def group_above(path: Path) -> Any:
    is_group = any((path.parent / name).is_file() for name in ("zarr.json", ".zgroup"))
    return zarr.open_group(path.parent, mode="r", use_consolidated=False) if is_group else None


def _nodata(array: Any, *, is_in_group: bool) -> float | None:
    """A Zarr's own fill value is only what empty chunks hold, unless xarray wrote version 2."""
    value = array.attrs.get(cf.FILL_VALUE)
    if (
        value is None
        and is_in_group
        and array.metadata.zarr_format == 2
        and XARRAY_NAMES in array.attrs
    ):
        value = None if (own := array.metadata.fill_value) is None else np.asarray(own).item()
    value = array.attrs.get(cf.MISSING_VALUE) if value is None else value
    if isinstance(value, str):  # JSON has no NaN, so xarray encodes the bytes of a float
        is_encoded = re.fullmatch(r"[\w+/]{11}=", value)
        return struct.unpack("<d", base64.b64decode(value))[0] if is_encoded else float(value)
    return value if isinstance(value, int | float) and array.dtype != bool else None


def dimensions_of(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get(XARRAY_NAMES)


def coordinate_in(group: Any, name: str | None, length: int) -> Any:
    """The array that xarray takes for an axis's coordinates, if there is one."""
    member = group.get(name) if name and name.isidentifier() else None
    return member if isinstance(member, zarr.Array) and member.shape == (length,) else None


def _with_coordinates(metadata: Metadata, array: Any, group: Any) -> Metadata:
    found = (
        coordinate_in(group, a.name, n) for a, n in zip(metadata.axes, array.shape, strict=True)
    )
    coordinates = [None if c is None else (c[:], c.attrs.get("units")) for c in found]
    mapping = array.attrs.get("grid_mapping", "spatial_ref")
    mapping = group.get(mapping) if isinstance(mapping, str) and mapping.isidentifier() else None
    crs = None if mapping is None else mapping.attrs.get("crs_wkt")
    return cf.with_coordinates(metadata, coordinates, crs, array.shape)


def _with_channels(metadata: Metadata, fields: Any, shape: Shape) -> Metadata:
    channels = fields.get("omero", {}).get("channels", [])
    metadata = replace(metadata, is_labels="image-label" in fields)
    metadata = metadata.named([channel.get("label") for channel in channels], shape)
    if len(channels) != len(metadata.bands):
        return metadata
    tints = (re.fullmatch("[0-9A-Fa-f]{6}", str(channel.get("color"))) for channel in channels)
    bands = [replace(b, tint=t and t[0]) for b, t in zip(metadata.bands, tints, strict=True)]
    return metadata.with_bands(bands, metadata.band_axis)


def _images_in(node: Any) -> list[tuple[Any, Any]]:
    """Each is an array, or a group with what OME-Zarr says about its resolutions."""
    if isinstance(node, zarr.Array):
        return [(node, None)]
    fields = node.attrs.get("ome", node.attrs)
    if scales := fields.get("multiscales"):
        return [(node, scales[0])]
    members = dict(node.members())
    if "bioformats2raw.layout" in fields:
        numbered = sorted(filter(str.isdigit, members), key=int)
        return [_images_in(members[name])[0] for name in numbered]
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


def _axes(array: Any) -> tuple[Axis, ...]:
    nothing = [None] * array.ndim
    axes = named(dimensions_of(array) or nothing, array.shape)
    spacings, units = (array.attrs.get(key) for key in ("spacing", "spacing_units"))
    if not isinstance(spacings, list) or len(spacings) != array.ndim:
        return axes
    return tuple(map(Axis.measured, axes, spacings, units or nothing))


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


class _Chunks(Pixels):
    def __init__(self, array: Any) -> None:
        self.shape, self.dtype, self.chunk_shape = array.shape, native(array.dtype), array.chunks
        self._array = array

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        out = NDBuffer(cast(Any, into))  # which spares a copy
        self._array.get_basic_selection(slices(box), out=out)
