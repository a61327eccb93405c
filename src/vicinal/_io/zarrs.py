"""Zarr 2 and 3, and OME-Zarr."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import zarr
from numpy.typing import NDArray

from vicinal._devices.host import native
from vicinal._io import access
from vicinal._io.access import Pixels, Selection, Shape, in_parcels, parcel_memory
from vicinal._io.metadata import UNIT_NAMES, Axis, Metadata, named
from vicinal._ir.regions import Box, slices

_XARRAY_NAMES = "_ARRAY_DIMENSIONS"  # Zarr 2 has no field for them
_OME_TYPES = {"T": "time", "C": "channel", "S": "channel", **dict.fromkeys("ZYX", "space")}
_OME_ORDER = "TCZYX"
_CHUNK = 1 << 20  # pixels

_Item = TypeVar("_Item")


def read(path: Path, selection: Selection) -> tuple[Pixels, Metadata]:
    images = _images_in(root := zarr.open(path, mode="r"))
    node, scales = chosen = selection.of_series(images)
    if scales:
        array = node[(level := selection.of_levels(scales["datasets"]))["path"]]
        axes = _ome_axes(scales, level, array.shape)
    else:
        axes = _axes(array := selection.of_levels([node]))
    unread = [f"series {index}" for index, image in enumerate(images) if image is not chosen]
    if scales:
        unread += ["full resolution"] * (level is not scales["datasets"][0])
        unread += ["labels"] * ("labels" in node)
    metadata = Metadata(axes, is_rgb=True, dialect="ome" if scales else "")
    version = root.metadata.zarr_format
    metadata = replace(metadata, zarr_format=version, series=len(images), unread=tuple(unread))
    return _Chunks(array), metadata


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
    if len(members) != 1:
        raise ValueError(
            f"it is a group of {', '.join(sorted(members)) or 'nothing'}: add one to the path"
        )
    return _images_in(*members.values())


def _axes(array: Any) -> tuple[Axis, ...]:
    nothing = [None] * array.ndim
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get(_XARRAY_NAMES)
    axes = named(names or nothing, array.shape)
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
        into[...] = self._array[slices(box)]


class Writer(access.Writer):
    seeks_each_row, is_shared = False, True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.refuse_bfloat16("Zarr")
        if self.is_named_ome:
            self.metadata = self.metadata.with_roles("ZTC")
        roles = self.metadata.roles
        places = [_OME_ORDER.find(role) for role in roles.replace("S", "C")]
        fits_ome = {"X", "Y"} <= {*roles} and -1 not in places and len({*places}) == len(places)
        if self.is_named_ome and not fits_ome:
            raise ValueError(f"OME-Zarr holds Y, X and one each of T, C and Z, not {roles}")
        self._is_ome = self.is_named_ome or (self.is_ome and fits_ome and places == sorted(places))
        self._order = np.argsort(places).tolist() if self._is_ome else [*range(len(roles))]
        # A chunk is a square or a cube in space, with the samples that follow its pixels.
        space = [axis for axis, role in enumerate(roles) if role in "ZYX"] or [len(roles) - 1]
        side = 1 << (_CHUNK.bit_length() - 1) // len(space)
        sides = (
            side if axis in space else 1 if axis < space[-1] else 16 for axis in range(len(roles))
        )
        self._chunks = tuple(max(min(pair), 1) for pair in zip(sides, self.shape, strict=True))

    def memory(self, block: Shape) -> int:
        return parcel_memory(block, tuple(map(min, self._chunks, block)), self.dtype)

    def _stored(self, items: Sequence[_Item]) -> tuple[_Item, ...]:
        """What each axis has, in the order in which the file has the axes."""
        return tuple(items[axis] for axis in self._order)

    def begin(self, draft: Path, block: Shape) -> None:
        # No chunk may straddle two blocks.
        sides = zip(self._chunks, block, self.shape, strict=True)
        self._chunks = tuple(
            own if side >= n or side % own == 0 else side for own, side, n in sides
        )
        axes, version = self._stored(self.metadata.axes), self.metadata.zarr_format
        names = [axis.name for axis in axes]
        options: dict[str, Any] = {"shape": self._stored(self.shape), "dtype": self.dtype}
        options["chunks"] = self._stored(self._chunks)
        if version == 3:
            options["dimension_names"] = names
        if self._is_ome:
            group = zarr.create_group(draft, zarr_format=version, attributes=self._ome_fields())
            keys: Any = {"name": "v2", "separator": "/"} if version == 2 else None
            self._array = group.create_array("0", chunk_key_encoding=keys, **options)
            return
        fields: dict[str, Any] = {_XARRAY_NAMES: names} if version == 2 and all(names) else {}
        if any(axis.spacing for axis in axes):
            fields["spacing"] = [axis.spacing for axis in axes]
            fields["spacing_units"] = [axis.unit for axis in axes]
        self._array = zarr.create_array(draft, zarr_format=version, attributes=fields, **options)

    def _ome_fields(self) -> dict[str, Any]:
        stored = self._stored(self.metadata.axes)
        axes = [
            {"name": axis.name, "type": _OME_TYPES[axis.role]}
            | ({"unit": UNIT_NAMES.get(axis.unit, axis.unit)} if axis.unit else {})
            for axis in stored
        ]
        steps = [{"type": "scale", "scale": [axis.spacing or 1.0 for axis in stored]}]
        if any(origins := [axis.origin or 0.0 for axis in stored]):
            steps.append({"type": "translation", "translation": origins})
        scales = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
        if self.metadata.zarr_format == 2:
            return {"multiscales": [{"version": "0.4", **scales}]}
        return {"ome": {"version": "0.5", "multiscales": [scales]}}

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        in_parcels(self._write, box, pixels, self.shape, self._chunks)

    def _write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._array[self._stored(slices(box))] = pixels.transpose(self._order)

    def announce(self) -> None:
        """A group above may keep a copy of this array's header, which readers trust."""
        for folder in self.path.resolve().parents:
            if not any((folder / name).is_file() for name in ("zarr.json", ".zgroup")):
                break
            if zarr.open_group(folder, mode="r").metadata.consolidated_metadata is not None:
                with warnings.catch_warnings():  # that version 3 does not yet specify this
                    warnings.filterwarnings("ignore", "Consolidated metadata")
                    zarr.consolidate_metadata(folder)
