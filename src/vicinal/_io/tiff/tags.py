"""Metadata in a TIFF: in its own tags, or the text of ImageJ, OME or tifffile."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from vicinal._compiler.ir import Type
from vicinal._io import grid_fields
from vicinal._io.axes import converted, from_resolution
from vicinal._io.metadata import Metadata
from vicinal._io.tiff import imagej, ome
from vicinal._ir.regions import Shape

_PHOTOMETRIC, _ORIENTATION = 262, 274
_RESOLUTION_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}


def read(
    file: tifffile.TiffFile, page: Any, metadata: Metadata, shape: Shape, series: int
) -> Metadata:
    """Return the metadata with what one page's tags, and the file's text, say of an image."""
    unit, orientation = _RESOLUTION_UNITS.get(page.resolutionunit), page.tags.valueof(_ORIENTATION)
    density = dict(zip("XY", page.resolution, strict=True)) if "XResolution" in page.tags else {}
    metadata = replace(
        metadata.measured(
            {
                role: from_resolution(n, unit)
                for role, n in density.items()
                if n and (unit or n != 1)
            }
        ),
        is_rgb=page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR),
        profile=page.iccprofile,
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        is_negative=page.tags.valueof(_PHOTOMETRIC) == PHOTOMETRIC.MINISWHITE,
    )
    if file.ome_metadata:
        metadata = ome.read(file.ome_metadata, metadata, shape, series)
    elif file.imagej_metadata:
        metadata = imagej.read(file.imagej_metadata, page, metadata, shape)
    elif file.shaped_metadata:
        metadata = _with_own(metadata, file.shaped_metadata[0], shape)
    metadata = metadata.measured(_of_instrument(file, page))
    if page.extrasamples and "S" in metadata.roles and "C" not in metadata.roles:
        colours = ["red", "green", "blue"] if metadata.is_rgb else ["gray"]
        colours += ("alpha" if kind else "undefined" for kind in page.extrasamples)
        is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        metadata = replace(
            metadata.by_channel(shape, colour=colours), is_premultiplied=is_premultiplied
        )
    return metadata


def _of_instrument(file: tifffile.TiffFile, page: Any) -> dict[str, tuple[Any, str]]:
    """Return the pixel sizes that a scanner or a microscope notes in its own way."""
    if file.is_svs and (found := re.search(r"\|MPP = (\d+)(?:[.,](\d+))?", page.description)):
        return dict.fromkeys("XY", (float(f"{found[1]}.{found[2] or 0}"), "µm"))
    metres: Any = {}
    if file.is_fei:
        scan = (file.fei_metadata or {}).get("Scan", {})
        metres = {"X": scan.get("PixelWidth"), "Y": scan.get("PixelHeight")}
    elif file.is_lsm:
        metres = {role: (file.lsm_metadata or {}).get(f"VoxelSize{role}") for role in "XYZ"}
    known = ((role, size) for role, size in metres.items() if isinstance(size, float))
    return {role: (converted(size, "m", "µm"), "µm") for role, size in known}


def _with_own(metadata: Metadata, fields: Mapping[str, Any], shape: Shape) -> Metadata:
    """Return the metadata with our fields in tifffile's JSON."""
    if isinstance(pairs := fields.get("spacings"), dict):  # formats 1 and 2 have them by role
        sizes, units = zip(*(pairs.get(role, (None, None)) for role in metadata.roles), strict=True)
        fields = {**fields, "spacing": [*sizes], "spacing_units": [*units]}
    axes = grid_fields.read(metadata.axes, fields) if "spacing_units" in fields else metadata.axes
    return replace(metadata, axes=axes).named(fields.get("channel_names"), shape)


def written(metadata: Metadata, roles: str, shape: Shape, dtype: Type) -> dict[str, Any]:
    """Return arguments of `tifffile.imwrite`, in the metadata's dialect."""
    turn = [(_ORIENTATION, "H", 1, metadata.orientation, False)] * (metadata.orientation != 1)
    options = {"iccprofile": metadata.profile, "extratags": turn, "ome": metadata.dialect == "ome"}
    x = metadata.axis("X")
    if metadata.dialect == "imagej" and x.is_calibrated:
        options |= _resolution(metadata, x.unit, RESUNIT.NONE)
    elif not metadata.is_on_ground:
        tagged = ("inch", RESUNIT.INCH) if x.unit == "inch" else ("cm", RESUNIT.CENTIMETER)
        options |= _resolution(metadata, *tagged)
    if metadata.dialect == "imagej":
        return options | imagej.written(metadata, roles, dtype)
    if metadata.dialect == "ome":
        fields = ome.written(metadata, roles, shape)
    else:
        fields = {"axes": metadata.roles, "channel_names": metadata.channel_names}
        if not metadata.is_on_ground and (grid := grid_fields.written(metadata.axes)):
            fields |= {"spacing_units": [None] * len(shape)} | grid
    return options | {"metadata": {key: value for key, value in fields.items() if value}}


def _resolution(metadata: Metadata, unit: str | None, tag: RESUNIT) -> dict[str, Any]:
    spacings = (metadata.axis(role).spacing_in(unit) for role in "XY")
    density = tuple(1 / n for n in spacings if n and 2**-31 < n < 2**31)
    return {"resolution": density, "resolutionunit": tag} if len(density) == 2 else {}
