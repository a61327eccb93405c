"""scikit-image's regions, whose properties come from one table for all of them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from skimage.measure import _regionprops

import vicinal as vc
from vicinal._forks import cached_property
from vicinal._patching.adapters.conventions import Array, as_labels, require
from vicinal.ndimage._dispatch import ATTEMPTS

_Original: Any = _regionprops.RegionProperties


def _tuple(row: Array) -> tuple[Any, ...]:
    return (*row,)


# The type of each property. Those of a group cost little more together than alone.
_OF_ANY_SHAPE: list[dict[str, Callable[[Any], Any]]] = [
    {"area": np.float64, "centroid": _tuple, "extent": np.float64},
    {"equivalent_diameter_area": np.float64},
]
_OF_PLANES: list[dict[str, Callable[[Any], Any]]] = [
    dict.fromkeys(["axis_major_length", "axis_minor_length", "eccentricity", "orientation"], float),
    {"perimeter": np.float64},
    {"perimeter_crofton": np.float64},
    {"euler_number": np.int64},
    {"area_convex": np.float64, "solidity": np.float64},
    {"feret_diameter_max": float},
]
_OF_IMAGES: list[dict[str, Callable[[Any], Any]]] = [
    {f"intensity_{name}": np.float64 for name in ("min", "max", "mean", "std")},
    {"centroid_weighted": _tuple},
]
_TYPES = {n: t for group in _OF_ANY_SHAPE + _OF_PLANES + _OF_IMAGES for n, t in group.items()}
_DOUBTFUL = 1e-3  # so near a circle or a right angle, rounding decides an ellipse's orientation


class _Measurements:
    """The columns of one call's regions. NaN is a value that the original has to give."""

    def __init__(self, like: Any, numbers: list[int]) -> None:
        self._labels, self._image = like._label_image, like._intensity_image
        self._numbers, self._spacing = np.array(numbers), like._spacing
        self._columns: dict[str, Array | None] = {}
        is_square = self._labels.ndim == 2 and self._spacing[0] == self._spacing[1]
        is_grey = self._image is not None and self._image.shape == self._labels.shape
        self._groups = _OF_ANY_SHAPE + _OF_PLANES * bool(is_square) + _OF_IMAGES * is_grey

    @cached_property
    def _measured(self) -> list[Array]:
        """A copy of the arrays, since a script may edit them while it goes through the regions."""
        return [each.copy() for each in (self._labels, self._image) if each is not None]

    def is_unedited(self, box: tuple[slice, ...]) -> bool:
        pairs = zip(self._measured, (self._labels, self._image), strict=False)
        return all(then[box].tobytes() == now[box].tobytes() for then, now in pairs)

    def column(self, name: str) -> Array | None:
        if name not in self._columns:
            group = next((each for each in self._groups if name in each), None)
            self._columns |= self._of(group) if group else {name: None}
        return self._columns[name]

    def _of(self, group: dict[str, Any]) -> dict[str, Array]:
        labels, image = as_labels(self._measured[0]), self._measured[1:] * (group in _OF_IMAGES)
        own: dict[str, Any] = {"spacing": self._spacing, "axes": (*range(labels.ndim),)}
        table = vc.measure(labels, *image, properties=["label", *group], **own)
        is_there = np.isin(self._numbers, table["label"])
        rows, columns = np.isin(table["label"], self._numbers), {}
        for name, type in group.items():
            keys = [f"{name}-{axis}" for axis in range(labels.ndim)] if type is _tuple else [name]
            values = np.full((len(is_there), len(keys)), np.nan)
            values[is_there] = np.transpose([table[key][rows] for key in keys])
            columns[name] = values if type is _tuple else values[:, 0]
        if "orientation" in group:
            is_upright = abs(columns["orientation"]) > math.pi / 2 - _DOUBTFUL
            is_round = (columns["eccentricity"] < _DOUBTFUL) & (columns["axis_major_length"] > 0)
            columns["orientation"][is_upright | is_round] = np.nan
        return columns

    def value(self, name: str, row: int) -> Any:
        """Return one region's property in the original's type, or None if there is none here."""
        if (column := self.column(name)) is None or math.isnan(column[row].flat[0]):
            return None
        if name == "eccentricity" and not self.value("axis_major_length", row):
            return 0  # of a single pixel
        is_single = name in ("intensity_mean", "intensity_std") and self._image.dtype == np.float32
        return (np.float32 if is_single else _TYPES[name])(column[row])


def _from_table(name: str) -> property:
    original = getattr(_Original, name)

    def value(region: Any) -> Any:
        measurements, row = region._place
        if (found := measurements.value(name, row)) is not None:
            if region._is_unedited is None:  # the original too keeps what it first sees
                region._is_unedited = measurements.is_unedited(region.slice)
            if region._is_unedited:
                return found
        return original.fget(region)

    return property(value, doc=original.__doc__)


class RegionProperties(_Original):  # type: ignore[misc]
    _is_unedited = None

    def __eq__(self, other: object) -> bool:
        """Compare by the original's own values, which may round otherwise than the table's."""
        return isinstance(other, _Original) and bool(copy.copy(self) == copy.copy(other))

    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: value for key, value in vars(self).items() if key != "_place"}
        return object.__new__, (_Original,), state


for _name in _TYPES:
    setattr(RegionProperties, _name, _from_table(_name))


def regions_of(labels: Array, image: Array | None, spacing: Any) -> list[Any]:
    """Return what `regionprops` does. The regions are copies of one, which is much quicker."""
    require(labels.ndim in (2, 3) and labels.dtype.kind in "iu", "its labels are unusual")
    found = enumerate(ATTEMPTS["find_objects"](input=labels), 1)
    require(boxes := {number: box for number, box in found if box}, "it has no regions")
    first = _Original(None, 0, labels, image, True, spacing=spacing)
    measurements, regions = _Measurements(first, [*boxes]), []
    for row, (number, box) in enumerate(boxes.items()):
        regions.append(region := object.__new__(RegionProperties))
        own = {"label": number, "slice": box, "_slice": box, "_place": (measurements, row)}
        region.__dict__.update(vars(first), _cache={}, **own)
    return regions


def column_of(regions: Sequence[Any], name: str) -> Array | None:
    """Return a property of all regions, or None if they have to be asked one by one."""
    if (column := regions[0]._place[0].column(name)) is None:
        return None
    values = column.copy()
    for row in np.flatnonzero(np.isnan(values.reshape(len(values), -1)).any(axis=1)).tolist():
        values[row] = getattr(regions[row], name)
    return values  # type: ignore[no-any-return]
