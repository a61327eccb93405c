"""The XML of an OME-TIFF: pixel sizes, the position of the stage, and channels."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from vicinal._compiler.ir import Type
from vicinal._io.axes import Axis, converted, symbol_of
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Shape

_NOT_IN_OME = "float16", "int64", "uint64"
_SPACINGS = {**{role: (f"PhysicalSize{role}", "µm") for role in "XYZ"}, "T": ("TimeIncrement", "s")}
# XML cannot hold control characters, so they are written as Unicode's pictures of them.
_PICTURES = {code: 0x2400 + code for code in range(32)}
_CONTROLS = {picture: code for code, picture in _PICTURES.items()}


def companion_of(text: str | None) -> str | None:
    """Return the name of the file that holds a set's XML, if this text only points to it."""
    if not text or "BinaryOnly" not in text:
        return None
    pointer = ElementTree.fromstring(text).find("{*}BinaryOnly")
    return None if pointer is None else pointer.get("MetadataFile")


def first_file(companion: bytes) -> str:
    """Return the name of the first TIFF of the set that some XML describes."""
    if (pointer := ElementTree.fromstring(companion).find(".//{*}UUID[@FileName]")) is None:
        raise ValueError("it names no TIFF")
    return pointer.attrib["FileName"]


def suits(roles: str, dtype: Type) -> bool:
    return bool(re.fullmatch("[TZC]*(YXS?|SYX)", roles)) and dtype.name not in _NOT_IN_OME


def read(text: str, metadata: Metadata, shape: Shape, series: int) -> Metadata:
    metadata = replace(metadata, dialect="ome")
    images = ElementTree.fromstring(text).findall(".//{*}Pixels")
    if not -len(images) <= series < len(images):
        return metadata
    fields, channels = images[series].attrib, images[series].findall("{*}Channel")
    spacings = {
        role: (float(fields[name]), fields.get(f"{name}Unit", unit))
        for role, (name, unit) in _SPACINGS.items()
        if name in fields
    }
    metadata = metadata.measured(spacings)
    if (plane := images[series].find("{*}Plane")) is not None:
        metadata = replace(
            metadata, axes=tuple(_placed(axis, plane.attrib) for axis in metadata.axes)
        )
    names = [channel.get("Name", "").translate(_CONTROLS) for channel in channels]
    tints = [_tint(channel.get("Color", "")) for channel in channels]
    return metadata.named(names, shape).by_channel(shape, tint=tints)


def _placed(axis: Axis, plane: dict[str, str]) -> Axis:
    name = f"Position{axis.role}"
    if name not in plane or not axis.is_calibrated:
        return axis
    unit = symbol_of(plane.get(f"{name}Unit", ""))
    return replace(axis, origin=converted(float(plane[name]), unit, axis.unit))


def _tint(colour: str) -> str | None:
    """OME has RGBA as a signed integer."""
    return f"{int(colour) % 2**32 >> 8:06X}" if re.fullmatch(r"-?\d{1,10}", colour) else None


def written(metadata: Metadata, roles: str, shape: Shape) -> dict[str, Any]:
    """Return OME's metadata as tifffile takes it."""
    description: dict[str, Any] = {"axes": roles}
    outer = re.sub("YXS?$|SYX$", "", roles)
    count, planes = math.prod(shape[: len(outer)]), dict[str, Any]()
    for role, (name, _) in _SPACINGS.items():
        axis = metadata.axis(role)
        if not (axis.spacing and axis.unit) or axis.is_nominal:
            continue
        unit = "in" if axis.unit == "inch" else axis.unit
        description |= {name: axis.spacing, f"{name}Unit": unit}
        if axis.position and role != "T":
            steps = [0] * count
            if role in outer:
                inner = math.prod(shape[outer.index(role) + 1 : len(outer)])
                length = shape[outer.index(role)]
                steps = [plane // inner % length for plane in range(count)]
            planes[f"Position{role}"] = [axis.position + axis.spacing * step for step in steps]
            planes[f"Position{role}Unit"] = [unit] * count
    channels = shape[outer.index("C")] if "C" in outer else 1
    is_by_channel = metadata.band_axis is None or metadata.roles[metadata.band_axis] == "C"
    is_described = any(band.name or band.tint for band in metadata.bands)
    if is_described and is_by_channel and len(metadata.bands) == channels:
        description["Channel"] = [
            {"Name": (band.name or "").translate(_PICTURES)}
            | (
                {"Color": int.from_bytes(bytes.fromhex(f"{band.tint}FF"), signed=True)}
                if band.tint
                else {}
            )
            for band in metadata.bands
        ]
    return description | {"Plane": planes}


def names_channels(metadata: Metadata) -> bool:
    """A pixel's samples have no names in OME."""
    axis = metadata.band_axis
    return bool(metadata.channel_names) and (axis is None or metadata.roles[axis] == "C")
