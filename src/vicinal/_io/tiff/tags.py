"""Metadata in a TIFF: in its own tags, GeoTIFF's, or the text of ImageJ, OME or tifffile."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, RESUNIT

from vicinal._compiler.ir import Type
from vicinal._io.metadata import Axis, Metadata

_Spacings: TypeAlias = dict[str, tuple[Any, Any]]  # a number and a unit, by role

_SCALE, _TIEPOINTS, _TRANSFORM, _KEYS, _NODATA = 33550, 33922, 34264, 34735, 42113
_GEO_TYPES = {
    _SCALE: "d",
    _TIEPOINTS: "d",
    _TRANSFORM: "d",
    _KEYS: "H",
    34736: "d",
    34737: "s",
    _NODATA: "s",
}
_PHOTOMETRIC, _ORIENTATION = 262, 274
_IS_POINT = (1025, 0, 1, 2)  # the key which says that a pixel's coordinates are its centre's
_RESOLUTION_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}
_NOT_IN_OME = "float16", "int64", "uint64"
_OME_SPACINGS = {
    **{role: (f"PhysicalSize{role}", "µm") for role in "XYZ"},
    "T": ("TimeIncrement", "s"),
}


def read(file: tifffile.TiffFile, page: Any, axes: tuple[Axis, ...], series: int) -> Metadata:
    geo = {code: _geo_value(page.tags[code]) for code in _GEO_TYPES if code in page.tags}
    geo = {code: value for code, value in geo.items() if _is_whole(code, np.size(value))}
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    density = dict(zip("XY", page.resolution, strict=True)) if "XResolution" in page.tags else {}
    spacings: _Spacings = {r: (1 / n, unit) for r, n in density.items() if n and (unit or n != 1)}
    dialect: Literal["", "imagej", "ome"] = ""
    if file.ome_metadata:
        dialect, spacings = "ome", spacings | _ome_spacings(file.ome_metadata, series)
    elif file.imagej_metadata:
        dialect, spacings = "imagej", spacings | _imagej_spacings(file.imagej_metadata, density)
    elif file.shaped_metadata and isinstance(own := file.shaped_metadata[0].get("spacings"), dict):
        spacings |= {role: (*pair,) for role, pair in own.items()}
    if _SCALE in geo:
        spacings = {role: (abs(n), None) for role, n in zip("XY", geo[_SCALE], strict=False)}
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE)
    orientation = page.tags.valueof(_ORIENTATION)
    orientation = int(orientation) if orientation in range(1, 9) else 1
    # Unsigned pixels are inverted as they are read. Others are measurements, and keep their values.
    is_negative = page.tags.valueof(_PHOTOMETRIC) == 0 and page.dtype.kind not in "bu"
    metadata = Metadata(axes, is_rgb, page.iccprofile, geo, dialect)
    return replace(metadata, orientation=orientation, is_negative=is_negative).measured(spacings)


def _geo_value(tag: tifffile.TiffTag) -> Any:
    """Text stays as bytes: it is often not ASCII, and the keys point into it by the byte."""
    return tag.astuple()[3] if _GEO_TYPES[tag.code] == "s" else tag.value


def _is_whole(code: int, count: int) -> bool:
    """A tag with a part of a record places nothing."""
    rules = {_SCALE: count in (2, 3), _TIEPOINTS: count % 6 == 0, _TRANSFORM: count == 16}
    return (rules | {_KEYS: count % 4 == 0}).get(code, True)


def _ome_spacings(text: str, series: int) -> _Spacings:
    pixels = ElementTree.fromstring(text).findall(".//{*}Pixels")
    fields = pixels[series].attrib if -len(pixels) <= series < len(pixels) else {}
    return {
        role: (float(fields[name]), fields.get(f"{name}Unit", unit))
        for role, (name, unit) in _OME_SPACINGS.items()
        if name in fields
    }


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


def suits_ome(roles: str, dtype: Type) -> bool:
    return bool(re.fullmatch("[TZC]*(YXS?|SYX)", roles)) and dtype.name not in _NOT_IN_OME


def written(metadata: Metadata, roles: str, dtype: Type, is_ome: bool) -> dict[str, Any]:
    """Arguments of `tifffile.imwrite`: in the input's dialect, where that can hold the image."""
    axes = {axis.role: axis for axis in metadata.axes if axis.spacing}
    description: dict[str, Any] = {"axes": roles}
    turn = [(_ORIENTATION, "H", 1, metadata.orientation, False)] * (metadata.orientation != 1)
    options = {
        "iccprofile": metadata.profile,
        "extratags": turn + _geo_tags(metadata, dtype),
        "ome": False,
    }
    suits_imagej = re.fullmatch("T?Z?C?YXS?", roles) and dtype.char in (
        "B" if "S" in roles else "BHf"
    )
    unit = metadata.axis("X").unit
    if (
        metadata.dialect == "imagej"
        and suits_imagej
        and not is_ome
        and (metadata.is_rgb or "S" not in roles)
    ):
        depth, interval = metadata.axis("Z").spacing_in(unit), metadata.axis("T")
        fields = {
            "spacing": depth,
            "finterval": interval.spacing,
            "unit": unit and _escaped(unit.replace("µm", "um").replace("Å", "angstrom")),
            "tunit": interval.unit and _escaped(interval.unit),
        }
        description |= {key: value for key, value in fields.items() if value}
        return (
            options
            | _resolution(metadata, unit, RESUNIT.NONE)
            | {"imagej": True, "metadata": description}
        )

    if (is_ome or metadata.dialect == "imagej") and suits_ome(roles, dtype):
        options["ome"] = True
        for role, (name, _) in _OME_SPACINGS.items():
            if role in axes and (own := axes[role].unit):
                description |= {
                    name: axes[role].spacing,
                    f"{name}Unit": "in" if own == "inch" else own,
                }
    else:
        description["axes"] = metadata.roles
        if axes and not metadata.geo:
            description["spacings"] = {
                role: (axis.spacing, axis.unit) for role, axis in axes.items()
            }
    tagged = ("inch", RESUNIT.INCH) if unit == "inch" else ("cm", RESUNIT.CENTIMETER)
    return options | _resolution(metadata, *tagged) | {"metadata": description}


def _resolution(metadata: Metadata, unit: str | None, tag: RESUNIT) -> dict[str, Any]:
    spacings = (metadata.axis(role).spacing_in(unit) for role in "XY")
    density = tuple(1 / n for n in spacings if n and 2**-31 < n < 2**31)
    return {"resolution": density, "resolutionunit": tag} if len(density) == 2 else {}


def _geo_tags(metadata: Metadata, dtype: Type) -> list[tuple[Any, ...]]:
    """Moved with any slicing, so that each pixel keeps its place on the ground."""
    if not {"X", "Y"} <= set(metadata.roles):
        return []
    tags, x, y = dict(metadata.geo), metadata.axis("X"), metadata.axis("Y")
    if (x.start, x.step, y.start, y.step) != (0, 1, 0, 1):
        keys = np.reshape(tags.get(_KEYS, ()), (-1, 4))
        centre = 0 if (keys == _IS_POINT).all(axis=1).any() else 0.5
        steps = np.array([x.step, y.step, 1])
        origin = np.array([x.start, y.start, 0]) + centre * (1 - steps)  # in the file's pixels
        if _TRANSFORM in tags:
            moved = np.diag([*steps, 1.0])
            moved[:3, 3] = origin
            tags[_TRANSFORM] = np.reshape(tags[_TRANSFORM], (4, 4)) @ moved
        if _TIEPOINTS in tags:
            tags[_TIEPOINTS] = points = np.reshape(np.array(tags[_TIEPOINTS], float), (-1, 6))
            points[:, :3] = (points[:, :3] - origin) / steps
        if _SCALE in tags:
            tags[_SCALE] = tags[_SCALE] * steps[: len(tags[_SCALE])]
    if dtype.kind == "b":  # "no data" would hide one of a mask's two values
        tags.pop(_NODATA, None)
    values = {code: v if isinstance(v, bytes) else np.ravel(v).tolist() for code, v in tags.items()}
    return [(code, _GEO_TYPES[code], len(value), value, True) for code, value in values.items()]
