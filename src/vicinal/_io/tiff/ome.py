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
from vicinal._runtime.storage import Shape

_NOT_IN_OME = "float16", "int64", "uint64"
_SPACINGS = {**{role: (f"PhysicalSize{role}", "µm") for role in "XYZ"}, "T": ("TimeIncrement", "s")}


def suits(roles: str, dtype: Type) -> bool:
    return bool(re.fullmatch("[TZC]*(YXS?|SYX)", roles)) and dtype.name not in _NOT_IN_OME


def read(text: str, metadata: Metadata, shape: Shape, series: int) -> Metadata:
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
    if not any(names := [channel.get("Name") for channel in channels]):
        return metadata
    metadata = metadata.named(names, shape)
    if len(channels) != len(metadata.bands):
        return metadata
    tints = (_tint(channel.get("Color", "")) for channel in channels)
    bands = [replace(band, tint=tint) for band, tint in zip(metadata.bands, tints, strict=True)]
    return metadata.with_bands(bands, metadata.band_axis)


def _placed(axis: Axis, plane: dict[str, str]) -> Axis:
    name = f"Position{axis.role}"
    if name not in plane or not axis.spacing:
        return axis
    unit = symbol_of(plane.get(f"{name}Unit", ""))
    return replace(axis, origin=converted(float(plane[name]), unit, axis.unit))


def _tint(colour: str) -> str | None:
    """OME has RGBA as a signed integer."""
    return f"{int(colour) % 2**32 >> 8:06X}" if re.fullmatch(r"-?\d{1,10}", colour) else None


def written(metadata: Metadata, roles: str, shape: Shape) -> dict[str, Any]:
    """As tifffile takes it."""
    description: dict[str, Any] = {"axes": roles}
    outer = re.sub("YXS?$|SYX$", "", roles)
    count, planes = math.prod(shape[: len(outer)]), dict[str, Any]()
    for role, (name, _) in _SPACINGS.items():
        axis = metadata.axis(role)
        if not (axis.spacing and axis.unit):
            continue
        unit = "in" if axis.unit == "inch" else axis.unit
        description |= {name: axis.spacing, f"{name}Unit": unit}
        if axis.origin and role != "T":
            steps = [0] * count
            if role in outer:
                inner = math.prod(shape[outer.index(role) + 1 : len(outer)])
                length = shape[outer.index(role)]
                steps = [plane // inner % length for plane in range(count)]
            planes[f"Position{role}"] = [axis.origin + axis.spacing * step for step in steps]
            planes[f"Position{role}Unit"] = [unit] * count
    channels = shape[outer.index("C")] if "C" in outer else 1
    if names_channels(metadata) and len(metadata.bands) == channels:
        description["Channel"] = [
            {"Name": band.name or ""}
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
