"""What ImageJ says in a TIFF: pixel sizes, the origin, the calibration of values, and colours."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._compiler.ir import I16, U16, Type
from vicinal._io.metadata import Band, Metadata
from vicinal._ir.regions import Shape

SIGN = 2**15  # ImageJ holds signed 16-bit pixels as unsigned ones that are this much greater
_LINE, _NO_FUNCTION = 0, 20  # its codes for how values are calibrated
_NO_UNIT = "Gray Value"
_DRAWINGS = {"ROI": "region of interest", "Overlays": "overlays"}


def is_signed(fields: Mapping[str, Any] | None, stored: Type) -> bool:
    """Whether the unsigned pixels of a file stand for signed ones."""
    calibration = [(fields or {}).get(name) for name in ("cf", "c0", "c1")]
    return stored == U16 and calibration == [_LINE, -SIGN, 1]


def read(fields: Mapping[str, Any], page: Any, metadata: Metadata, shape: Shape) -> Metadata:
    """Return the metadata with what ImageJ's text and tags say of an image."""
    fields = {k: _unescaped(v) if isinstance(v, str) else v for k, v in fields.items()}
    metadata = _with_values(_with_grid(metadata, fields, page), fields, page.dtype)
    metadata = metadata.named(fields.get("Labels"), shape)

    luts = fields.get("LUTs", [] if page.colormap is None else [page.colormap >> 8])
    luts = (
        [np.uint8(lut) for lut in np.reshape(luts, (-1, 3, 256))]
        if np.size(luts) % 768 == 0
        else []
    )
    ends = fields.get("Ranges") or [fields[name] for name in ("min", "max") if name in fields]
    lift = SIGN * (page.dtype == I16 or is_signed(fields, page.dtype))
    ranges = [(low - lift, high - lift) for low, high in zip(ends[::2], ends[1::2], strict=False)]
    metadata = metadata.by_channel(
        shape, lut=[lut.tobytes() for lut in luts], tint=[*map(_tint, luts)], shown=ranges
    )
    drawings = (name for key, name in _DRAWINGS.items() if key in fields)
    mode = fields.get("mode") if fields.get("mode") in ("composite", "color") else None
    return replace(
        metadata, dialect="imagej", display_mode=mode, unread=(*metadata.unread, *drawings)
    )


def _tint(lut: Any) -> str | None:
    """Return the brightest colour of a table that rises evenly from black."""
    is_ramp = np.allclose(lut, np.outer(lut[:, -1], np.linspace(0, 1, 256)), 0, 2)
    return lut[:, -1].tobytes().hex().upper() if is_ramp else None


def _with_grid(metadata: Metadata, fields: Mapping[str, Any], page: Any) -> Metadata:
    """ImageJ leaves a size of 1 out, and counts an origin in pixels before the first."""
    sizes = {"T": (fields.get("finterval"), fields.get("tunit", "s"))}
    if unit := fields.get("unit"):
        gain = 1e4 if unit == "um" and page.resolutionunit == 3 else 1  # its tags are then in cm
        for role, density in zip("XY", page.resolution, strict=True):
            sizes[role] = density and gain / density, fields.get(f"{role.lower()}unit", unit)
    depth = fields.get("spacing", 1 if unit else None)
    sizes["Z"] = abs(depth) if isinstance(depth, int | float) else None, fields.get("zunit", unit)
    axes = []
    for axis in metadata.measured(sizes).axes:
        origin = fields.get(f"{axis.role.lower()}origin")
        size = axis.spacing if axis.is_calibrated and axis.spacing else 1.0
        axes.append(
            replace(axis, origin=-origin * size) if isinstance(origin, int | float) else axis
        )
    return replace(metadata, axes=tuple(axes))


def _with_values(metadata: Metadata, fields: Mapping[str, Any], stored: Type) -> Metadata:
    function, unit = fields.get("cf", _NO_FUNCTION), fields.get("vunit")
    band = Band(unit=unit if isinstance(unit, str) and unit != _NO_UNIT else None)
    if function not in (_LINE, _NO_FUNCTION):
        return replace(metadata, unknown_scale="ImageJ calibrates them by a curve, not by a line")
    if function == _LINE and not is_signed(fields, stored):
        scale, offset = float(fields.get("c1", 1)), float(fields.get("c0", 0))
        band = replace(band, scale=scale, offset=offset + scale * SIGN * (stored == I16))
    return metadata.with_bands([band], None)


def _escaped(text: str) -> str:
    """ImageJ's text is ASCII, with Java's escapes for the rest."""
    return re.sub("[^ -~]", lambda match: json.dumps(match[0])[1:-1], text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)


def suits(metadata: Metadata, roles: str, dtype: Type) -> bool:
    """Whether ImageJ's format can hold an image with these axes."""
    return bool(
        re.fullmatch("T?Z?C?YXS?", roles)
        and dtype.char in ("B" if "S" in roles else "BHhf")
        and (metadata.is_rgb or "S" not in roles)
        and (roles == "CYX" or len({*metadata.channel_names}) < 2)  # it labels planes
        and not (dtype.kind == "f" and metadata.is_scaled)
    )


def written(metadata: Metadata, roles: str, dtype: Type) -> dict[str, Any]:
    """Return the arguments of `tifffile.imwrite` that hold ImageJ's text and tags."""
    x, interval, common = metadata.axis("X"), metadata.axis("T"), Band.common(*metadata.bands)
    unit = (x.unit or "pixel").replace("µm", "um").replace("Å", "angstrom")
    is_plane = not {*roles} & {*"TZ"}
    fields: dict[str, Any] = {
        "axes": roles,
        "spacing": metadata.axis("Z").spacing_in(x.unit if x.is_calibrated else None),
        "finterval": interval.spacing,
        "unit": x.is_calibrated and _escaped(unit),
        "tunit": interval.unit and _escaped(interval.unit),
        "Labels": is_plane and [name or "" for name in metadata.channel_names],
        "mode": "C" in roles and metadata.display_mode,
        "vunit": _escaped(common.unit or _NO_UNIT * common.is_scaled),
    }
    for axis in map(metadata.axis, "XYZ"):
        size = axis.spacing if axis.is_calibrated and axis.spacing else 1.0
        fields[f"{axis.role.lower()}origin"] = -(axis.position or 0) / size
    fields = {name: value for name, value in fields.items() if value}
    lift, options = SIGN * (dtype == I16), dict[str, Any]()
    if common.is_scaled or (common.unit and dtype.kind != "f"):
        fields |= {"cf": _LINE, "c0": common.offset - common.scale * lift, "c1": common.scale}

    luts = [_lut(band) for band in metadata.bands if band.lut or band.tint]
    ends = [end + lift for band in metadata.bands for end in band.shown or ()]
    if "C" in roles and len(metadata.bands) > 1:
        fields |= {"LUTs": luts} if len(luts) == len(metadata.bands) else {}
        fields |= {"Ranges": ends} if len(ends) == 2 * len(metadata.bands) else {}
    else:
        fields |= dict(zip(("min", "max"), ends, strict=False))
        if luts and "S" not in roles and not metadata.is_negative:
            options["colormap"] = luts[0].astype(np.uint16) << 8
            options |= {"photometric": "palette"} if dtype.itemsize == 1 else {}
    return options | {"imagej": True, "metadata": fields}


def _lut(band: Band) -> Any:
    if band.lut:
        return np.frombuffer(band.lut, np.uint8).reshape(3, 256)
    brightest = np.frombuffer(bytes.fromhex(band.tint or "FFFFFF"), np.uint8)
    return np.outer(brightest, np.linspace(0, 1, 256)).round().astype(np.uint8)
