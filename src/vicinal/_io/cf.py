"""Attributes and coordinates, by the CF conventions that xarray and its Zarrs follow."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._io import gdal
from vicinal._io.axes import ANGLES, Axis, is_length, named
from vicinal._io.metadata import Band, Marks, Metadata, Place

FILL_VALUE, MISSING_VALUE, UNSIGNED = "_FillValue", "missing_value", "_Unsigned"
COLOURS = "colorinterp"  # our name for the role of each band, as GDAL has them
MAPPING = "spatial_ref"  # rioxarray's name for the coordinate that holds the CRS
_PREMULTIPLIED = "premultiplied alpha"
_MEANING = "scale_factor", "add_offset", "units"
_BY_BAND = {"scales": "scale", "offsets": "offset"}  # rioxarray's, where the bands differ
_RANGES = (
    "actual_range",
    "valid_range",
    "valid_min",
    "valid_max",
    "STATISTICS_",
)  # filters move them
_STANDARD_NAMES = {
    **dict.fromkeys(("longitude", "grid_longitude", "projection_x_coordinate"), "X"),
    **dict.fromkeys(("latitude", "grid_latitude", "projection_y_coordinate"), "Y"),
    "time": "T",
}


class Coordinate(NamedTuple):
    """The values along one dimension, with their attributes."""

    values: NDArray[Any]
    attributes: Mapping[str, Any]

    def text(self, name: str) -> str:
        value = self.attributes.get(name)
        return value if isinstance(value, str) else ""

    @property
    def is_angle(self) -> bool:
        return self.text("units").startswith("degree") or self.text("standard_name").endswith(
            ("latitude", "longitude")
        )

    @property
    def role(self) -> str | None:
        """The role that its attributes state (sections 4.1 to 4.4 of the conventions)."""
        units = self.text("units")
        if self.text("axis").upper() in tuple("TZYX"):
            return self.text("axis").upper()
        if self.values.dtype.kind == "M" or " since " in units:
            return "T"
        if compass := re.fullmatch("degrees?_?(north|N|east|E)", units):
            return "Y" if compass[1][0] in "nN" else "X"
        return "Z" if self.text("positive") else _STANDARD_NAMES.get(self.text("standard_name"))


def axes_of(
    names: Sequence[str | None], coordinates: Sequence[Coordinate | None], shape: Sequence[int]
) -> tuple[Axis, ...]:
    """Return axes with the roles that their attributes or their names give them.

    Levels of pressure, or depths under a grid of degrees, make no volume, and so are no Z.
    """
    stated = [each and each.role for each in coordinates]
    has_angles = any(each and each.is_angle for each in coordinates) or any(
        (name or "").lower() in ANGLES for name in names
    )
    for index, each in enumerate(coordinates):
        if each and stated[index] == "Z":
            unit = each.text("units")
            stated[index] = None if has_angles or (unit and not is_length(unit)) else "Z"
    return named(names, shape, stated)


def meant_type(stored: Type, attributes: Mapping[str, Any]) -> Type:
    """Return the type of an array's values, which `_Unsigned` may give another sign."""
    kind = {"true": "u", "false": "i"}.get(str(attributes.get(UNSIGNED)).lower())
    return np.dtype(f"{kind}{stored.itemsize}") if kind and stored.kind in "iu" else stored


def described(metadata: Metadata, attributes: Mapping[str, Any]) -> Metadata:
    """Return the metadata with what an array's attributes say, but for its missing pixels."""
    scale, offset = _packing(attributes)
    unit = attributes.get("units")
    band = Band(scale=scale, offset=offset, unit=unit if isinstance(unit, str) else None)
    known = FILL_VALUE, MISSING_VALUE, UNSIGNED, *_MEANING, *_BY_BAND
    others = {
        k: v for k, v in attributes.items() if k not in known and not str(k).startswith(_RANGES)
    }
    return replace(metadata, bands=(band,), attributes=others)


def with_band_scales(
    metadata: Metadata, attributes: Mapping[str, Any], shape: Sequence[int]
) -> Metadata:
    """Return the metadata with a scale and an offset for each band, if the attributes list them."""
    for name, fact in _BY_BAND.items():
        if len({*(values := _numbers(attributes.get(name)))}) > 1:
            axis = next((a for a, role in enumerate(metadata.roles) if role in "CS"), None)
            numbers = None if axis is None else metadata.axes[axis].coordinates
            if numbers is not None and {*numbers.tolist()} <= {*range(1, len(values) + 1)}:
                values = [values[int(number) - 1] for number in numbers]  # some may be picked
            if len({*values}) > 1 and (axis is None or len(values) != shape[axis]):
                return replace(
                    metadata, unknown_scale="its attributes list the scales of other bands"
                )
        metadata = metadata.by_channel(
            shape, **{fact: values[: 1 if len({*values}) == 1 else None]}
        )
    return metadata


def _numbers(value: Any) -> list[Any]:
    items = np.ravel(value).tolist() if np.ndim(value) or isinstance(value, np.generic) else [value]
    return [item for item in items if isinstance(item, int | float)]


def _packing(attributes: Mapping[str, Any]) -> tuple[float, float]:
    scales, offsets = ([*filter(np.isfinite, _numbers(attributes.get(n)))] for n in _MEANING[:2])
    return float(scales[0]) if scales else 1.0, float(offsets[0]) if offsets else 0.0


def with_missing(
    metadata: Metadata, attributes: Mapping[str, Any], stored: Type, unpacked: Mapping[str, Any]
) -> Metadata:
    """Return the metadata with the values that CF calls missing (section 2.5.1).

    `unpacked` is xarray's encoding, which says how values that it has decoded were packed.
    """
    dtype = meant_type(stored, attributes)

    def numbers(name: str) -> list[Any]:
        """Return an attribute's numbers. Beside `_Unsigned` they may have either sign."""
        given, least = _numbers(attributes.get(name)), 0 if dtype == stored else np.iinfo(dtype).min
        return [
            (n - least) % 256**dtype.itemsize + least
            if dtype != stored and isinstance(n, int)
            else n
            for n in given
        ]

    nodata, *others = numbers(FILL_VALUE) + numbers(MISSING_VALUE) or [None]
    ends = numbers("valid_range")[:2]
    if len(ends) < 2:
        ends = [next(iter(numbers(name)), None) for name in ("valid_min", "valid_max")]
    # CF has a range in packed values. Many files have it in physical ones, which are floats.
    is_whole = all(isinstance(end, int | None) for end in ends)
    if (packing := _packing(unpacked)) != (1, 0) and is_whole:
        scale, offset = packing
        margins = zip(ends, (-0.5, 0.5), strict=True)
        ends = [None if end is None else (end + m) * scale + offset for end, m in margins]
    elif (packing := _packing(attributes)) != (1, 0) and not is_whole and dtype.kind in "iu":
        scale, offset = packing
        ends = [None if end is None else round((end - offset) / (scale or 1), 3) for end in ends]
    else:
        scale = 1
    least, most = ends if scale >= 0 else ends[::-1]
    return replace(metadata, nodata=nodata, marks=Marks(tuple(others), least, most))


def attributes_of(metadata: Metadata) -> dict[str, Any]:
    """Return the attributes that hold for every band."""
    band = Band.common(*metadata.bands)
    meaning = dict(zip(_MEANING, (band.scale, band.offset, band.unit), strict=True))
    kept = _MEANING[:2] * band.is_scaled + _MEANING[2:] * bool(band.unit)
    listed = {
        name: tuple(getattr(b, fact) for b in metadata.bands) for name, fact in _BY_BAND.items()
    }
    by_band = listed if metadata.is_scaled and not band.is_scaled else {}
    return {**metadata.attributes, **by_band, **{name: meaning[name] for name in kept}}


def colours_of(metadata: Metadata, shape: Sequence[int]) -> list[str] | None:
    """Return the role of each sample, unless a reader would assume just those."""
    if "S" not in metadata.roles:
        return None
    colours = [band.colour or "undefined" for band in metadata.bands]
    if metadata.band_axis == (axis := metadata.roles.index("S")) and {*colours} != {"undefined"}:
        alpha = _PREMULTIPLIED if metadata.is_premultiplied else "alpha"
        return [alpha if colour == "alpha" else colour for colour in colours]
    return None if metadata.is_rgb else ["undefined"] * shape[axis]


def with_colours(metadata: Metadata, colours: Any, shape: Sequence[int]) -> Metadata:
    """Return the metadata with the roles that `colours_of` gave."""
    if not isinstance(colours, list) or not all(isinstance(each, str) for each in colours):
        return metadata
    is_rgb = colours[:3] == ["red", "green", "blue"]
    roles = ["alpha" if colour == _PREMULTIPLIED else colour for colour in colours]
    metadata = metadata.by_channel(shape, colour=roles)
    return replace(metadata, is_rgb=is_rgb, is_premultiplied=_PREMULTIPLIED in colours)


def crs_of(mapping: Mapping[str, Any]) -> Any:
    """Return the CRS of a grid mapping, under CF's name for it or GDAL's."""
    return mapping.get("crs_wkt") or mapping.get("spatial_ref")


def with_coordinates(
    metadata: Metadata, coordinates: Sequence[Coordinate | None], crs: Any, shape: Sequence[int]
) -> Metadata:
    """Return the metadata with each axis's coordinates. Even ones along X and Y make a place."""
    axes, steps = [*metadata.axes], dict[str, tuple[float, float]]()
    for index, given in enumerate(coordinates):
        if given is None:
            continue
        values, axis = given.values, axes[index]
        if axis.role in "CS" and values.dtype.kind in "OSTU":
            metadata = metadata.named(values.astype(object).astype(str).tolist(), shape)
            continue
        axes[index] = axis = replace(axis, coordinates=values)
        if axis.role in "ZYX" and (step := _even_step(values)):
            unit, steps[axis.role] = given.text("units") or None, (float(values[0]), step)
            is_angle = given.is_angle or (axis.name or "").lower() in ANGLES
            size: tuple[Any, ...] = abs(step), unit, is_angle
            if not (unit or is_angle) and isinstance(crs, str) and axis.role in "YX":
                size = gdal.on_ground(abs(step), crs)
            axes[index] = axis.measured(*size)
    place = None
    if {"X", "Y"} <= steps.keys() and isinstance(crs, str) and "YX" in metadata.roles:
        (x, across), (y, down) = steps["X"], steps["Y"]
        place = Place(crs, (across, 0, x - across / 2, 0, down, y - down / 2))
    return replace(metadata, axes=tuple(axes), place=place)


def _even_step(values: NDArray[Any]) -> float | None:
    if values.dtype.kind not in "iuf" or len(values) < 2:
        return None
    step = (float(values[-1]) - float(values[0])) / (len(values) - 1)
    return step if np.allclose(np.diff(values.astype(float)), step, 1e-3, 0) else None


def coordinates_of(axis: Axis, length: int) -> NDArray[Any] | None:
    """Return the coordinates that an axis was given, or else that follow from its calibration."""
    if axis.coordinates is not None or not axis.spacing or axis.is_nominal:
        return axis.coordinates
    return (axis.position or 0.0) + axis.spacing * np.arange(length)


def ground_coordinates(metadata: Metadata, shape: Sequence[int]) -> dict[str, Any]:
    """Return the pixels' centres on the map and their grid mapping, as xarray takes coordinates."""
    place, coordinates = gdal.moved_place(metadata), dict[str, Any]()
    assert place
    assert place.transform
    (a, b, c, d, e, f), (x, y) = place.transform, map(metadata.roles.index, "XY")
    for index, step, start in () if b or d else ((x, a, c), (y, e, f)):
        axis, centres = metadata.axes[index], start + step * (np.arange(shape[index]) + 0.5)
        is_own = axis.unit and np.isclose(abs(step), axis.spacing or 0, 1e-9, 0)
        coordinates[axis.name or ""] = axis.name, centres, {"units": axis.unit} if is_own else {}
    mapping = {"GeoTransform": " ".join(map(repr, (c, a, b, f, d, e)))}
    mapping |= dict.fromkeys(("crs_wkt", "spatial_ref"), place.crs or "")
    return coordinates | {MAPPING: ((), 0, mapping)}
