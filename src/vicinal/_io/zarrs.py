"""Zarr 2 and 3, and the full-resolution level of an OME-Zarr."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import zarr
from numpy.typing import NDArray

from vicinal._devices.host import native
from vicinal._io import access
from vicinal._io.access import Pixels, Shape, in_parcels, parcel_memory
from vicinal._io.metadata import UNIT_NAMES, Axis, Metadata, named
from vicinal._ir.regions import Box, slices

_XARRAY_NAMES = "_ARRAY_DIMENSIONS"  # Zarr 2 has no field for them
_OME_TYPES = {"T": "time", "C": "channel", "S": "channel", **dict.fromkeys("ZYX", "space")}
_CHUNK = 1 << 20  # pixels


def read(path: Path) -> tuple[Pixels, Metadata]:
    array, scales = _find(zarr.open(path, mode="r"))
    axes = _ome_axes(scales, array.shape) if scales else _axes(array)
    metadata = Metadata(
        axes, is_rgb=True, dialect="ome" if scales else "", zarr_format=array.metadata.zarr_format
    )
    return _Chunks(array), metadata


def _find(node: Any) -> tuple[Any, Any]:
    """The array, and what OME-Zarr says about it."""
    if isinstance(node, zarr.Array):
        return node, None
    fields = node.attrs.get("ome", node.attrs)
    if scales := fields.get("multiscales"):
        return node[scales[0]["datasets"][0]["path"]], scales[0]
    if "bioformats2raw.layout" in fields:
        return _find(node["0"])
    members = dict(node.members())
    if len(members) != 1:
        raise ValueError(
            f"it is a group of {', '.join(sorted(members)) or 'nothing'}: add one to the path"
        )
    return _find(*members.values())


def _axes(array: Any) -> tuple[Axis, ...]:
    nothing = [None] * array.ndim
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get(_XARRAY_NAMES)
    axes = named(names or nothing, array.shape)
    spacings, units = (array.attrs.get(key) for key in ("spacing", "spacing_units"))
    if not isinstance(spacings, list) or len(spacings) != array.ndim:
        return axes
    return tuple(map(Axis.measured, axes, spacings, units or nothing))


def _ome_axes(scales: Any, shape: Shape) -> tuple[Axis, ...]:
    listed = scales.get("axes") or "tczyx"[-len(shape) :]  # the first versions had none, or names
    fields = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    steps = (each.get("coordinateTransformations", ()) for each in (scales["datasets"][0], scales))
    factors = [step["scale"] for each in steps for step in each if "scale" in step]
    axes = []
    for index, axis in enumerate(named([each["name"] for each in fields], shape)):
        unit, spacing = fields[index].get("unit"), math.prod(each[index] for each in factors)
        role = {"time": "T", "channel": "C"}.get(fields[index].get("type", ""), axis.role)
        axes.append(
            replace(axis, role=role).measured(spacing if unit or spacing != 1 else None, unit)
        )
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
        roles = self.metadata.roles
        self._is_ome = self.is_ome and bool(re.fullmatch("T?[CS]?Z?YX", roles))
        if self.path.stem.lower().endswith(".ome") and not self._is_ome:
            raise ValueError(
                f"OME-Zarr holds axes in the order TCZYX, not {roles}: write .ome.tif or .zarr"
            )
        # A chunk is a square or a cube in space, with the samples that follow its pixels.
        space = [axis for axis, role in enumerate(roles) if role in "ZYX"] or [len(roles) - 1]
        side = 1 << (_CHUNK.bit_length() - 1) // len(space)
        sides = (
            side if axis in space else 1 if axis < space[-1] else 16 for axis in range(len(roles))
        )
        self._chunks = tuple(max(min(pair), 1) for pair in zip(sides, self.shape, strict=True))

    def memory(self, block: Shape) -> int:
        return parcel_memory(block, tuple(map(min, self._chunks, block)), self.dtype)

    def begin(self, draft: Path, block: Shape) -> None:
        # No chunk may straddle two blocks.
        sides = zip(self._chunks, block, self.shape, strict=True)
        self._chunks = tuple(
            own if side >= n or side % own == 0 else side for own, side, n in sides
        )
        axes, version = self.metadata.axes, self.metadata.zarr_format
        names = [axis.name for axis in axes]
        options: dict[str, Any] = {"shape": self.shape, "dtype": self.dtype, "chunks": self._chunks}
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
        axes = [
            {"name": axis.name, "type": _OME_TYPES[axis.role]}
            | ({"unit": UNIT_NAMES.get(axis.unit, axis.unit)} if axis.unit else {})
            for axis in self.metadata.axes
        ]
        scale = {"type": "scale", "scale": [axis.spacing or 1.0 for axis in self.metadata.axes]}
        scales = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": [scale]}]}
        if self.metadata.zarr_format == 2:
            return {"multiscales": [{"version": "0.4", **scales}]}
        return {"ome": {"version": "0.5", "multiscales": [scales]}}

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        in_parcels(self._write, box, pixels, self.shape, self._chunks)

    def _write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._array[slices(box)] = pixels
