"""The columns of `measure`, from the totals that the device has summed for each label."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I64, U64, Type
from vicinal._forks import cached_property
from vicinal._kernels.keys import key_type
from vicinal._kernels.measurement.moments import TableLayout
from vicinal._kernels.numbers import bounds
from vicinal._kernels.statistics.totals import CountedPixels

Column: TypeAlias = Any  # a NumPy array with a value for each label

_BASIC = "label", "area", "bbox", "centroid"
_INTENSITIES = tuple(f"intensity_{each}" for each in ("min", "max", "mean", "std", "sum"))
OF_IMAGE = "centroid_weighted", *_INTENSITIES
_OF_PLANES = "eccentricity", "orientation"
_OF_SHAPE = "inertia_tensor_eigvals", "axis_major_length", "axis_minor_length", *_OF_PLANES
_ALL = *_BASIC, *OF_IMAGE, *_OF_SHAPE
UNIT, FILE = "unit", "file"  # columns of text


class MeasuredAxes(NamedTuple):
    """The axes of some labels."""

    axes: Sequence[tuple[str, int]]  # the name and the length of each
    measured: tuple[int, ...]  # the others are a batch
    spacing: Sequence[float]  # along those that are measured
    unit: str | None

    @property
    def batch(self) -> dict[str, int]:
        """The length of each batch axis, by a name that no other column has."""
        lengths = dict[str, int]()
        for axis, (name, length) in enumerate(self.axes):
            while name in lengths or name.rstrip("0123456789-") in (*_ALL, UNIT, FILE):
                name = f"axis-{name}"
            lengths |= {} if axis in self.measured else {name: length}
        return lengths


def chosen(properties: Any, ndim: int, *, has_image: bool) -> list[str]:
    if properties is None:
        return [*_BASIC, *_INTENSITIES * has_image]
    if not isinstance(properties, Iterable):
        raise TypeError(f"properties must be a list of names, not {properties!r}")
    names = [properties] if isinstance(properties, str) else [*properties]
    for name in names:
        if name not in _ALL:
            raise ValueError(f"properties has {name!r}, which is none of {', '.join(_ALL)}")
        if name in OF_IMAGE and not has_image:
            raise ValueError(f"properties has {name}, which needs an image beside the labels")
        if name in _OF_PLANES and ndim != 2:
            raise ValueError(f"properties has {name}, which is for 2 axes, not {ndim}")
    return names


def layout_for(names: Sequence[str], ndim: int, intensities: CountedPixels | None) -> TableLayout:
    """The least that gives these properties."""
    has_products, reads_image = (not {*names}.isdisjoint(each) for each in (_OF_SHAPE, OF_IMAGE))
    weighs, spreads = (name in names for name in ("centroid_weighted", "intensity_std"))
    return TableLayout(ndim, has_products, intensities if reads_image else None, weighs, spreads)


def _covariance(count: Column, sums: Sequence[Column], product: Column) -> Column:
    """Of two whole quantities. It moves their sums to near the means, where nothing cancels.

    The columns are int64, which may have wrapped, or Python's own integers.
    """
    (a, b), n = sums, np.maximum(count, 1)
    near_a, near_b = a // n, b // n
    rest_a, rest_b = a - near_a * n, b - near_b * n
    moved = (product - near_a * b - near_b * rest_a).astype(F64)
    return (moved * count.astype(F64) - rest_a.astype(F64) * rest_b.astype(F64)) / count.astype(
        F64
    ) ** 2


class Table:
    """Each property is a method or an attribute of that name. One with axes gives a list."""

    def __init__(
        self,
        totals: NDArray[np.uint64],
        is_hashed: bool,  # so its slots are in no order
        layout: TableLayout,
        type: Type,
        grid: MeasuredAxes,
    ) -> None:
        self._layout = layout
        self.label_type, self.grid, self._spacing = type, grid, grid.spacing
        shape = [grid.axes[axis][1] for axis in grid.measured]
        self._axes = range(len(shape))
        self._totals, self._pixels = totals, max(math.prod(shape), 1)
        used = np.flatnonzero(totals[layout.fields.index(("owner",))] != 0)
        is_a_run = len(used) and used[-1] - used[0] == len(used) - 1
        self._rows = slice(used[0], used[-1] + 1) if is_a_run else used
        if is_hashed:
            self._rows = used[np.lexsort((self.label, self._images))]

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        batch = self.grid.batch
        places = (
            np.unravel_index(self._images, [max(n, 1) for n in batch.values()]) if batch else ()
        )
        table: dict[str, Column] = dict(zip(batch, places, strict=True))
        with np.errstate(all="ignore"):  # a label may have no valid pixel
            for name in names:
                if isinstance(value := getattr(self, name), list):
                    table |= {f"{name}-{index}": column for index, column in enumerate(value)}
                else:
                    table[name] = value
        if self.grid.unit:
            table[UNIT] = np.full(len(self.label), self.grid.unit)
        return table

    def _field(self, *field: Any) -> Column:
        return self._totals[self._layout.fields.index(field)][self._rows].view(I64)

    @property
    def _images(self) -> Column:
        return (self._field("owner") - 1) // self._pixels

    @property
    def label(self) -> Column:
        return self._field("label").astype(U64 if self.label_type == U64 else I64)

    @property
    def area(self) -> Column:
        return self._field("area") * math.prod(self._spacing)

    @property
    def bbox(self) -> list[Column]:
        return [~self._field("low", a) for a in self._axes] + [
            self._field("high", a) + 1 for a in self._axes
        ]

    @property
    def centroid(self) -> list[Column]:
        return [self._field("sum", a) / self._field("area") * self._spacing[a] for a in self._axes]

    @cached_property
    def _covariances(self) -> Column:
        """A matrix for each label."""
        area, extents = self._field("area"), np.subtract(*np.split(np.array(self.bbox), 2))
        if np.any(area * extents.astype(F64) ** 2 >= 2.0**65):
            raise ValueError("an object is too long for its second moments to fit 64 bits")
        matrices = np.empty((len(area), len(self._axes), len(self._axes)))
        for a, b in itertools.combinations_with_replacement(self._axes, 2):
            sums = [self._field("sum", axis) for axis in (a, b)]
            scale = self._spacing[a] * self._spacing[b]
            matrices[:, a, b] = matrices[:, b, a] = (
                _covariance(area, sums, self._field("product", a, b)) * scale
            )
        return matrices

    @cached_property
    def _variances(self) -> Column:
        """Along the principal axes, least first."""
        return np.maximum(np.linalg.eigvalsh(self._covariances), 0).T

    @property
    def inertia_tensor_eigvals(self) -> list[Column]:
        return [np.delete(self._variances, axis, 0).sum(axis=0) for axis in self._axes]

    @property
    def axis_major_length(self) -> Column:
        """Of the ellipse or the ellipsoid that has the object's second moments."""
        return np.sqrt(4 * (len(self._axes) + 2) * self._variances[-1])

    @property
    def axis_minor_length(self) -> Column:
        return np.sqrt(4 * (len(self._axes) + 2) * self._variances[0])

    @property
    def eccentricity(self) -> Column:
        least, most = self._variances
        return np.where(most > 0, np.sqrt(1 - least / most), 0)

    @property
    def orientation(self) -> Column:
        (down, both), (_, across) = np.moveaxis(self._covariances, 0, -1)
        diagonal = np.where(both > 0, np.pi / 4, -np.pi / 4)
        return np.where(down == across, diagonal, np.arctan2(2 * both, down - across) / 2)

    @property
    def has_missing(self) -> Column:
        """Whether some of a label's intensities were left out."""
        return self._field("count") < self._field("area")

    @property
    def _source(self) -> CountedPixels:
        assert self._layout.intensities
        return self._layout.intensities

    def _whole(self, name: str, *rest: int) -> Column:
        """A sum of intensities, from those of their digits."""
        if self._layout.is_float:
            return self._field(name, 0, *rest).view(F64)
        shifts = [f[1] for f in self._layout.fields if f[0] == name and f[2:] == rest]
        if len(shifts) == 1:
            return self._field(name, 0, *rest)
        total: Column = sum(
            self._field(name, shift, *rest).astype(object) << shift for shift in shifts
        )
        return total

    def _extreme(self, keys: Column) -> Column:
        """NaN where a label has no valid pixel, for which integers become floats."""
        type, is_empty = self._source.type, self._field("count") == 0
        keys, sign = keys.astype(key_type(type)), 1 << (8 * type.itemsize - 1)
        if self._layout.is_float:
            keys = np.where(keys >= sign, keys ^ sign, ~keys)
        elif type.kind == "i":
            keys ^= sign
        values = keys.view(type)
        if self._source.has_valid and not self._layout.is_float:
            values = values.astype(F64)
        if is_empty.any():
            values[is_empty] = np.nan
        return values

    @property
    def intensity_min(self) -> Column:
        return self._extreme(~self._field("least"))

    @property
    def intensity_max(self) -> Column:
        return self._extreme(self._field("greatest"))

    @property
    def intensity_sum(self) -> Column:
        """Whole sums that int64 cannot hold stay Python's own integers."""
        sums, (least, most) = self._whole("total"), bounds(I64)
        is_vast = (
            sums.dtype == object and len(sums) and not least <= sums.min() <= sums.max() <= most
        )
        return sums if is_vast else sums.astype(F64 if self._layout.is_float else I64)

    @property
    def intensity_mean(self) -> Column:
        return self._whole("total").astype(F64) / self._field("count")

    @property
    def intensity_std(self) -> Column:
        return np.sqrt(self.intensity_variance)

    @property
    def intensity_variance(self) -> Column:
        count, squares = self._field("count"), self._whole("squares")
        if self._layout.is_float:
            variance = squares / count - (self._field("centred").view(F64) / count) ** 2
        else:
            variance = _covariance(count.astype(squares.dtype), [self._whole("total")] * 2, squares)
        return np.maximum(variance, 0)

    @property
    def centroid_weighted(self) -> list[Column]:
        total = self._whole("total").astype(F64)
        return [
            self._whole("weighted", a).astype(F64) / total * self._spacing[a] for a in self._axes
        ]
