"""Attributes and coordinates, by the CF conventions that xarray and its Zarrs follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._io.axes import Axis
from vicinal._io.metadata import Band, Metadata, Place

FILL_VALUE, MISSING_VALUE = "_FillValue", "missing_value"
_MEANING = "scale_factor", "add_offset", "units"
_RANGES = (
    "actual_range",
    "valid_range",
    "valid_min",
    "valid_max",
    "STATISTICS_",
)  # filters move them


def described(metadata: Metadata, attributes: Mapping[str, Any]) -> Metadata:
    """With what an array's attributes say, but for its missing pixels."""
    scale, offset, unit = map(attributes.get, _MEANING)
    band = Band(
        scale=float(scale) if _is_number(scale) else 1.0,  # type: ignore[arg-type]
        offset=float(offset) if _is_number(offset) else 0.0,  # type: ignore[arg-type]
        unit=unit if isinstance(unit, str) else None,
    )
    known = FILL_VALUE, MISSING_VALUE, *_MEANING
    others = {
        k: v for k, v in attributes.items() if k not in known and not str(k).startswith(_RANGES)
    }
    return replace(metadata, bands=(band,), attributes=others)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and bool(np.isfinite(value))


def attributes_of(metadata: Metadata) -> dict[str, Any]:
    """What holds for every band."""
    band = Band.common(*metadata.bands)
    meaning = dict(zip(_MEANING, (band.scale, band.offset, band.unit), strict=True))
    is_scaled = band.scale != 1 or band.offset
    kept = _MEANING[:2] * bool(is_scaled) + _MEANING[2:] * bool(band.unit)
    return {**metadata.attributes, **{name: meaning[name] for name in kept}}


def with_coordinates(
    metadata: Metadata,
    coordinates: Sequence[tuple[NDArray[Any], Any] | None],
    crs: Any,
    shape: Sequence[int],
) -> Metadata:
    """Each axis may have its values and their unit. Even ones along X and Y make a place."""
    axes, steps = [*metadata.axes], dict[str, tuple[float, float]]()
    for index, given in enumerate(coordinates):
        if given is None:
            continue
        (values, unit), axis = given, axes[index]
        if axis.role in "CS" and values.dtype.kind in "OSTU":
            metadata = metadata.named(values.astype(object).astype(str).tolist(), shape)
            continue
        axes[index] = axis = replace(axis, coordinates=values)
        if axis.role in "ZYX" and (step := _even_step(values)):
            axes[index], steps[axis.role] = axis.measured(abs(step), unit), (float(values[0]), step)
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
    """Those that it was given, or else that follow from its spacing."""
    if axis.coordinates is not None or not axis.spacing:
        return axis.coordinates
    return (axis.origin or 0.0) + axis.spacing * np.arange(length)
