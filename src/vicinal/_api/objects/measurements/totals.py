"""The totals that the device has summed for each label, and what follows from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.objects.tables import Column
from vicinal._compiler.ir import F64, I64, U64, Type
from vicinal._forks import cached_property
from vicinal._kernels.keys import key_type
from vicinal._kernels.measurement.moments import TableLayout
from vicinal._kernels.numbers import bounds
from vicinal._kernels.statistics.totals import CountedPixels


def _covariance(count: Column, sums: Sequence[Column], product: Column) -> Column:
    """Return the covariance of two whole quantities, from sums moved to near their means.

    The columns are int64, which may have wrapped, or Python's own integers.
    """
    (a, b), n, counts = sums, np.maximum(count, 1), count.astype(F64)
    near_a, rest_a = _divided(a, n)
    near_b, rest_b = (near_a, rest_a) if b is a else _divided(b, n)
    moved = (product - near_a * b - near_b * rest_a).astype(F64)
    return (moved * counts - rest_a.astype(F64) * rest_b.astype(F64)) / counts**2


def _divided(total: Column, count: Column) -> tuple[Column, Column]:
    return (quotient := total // count), total - quotient * count


class LabelTotals:
    """A row for each label of each image, in order. A property that has axes gives a list."""

    def __init__(
        self,
        totals: NDArray[np.uint64],
        is_hashed: bool,  # so its slots are in no order
        layout: TableLayout,
        type: Type,
        spacing: Sequence[float],
        pixels: int,  # of an image
    ) -> None:
        self.layout, self.label_type, self._spacing = layout, type, spacing
        self._totals = np.require(totals, requirements="W")
        self._pixels, self._axes = pixels, range(layout.ndim)
        used = np.flatnonzero(totals[layout.fields.index(("owner",))] != 0)
        is_a_run = len(used) and used[-1] - used[0] == len(used) - 1
        is_viewed = is_a_run and 2 * len(used) > totals.shape[1]  # a view keeps the whole table
        self._rows = slice(used[0], used[-1] + 1) if is_viewed else used
        if is_hashed:
            self._rows = used[np.lexsort((self.label, self.images))]

    def field(self, *field: Any) -> Column:
        return self._totals[self.layout.fields.index(field)][self._rows].view(I64)

    @property
    def images(self) -> Column:
        return (self.field("owner") - 1) // self._pixels

    @property
    def label(self) -> Column:
        return self.field("label").view(U64 if self.label_type == U64 else I64)

    @property
    def area(self) -> Column:
        return self.field("area") * math.prod(self._spacing)

    @cached_property
    def bbox(self) -> list[Column]:
        """The columns take the place of their totals: new pages would cost more than the work."""
        lows, highs = ([self.field(end, a) for a in self._axes] for end in ("low", "high"))
        return [np.invert(x, out=x) for x in lows] + [np.add(x, 1, out=x) for x in highs]

    @property
    def centroid(self) -> list[Column]:
        means = (self.field("sum", a) / self.field("area") for a in self._axes)
        return [np.multiply(x, step, out=x) for x, step in zip(means, self._spacing, strict=True)]

    @cached_property
    def _covariances(self) -> Column:
        """A matrix for each label."""
        area, extents = self.field("area"), np.subtract(*np.split(np.array(self.bbox), 2))
        if np.any(area * extents.astype(F64) ** 2 >= 2.0**65):
            raise ValueError("an object is too long for its second moments to fit 64 bits")
        matrices = np.empty((len(area), len(self._axes), len(self._axes)))
        for a, b in itertools.combinations_with_replacement(self._axes, 2):
            sums = [self.field("sum", axis) for axis in (a, b)]
            scale = self._spacing[a] * self._spacing[b]
            matrices[:, a, b] = matrices[:, b, a] = (
                _covariance(area, sums, self.field("product", a, b)) * scale
            )
        return matrices

    @cached_property
    def _variances(self) -> Column:
        """The variances along the principal axes, least first."""
        return np.maximum(np.linalg.eigvalsh(self._covariances), 0).T

    @property
    def extent(self) -> Column:
        starts, stops = np.split(np.array(self.bbox, F64), 2)
        return self.field("area") / (stops - starts).prod(axis=0)

    @property
    def equivalent_diameter_area(self) -> Column:
        """The diameter of the line, the disk or the ball that has the object's area."""
        ndim = len(self._axes)
        return (self.area * (1, 4 / math.pi, 6 / math.pi)[ndim - 1]) ** (1 / ndim)

    @property
    def inertia_tensor(self) -> list[list[Column]]:
        trace, matrices = np.einsum("nii->n", self._covariances), self._covariances
        return [[trace * (a == b) - matrices[:, a, b] for b in self._axes] for a in self._axes]

    @property
    def inertia_tensor_eigvals(self) -> list[Column]:
        return [np.delete(self._variances, axis, 0).sum(axis=0) for axis in self._axes]

    @property
    def axis_major_length(self) -> Column:
        """The longest axis of the ellipse or ellipsoid that has the object's second moments."""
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
        return self.field("count") < self.field("area")

    @property
    def _source(self) -> CountedPixels:
        assert self.layout.intensities
        return self.layout.intensities

    def whole(self, name: str, *rest: int) -> Column:
        """A sum of intensities, from those of their digits."""
        if self.layout.is_float:
            return self.field(name, 0, *rest).view(F64)
        shifts = [f[1] for f in self.layout.fields if f[0] == name and f[2:] == rest]
        if len(shifts) == 1:
            return self.field(name, 0, *rest)
        total: Column = sum(
            self.field(name, shift, *rest).astype(object) << shift for shift in shifts
        )
        return total

    @property
    def key_ends(self) -> tuple[Column, Column]:
        """The keys of each label's least and greatest intensity."""
        keys = key_type(self._source.type)
        return (~self.field("least")).astype(keys).astype(U64), self.field("greatest").view(U64)

    def of_keys(self, keys: Column) -> Column:
        """Return intensities from their keys, or NaN for a label that has none."""
        type, is_empty = self._source.type, self.field("count") == 0
        keys, sign = keys.astype(key_type(type)), 1 << (8 * type.itemsize - 1)
        if self.layout.is_float:
            keys = np.where(keys >= sign, keys ^ sign, ~keys)
        elif type.kind == "i":
            keys ^= sign
        values = keys.view(type)
        if self._source.has_valid and not self.layout.is_float:
            values = values.astype(F64)
        if is_empty.any():
            values[is_empty] = np.nan
        return values

    @property
    def intensity_min(self) -> Column:
        return self.of_keys(self.key_ends[0])

    @property
    def intensity_max(self) -> Column:
        return self.of_keys(self.key_ends[1])

    @property
    def intensity_count(self) -> Column:
        return self.field("count").copy()

    @property
    def intensity_sum(self) -> Column:
        """Whole sums that int64 cannot hold stay Python's own integers."""
        sums, (least, most) = self.whole("total"), bounds(I64)
        is_vast = (
            sums.dtype == object and len(sums) and not least <= sums.min() <= sums.max() <= most
        )
        return sums if is_vast else sums.astype(F64 if self.layout.is_float else I64)

    @property
    def intensity_mean(self) -> Column:
        return self.whole("total").astype(F64) / self.field("count")

    @property
    def intensity_std(self) -> Column:
        return np.sqrt(self.intensity_variance)

    @property
    def intensity_variance(self) -> Column:
        count, squares = self.field("count"), self.whole("squares")
        if self.layout.is_float:
            variance = squares / count - (self.field("centred").view(F64) / count) ** 2
        else:
            variance = _covariance(count.astype(squares.dtype), [self.whole("total")] * 2, squares)
        return np.maximum(variance, 0)

    @property
    def centroid_weighted(self) -> list[Column]:
        total = self.whole("total").astype(F64)
        return [
            self.whole("weighted", a).astype(F64) / total * self._spacing[a] for a in self._axes
        ]
