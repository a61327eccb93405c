"""Writes a Zarr, or an OME-Zarr with its pyramid."""

from __future__ import annotations

import asyncio
import base64
import itertools
import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import GzipCodec
from zarr.core.sync import sync

from vicinal._io import cf, grid_fields, pyramids, writer
from vicinal._io.access import StoredPixels, in_parcels, parcel_memory
from vicinal._io.axes import UNIT_NAMES, Axis
from vicinal._io.metadata import Band
from vicinal._io.zarrs import placed
from vicinal._io.zarrs.reading import XARRAY_NAMES, coordinate_in, group_above
from vicinal._ir.regions import Box, Shape, slices
from vicinal._kernels.numbers import bounds, is_float
from vicinal._runtime.storage import RegionSink

_OME_TYPES = {"T": "time", "C": "channel", "S": "channel", **dict.fromkeys("ZYX", "space")}
_OME_ORDER = "TCZYX"
_CHUNK = 1 << 20  # pixels

_Item = TypeVar("_Item")


async def _others_done() -> None:
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


def _labelled_image(path: Path) -> Any:
    """Return the group of an OME-Zarr, if a path lies in its folder of labels."""
    folder = path.resolve().parent
    image = group_above(folder) if folder.name == "labels" else None
    is_ome = image is not None and "multiscales" in image.attrs.get("ome", image.attrs)
    return image if is_ome else None


def _as_json(attributes: dict[str, Any]) -> dict[str, Any]:
    """xarray's may be NumPy's numbers and arrays."""
    return json.loads(json.dumps(attributes, default=lambda value: np.asarray(value).tolist()))  # type: ignore[no-any-return]


class _ZarrLevel(StoredPixels):
    """One array of a Zarr that is being written, with its axes in the image's order."""

    def __init__(self, array: Any, order: Sequence[int]) -> None:
        self._array, self._order, self._back = array, order, np.argsort(order).tolist()
        self.shape, self.chunk_shape = (
            tuple(each[i] for i in self._back) for each in (array.shape, array.chunks)
        )
        self.dtype = array.dtype

    def _index(self, box: Box) -> tuple[slice, ...]:
        return slices(tuple(box[axis] for axis in self._order))

    def read(self, box: Box, into: NDArray[Any]) -> None:
        def read(part: Box, pixels: NDArray[Any]) -> None:
            pixels[...] = self._array[self._index(part)].transpose(self._back)

        in_parcels(read, box, into, self.shape, self.chunk_shape)

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        def write(part: Box, pixels: NDArray[Any]) -> None:
            self._array[self._index(part)] = pixels.transpose(self._order)

        in_parcels(write, box, pixels, self.shape, self.chunk_shape)


class _Sink(RegionSink):
    seeks_each_row = False

    def __init__(self, level: _ZarrLevel) -> None:
        self._level, self.dtype = level, level.dtype

    def memory(self, block: Shape) -> int:
        return self._level.memory

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._level.write(box, pixels)


class ZarrWriter(writer.Writer):
    format, compressions = "Zarr", ("zstd", "deflate")
    seeks_each_row, is_shared = False, True
    _is_placed = False  # it is a group of its own, with the coordinates of its place

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.refuse_bfloat16()
        wants_ome = self.is_named_ome or bool(self.options.pyramid)
        if (
            image := _labelled_image(self.path)
        ) is not None:  # whose labels are images too, in its version
            wants_ome, version = True, image.metadata.zarr_format
            self.metadata = replace(self.metadata, zarr_format=version)
        if wants_ome:
            self.metadata = self.metadata.with_roles("ZTC")
        roles = self.metadata.roles
        places = [_OME_ORDER.find(role) for role in roles.replace("S", "C")]
        fits_ome = {"X", "Y"} <= {*roles} and -1 not in places and len({*places}) == len(places)
        if wants_ome and not fits_ome:
            raise ValueError(f"OME-Zarr holds Y, X and one each of T, C and Z, not {roles}")
        self._is_ome = wants_ome or (self.is_ome and fits_ome and places == sorted(places))
        self._order = np.argsort(places).tolist() if self._is_ome else [*range(len(roles))]
        # A chunk is a square or a cube in space, with the samples that follow its pixels.
        space = [axis for axis, role in enumerate(roles) if role in "ZYX"] or [len(roles) - 1]
        side = 1 << (_CHUNK.bit_length() - 1) // len(space)
        sides = (
            side if axis in space else 1 if axis < space[-1] else 16 for axis in range(len(roles))
        )
        self._chunks = tuple(max(min(pair), 1) for pair in zip(sides, self.shape, strict=True))
        self._plane_axes = [roles.find(role) for role in "YX"]
        self._note_what_is_kept()

    def _note_what_is_kept(self) -> None:
        """Note which facts the Zarr will keep.

        In xarray's group, an array that is not moved shares the coordinates that are there.
        """
        self.mark_missing_by_value()
        metadata, group = self.metadata, group_above(self.path.resolve())

        def is_shared(axis: Axis, length: int) -> bool:
            beside = None if group is None else coordinate_in(group, axis.name, length)
            return beside is not None and np.array_equal(beside[:], axis.coordinates)  # type: ignore[arg-type]

        listed = [
            pair
            for pair in zip(metadata.axes, self.shape, strict=True)
            if pair[0].coordinates is not None
        ]
        if listed and all(is_shared(*pair) for pair in listed):
            self.keeps |= {"coordinates", "place on the ground"}
        else:  # these name other arrays of the group
            place = metadata.is_on_ground and metadata.place
            self._is_placed = bool(place and place.transform and group is None and not self._is_ome)
            self.keeps |= {"place on the ground"} if self._is_placed else set()
            attributes = {
                k: v
                for k, v in metadata.attributes.items()
                if k not in ("coordinates", "grid_mapping")
            }
            self.metadata = replace(metadata, attributes=attributes)
        self.keeps |= {"pixel size", "channel names", "extra band", "position"}
        self.keeps |= {"premultiplied alpha"}
        meanings = {(band.scale, band.offset, band.unit) for band in metadata.bands}
        if len(meanings) == 1 and not metadata.unknown_scale:
            self.keeps |= {"scale and offset", "unit"}

    def memory(self, block: Shape) -> int:
        return parcel_memory(block, tuple(map(min, self._chunks, block)), self.dtype)

    def _stored(self, items: Sequence[_Item]) -> tuple[_Item, ...]:
        """What each axis has, in the order in which the file has the axes."""
        return tuple(items[axis] for axis in self._order)

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        with super().drafting() as draft:
            try:
                yield draft
            except BaseException:
                sync(_others_done())  # Zarr's thread outlives an interrupt, and would write on
                raise

    def begin(self, draft: Path, block: Shape) -> None:
        # No chunk may straddle two blocks.
        sides = zip(self._chunks, block, self.shape, strict=True)
        self._chunks = tuple(
            own if side >= n or side % own == 0 else side for own, side, n in sides
        )
        metadata, version = self.metadata, self.metadata.zarr_format
        axes = self._stored(metadata.axes)
        names, fields = [axis.name for axis in axes], _as_json(cf.attributes_of(metadata))
        options: dict[str, Any] = {"dtype": self.dtype, "attributes": fields}
        if version == 3:
            options["dimension_names"] = names
        elif not self._is_ome and all(names):
            fields[XARRAY_NAMES], options["fill_value"] = names, None  # else xarray masks the zeros
        if self.sentinel:
            options["fill_value"] = value = self.sentinel.value
            encoded = base64.b64encode(struct.pack("<d", value)).decode()  # as xarray has a float
            fields[cf.FILL_VALUE] = encoded if is_float(self.dtype) else value
        if self.options.compression == "deflate":
            options["compressors"] = GzipCodec() if version == 3 else {"id": "gzip"}
        if colours := cf.colours_of(metadata, self.shape):
            fields[cf.COLOURS] = colours
        if self._is_ome:
            if any(axis.is_nominal for axis in axes):  # OME's scale would make that a calibration
                fields |= grid_fields.written(
                    [replace(a if a.is_nominal else Axis(), origin=None) for a in axes]
                )
            options["chunk_key_encoding"] = (
                {"name": "v2", "separator": "/"} if version == 2 else None
            )
            self._begin_ome(draft, options)
            return
        fields |= grid_fields.written(axes)
        if metadata.channel_names:
            fields["channel_names"] = metadata.channel_names
        options |= {"shape": self.shape, "chunks": self._chunks}
        if self._is_placed:
            array = placed.create(draft, metadata, self.shape, options)
        else:
            array = zarr.create_array(draft, zarr_format=version, **options)
        self._levels = [_ZarrLevel(array, self._order)]

    def _begin_ome(self, draft: Path, options: dict[str, Any]) -> None:
        shapes = [
            self.shape,
            *pyramids.level_shapes(self.shape, self._plane_axes) * bool(self.options.pyramid),
        ]
        version, fields = self.metadata.zarr_format, self._ome_fields(len(shapes))
        group = zarr.create_group(draft, zarr_format=version, attributes=fields)
        self._levels = []
        for index, shape in enumerate(shapes):
            chunks = self._stored(
                [max(min(pair), 1) for pair in zip(self._chunks, shape, strict=True)]
            )
            if index:  # a resolution for print is that of the first level
                own = options["attributes"].items()
                options["attributes"] = {k: v for k, v in own if k not in grid_fields.NAMES}
            array = group.create_array(
                str(index), shape=self._stored(shape), chunks=chunks, **options
            )
            self._levels.append(_ZarrLevel(array, self._order))

    def _ome_fields(self, levels: int) -> dict[str, Any]:
        metadata, stored = self.metadata, self._stored(self.metadata.axes)
        axes = [
            {"name": axis.name, "type": _OME_TYPES[axis.role]}
            | (
                {"unit": UNIT_NAMES.get(axis.unit, axis.unit)}
                if axis.unit and axis.is_calibrated
                else {}
            )
            for axis in stored
        ]
        datasets = [
            {"path": str(level), "coordinateTransformations": self._transformations(2**level)}
            for level in range(levels)
        ]
        version = {"version": "0.4" if metadata.zarr_format == 2 else "0.5"}
        own = version if metadata.zarr_format == 2 else {}
        fields: dict[str, Any] = {"multiscales": [own | {"axes": axes, "datasets": datasets}]}
        if any(band.name or band.tint for band in metadata.bands):
            fields["omero"] = {"channels": [*map(self._channel, metadata.bands)]}
        if metadata.is_labels:
            fields["image-label"] = own
        return fields if own else {"ome": version | fields}

    def _transformations(self, factor: int) -> list[dict[str, Any]]:
        """Return a level's scale and offset.

        A mean lies amid its pixels, and a pick on the first.
        """
        axes = self._stored(self.metadata.axes)
        sizes = [
            ((a.is_calibrated and a.spacing) or 1.0, factor if a.role in "YX" else 1) for a in axes
        ]
        steps = [{"type": "scale", "scale": [size * n for size, n in sizes]}]
        shifts = (size * (n - 1) / 2 * self.averages for size, n in sizes)
        origins = [(axis.position or 0.0) + shift for axis, shift in zip(axes, shifts, strict=True)]
        return steps + [{"type": "translation", "translation": origins}] * any(origins)

    def _channel(self, band: Band) -> dict[str, Any]:
        """OME-Zarr wants a colour and a range beside each name."""
        least, most = (0, 1) if is_float(self.dtype) else bounds(self.dtype)
        start, end = band.shown or (least, most)
        window = {"min": min(least, start), "max": max(most, end), "start": start, "end": end}
        return {"label": band.name or "", "color": band.tint or "FFFFFF", "window": window}

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._levels[0].write(box, pixels)

    def finish(self) -> None:
        for finer, level in itertools.pairwise(self._levels):
            pyramids.halve(
                finer,
                _Sink(level),
                self._plane_axes,
                self.sentinel,
                self.options.budget,
                averages=self.averages,
            )

    def announce(self) -> None:
        """A group above may keep a copy of this array's header, which readers trust."""
        super().announce()
        self._list_as_labels()
        for folder in self.path.resolve().parents:
            if not any((folder / name).is_file() for name in ("zarr.json", ".zgroup")):
                break
            if zarr.open_group(folder, mode="r").metadata.consolidated_metadata is not None:
                placed.consolidate(folder)

    def _list_as_labels(self) -> None:
        """Add it to the list of an OME-Zarr's labels, if it lies in that folder."""
        path, version = self.path.resolve(), self.metadata.zarr_format
        if _labelled_image(path) is None:
            return
        group = zarr.open_group(path.parent, mode="a", zarr_format=version)
        fields: Any = (
            group.attrs.get("ome", {"version": "0.5"}) if version == 3 else group.attrs.asdict()
        )
        fields = fields | {"labels": [*dict.fromkeys([*fields.get("labels", ()), path.name])]}
        group.attrs.update({"ome": fields} if version == 3 else fields)
