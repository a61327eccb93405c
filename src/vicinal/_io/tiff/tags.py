"""Metadata in a TIFF: in its own tags, or the text of ImageJ, OME or tifffile."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from vicinal._compiler.ir import Type
from vicinal._io.metadata import Band, Metadata
from vicinal._io.tiff import ome
from vicinal._runtime.storage import Shape

_Spacings: TypeAlias = dict[str, tuple[Any, Any]]  # a number and a unit, by role

_PHOTOMETRIC, _ORIENTATION = 262, 274
_RESOLUTION_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}


def read(
    file: tifffile.TiffFile, page: Any, metadata: Metadata, shape: Shape, series: int
) -> Metadata:
    """With what one page's tags, and the file's text, say of an image."""
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    density = dict(zip("XY", page.resolution, strict=True)) if "XResolution" in page.tags else {}
    spacings: _Spacings = {r: (1 / n, unit) for r, n in density.items() if n and (unit or n != 1)}
    dialect: Literal["", "imagej", "ome"] = ""
    names: Any = None
    if file.ome_metadata:
        dialect = "ome"
    elif fields := file.imagej_metadata:
        dialect, names = "imagej", fields.get("Labels")
        spacings |= _imagej_spacings(fields, density)
    elif file.shaped_metadata:
        names = file.shaped_metadata[0].get("channel_names")
        if isinstance(own := file.shaped_metadata[0].get("spacings"), dict):
            spacings |= {role: (*pair,) for role, pair in own.items()}
    orientation = page.tags.valueof(_ORIENTATION)
    metadata = replace(
        metadata.measured(spacings).named(names, shape),
        is_rgb=page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE),
        profile=page.iccprofile,
        dialect=dialect,
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        # Unsigned pixels are inverted as they are read. Others are measurements, and stay.
        is_negative=page.tags.valueof(_PHOTOMETRIC) == 0 and page.dtype.kind not in "bu",
    )
    if page.extrasamples and "S" in metadata.roles and not metadata.channel_names:
        colours = ["red", "green", "blue"] if metadata.is_rgb else ["gray"]
        colours += ("alpha" if kind else "undefined" for kind in page.extrasamples)
        if len(colours) == shape[axis := metadata.roles.index("S")]:
            metadata = metadata.with_bands([Band(colour=colour) for colour in colours], axis)
            metadata = replace(
                metadata, is_premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples
            )
    return ome.read(file.ome_metadata, metadata, shape, series) if file.ome_metadata else metadata


def _imagej_spacings(fields: Mapping[str, Any], density: Mapping[str, float]) -> _Spacings:
    fields = {k: _unescaped(v) if isinstance(v, str) else v for k, v in fields.items()}
    unit = fields.get("unit")
    return {
        **{
            r: (1 / n, fields.get(f"{r.lower()}unit", unit))
            for r, n in density.items()
            if n and unit
        },
        "Z": (fields.get("spacing"), fields.get("zunit", unit)),
        "T": (fields.get("finterval"), fields.get("tunit", "s")),
    }


def _escaped(text: str) -> str:
    """ImageJ's text is ASCII, with Java's escapes for the rest."""
    return re.sub("[^ -~]", lambda match: json.dumps(match[0])[1:-1], text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)


def suits_imagej(metadata: Metadata, roles: str, dtype: Type) -> bool:
    return bool(
        re.fullmatch("T?Z?C?YXS?", roles)
        and dtype.char in ("B" if "S" in roles else "BHf")
        and (metadata.is_rgb or "S" not in roles)
        and (roles == "CYX" or not metadata.channel_names)  # it labels planes, not channels
    )


def written(metadata: Metadata, roles: str, shape: Shape) -> dict[str, Any]:
    """Arguments of `tifffile.imwrite`, in the metadata's dialect."""
    turn = [(_ORIENTATION, "H", 1, metadata.orientation, False)] * (metadata.orientation != 1)
    options = {"iccprofile": metadata.profile, "extratags": turn, "ome": metadata.dialect == "ome"}
    unit = metadata.axis("X").unit
    description: dict[str, Any]
    if metadata.dialect == "imagej":
        depth, interval = metadata.axis("Z").spacing_in(unit), metadata.axis("T")
        description = {
            "axes": roles,
            "spacing": depth,
            "finterval": interval.spacing,
            "unit": unit and _escaped(unit.replace("µm", "um").replace("Å", "angstrom")),
            "tunit": interval.unit and _escaped(interval.unit),
            "Labels": [name or "" for name in metadata.channel_names],
        }
        options |= _resolution(metadata, unit, RESUNIT.NONE) | {"imagej": True}
        return options | {"metadata": {key: value for key, value in description.items() if value}}
    if metadata.dialect == "ome":
        description = ome.written(metadata, roles, shape)
    else:
        spacings = {axis.role: (axis.spacing, axis.unit) for axis in metadata.axes if axis.spacing}
        description = {
            "axes": metadata.roles,
            "spacings": not metadata.is_on_ground and spacings,
            "channel_names": metadata.channel_names,
        }
    tagged = ("inch", RESUNIT.INCH) if unit == "inch" else ("cm", RESUNIT.CENTIMETER)
    options |= {} if metadata.is_on_ground else _resolution(metadata, *tagged)
    return options | {"metadata": {key: value for key, value in description.items() if value}}


def _resolution(metadata: Metadata, unit: str | None, tag: RESUNIT) -> dict[str, Any]:
    spacings = (metadata.axis(role).spacing_in(unit) for role in "XY")
    density = tuple(1 / n for n in spacings if n and 2**-31 < n < 2**31)
    return {"resolution": density, "resolutionunit": tag} if len(density) == 2 else {}
