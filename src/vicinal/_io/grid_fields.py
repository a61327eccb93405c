"""Our own fields for pixel sizes and origins, in the JSON of a plain TIFF or of a Zarr."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from vicinal._io.axes import Axis, from_resolution

NAMES = "spacing", "spacing_units", "spacing_is_nominal", "origin"


def written(axes: Sequence[Axis]) -> dict[str, Any]:
    """Return the fields, each of which is a list with an item for each axis."""
    fields = dict[str, Any]()
    if any(axis.spacing for axis in axes):
        columns = zip(*((a.spacing, a.unit, a.is_nominal) for a in axes), strict=True)
        fields |= zip(NAMES, map(list, columns), strict=False)
    if any(origins := [axis.position for axis in axes]):
        fields["origin"] = origins
    return fields


def read(axes: Sequence[Axis], fields: Mapping[str, Any]) -> tuple[Axis, ...]:
    """Return the axes with what the fields say. In formats 1 and 2, only print is in inches."""

    def column(name: str) -> Sequence[Any]:
        items = fields.get(name)
        return items if isinstance(items, list) and len(items) == len(axes) else [None] * len(axes)

    result = []
    for axis, spacing, unit, is_nominal, origin in zip(axes, *map(column, NAMES), strict=True):
        axis = axis.measured(spacing, unit, bool(is_nominal))
        if is_nominal is None and spacing and axis.spacing and axis.unit == "inch":
            axis = replace(axis, is_nominal=from_resolution(1 / axis.spacing, "inch")[2])
        result.append(replace(axis, origin=origin) if isinstance(origin, int | float) else axis)
    return tuple(result)
