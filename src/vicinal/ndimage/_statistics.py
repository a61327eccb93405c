"""SciPy's statistics of labels, from the totals that `measure` takes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import F64, U8, as_numpy, is_float, tabulate
from vicinal.ndimage._conventions import UnsupportedError, all_of, counted
from vicinal.ndimage._dispatch import Function, image_of, of_whole_images, whole


class _Groups:
    """The pixels that `labels` and `index` choose: one group, or an array of them."""

    def __init__(self, input: Any, labels: Any, index: Any) -> None:
        self.image, self.axes = vc.lazy(input), all_of(input)
        self.is_single = labels is None or index is None or np.isscalar(index)
        self._index = np.ones((), U8) if self.is_single else as_numpy(index, "index")
        everywhere = (self.image == self.image) | True
        if labels is None:
            self._labels: LazyImage = everywhere.astype(U8)
            return
        given = vc.lazy(whole(image_of(labels)))
        if np.broadcast_shapes(given.shape, self.image.shape) != self.image.shape:
            raise UnsupportedError("its labels are larger than its input")
        if self.is_single:
            given = given > 0 if index is None else given == index
        elif is_float(given.dtype) or self._index.dtype.kind not in "iu" or not self._index.ndim:
            raise UnsupportedError("its labels or its index are not arrays of integers")
        given = given.astype(counted(given.dtype))
        self._labels = (
            given if given.shape == self.image.shape else vc.where(everywhere, given, given)
        )

    def _by_group(self, measure: Callable[[LazyImage], Sequence[Any]]) -> tuple[list[Any], Any]:
        """Return some columns for each group, and whether it has pixels.

        `measure` takes labels, and gives their numbers and then the columns.
        """
        parts = [(self._labels, self._index)]
        if (self._index == 0).any():
            parts.append(((self._labels == 0).astype(U8), (self._index == 0).astype(U8)))
        found, columns = np.zeros(self._index.shape, bool), list[Any]()
        for labels, index in parts:
            numbers, *own = measure(labels)
            columns = columns or [np.zeros(index.shape, each.dtype) for each in own]
            if len(numbers):
                rows = np.minimum(np.searchsorted(numbers, index), len(numbers) - 1)
                is_there = numbers[rows] == index
                pairs = zip(own, columns, strict=True)
                columns, found = (
                    [np.where(is_there, a[rows], b) for a, b in pairs],
                    found | is_there,
                )
        return columns, found

    def columns(self, name: str) -> tuple[list[Any], Any, Any]:
        """A property's columns, whether each group has pixels, and whether one of those is NaN."""
        names = "label", "area", "intensity_count", name
        (area, count, *columns), found = self._by_group(
            lambda labels: [*tabulate(labels, self.image, *names).values()]
        )
        return columns, found, count < area

    def places(self, name: str) -> Any:
        """Return the position of each group's least or greatest pixel."""
        image, shape = self.image, self.image.shape
        if is_float(image.dtype) and np.isnan(image).max().compute():
            raise UnsupportedError("its input holds NaN")
        lines = np.indices(shape, sparse=True)
        steps = (line * math.prod(shape[axis + 1 :]) for axis, line in enumerate(lines))
        flat = functools.reduce(operator.add, steps, (image != image).astype(np.int64))

        def measure(labels: LazyImage) -> list[Any]:
            numbers, extremes = tabulate(labels, image, "label", name).values()
            is_extreme = image == vc.map_labels(labels, numbers, extremes, axes=self.axes)
            which = "intensity_min" if self.is_single else name
            return [*tabulate(vc.where(is_extreme, labels, 0), flat, "label", which).values()]

        (places,), found = self._by_group(measure)
        if self.is_single and not found:
            raise ValueError("zero-size array: no pixel has that label")
        positions = np.unravel_index(places.ravel(), shape)
        return (
            tuple(each[0] for each in positions)
            if self.is_single
            else [*zip(*positions, strict=True)]
        )

    def histograms(self, edges: NDArray[np.float64]) -> Any:
        """Return NumPy's counts for each group, and None for one without pixels."""
        values, count = self.image.astype(F64), len(edges) - 1
        near = np.clip(
            np.floor((values - edges[0]) * (count / (edges[-1] - edges[0]))), 0, count - 1
        ).astype(np.int32)
        low, high = (
            vc.map_labels(near, np.arange(count), e, axes=self.axes)
            for e in (edges[:-1], np.append(edges[1:-1], np.inf))
        )
        bins = near + 1 - (values < low).astype(np.int32) + (values >= high).astype(np.int32)
        bins = vc.where((values >= edges[0]) & (values <= edges[-1]), bins, count + 1)

        def measure(labels: LazyImage) -> list[Any]:
            owners, cells, areas = vc.overlaps(labels, bins, spacing=1, axes=self.axes).values()
            numbers, rows = np.unique(owners, return_inverse=True)
            counts, listed = (
                np.zeros((len(numbers), count + 1), np.int64),
                np.empty(len(numbers), object),
            )
            counts[rows, cells - 1] = areas
            listed[:] = [*counts[:, :-1]]
            return [numbers, listed]

        (counts,), found = self._by_group(measure)
        counts[~found] = None
        return counts[()] if not self.is_single or not found else counts[()].astype(np.int64)

    def floats(self, name: str, if_absent: float) -> list[Any]:
        columns, found, has_nan = self.columns(name)
        return [
            np.where(has_nan, np.nan, np.where(found, each, if_absent)).astype(F64)[()]
            for each in columns
        ]


def _statistic(name: str, finish: Callable[[_Groups], Any]) -> Function:
    def run(input: Any, labels: Any = None, index: Any = None) -> Any:
        return finish(_Groups(input, labels, index))

    return of_whole_images(run, name=name)


def _sum(groups: _Groups) -> Any:
    """One group's has the type that NumPy gives it."""
    type = np.zeros(1, groups.image.dtype).sum().dtype if groups.is_single else F64
    if is_float(type):
        return groups.floats("intensity_sum", 0)[0].astype(type)
    return np.array(int(groups.columns("intensity_sum")[0][0]) % 2**64, np.uint64).astype(type)[()]


def _extreme(groups: _Groups, name: str) -> Any:
    """Among several groups SciPy sorts, which puts NaN last."""
    (values,), found, has_nan = groups.columns(name)
    if groups.is_single and not found:
        raise ValueError("zero-size array: no pixel has that label")
    if has_nan.any() and (groups.is_single or name == "intensity_max"):
        values = np.where(has_nan, np.nan, values)
    return values[()]


def _median(groups: _Groups) -> Any:
    (values,), found, has_nan = groups.columns("intensity_median")
    if has_nan.any() or not found.all():
        raise UnsupportedError("a group is empty, or holds NaN")
    return values.astype(groups.image.dtype if is_float(groups.image.dtype) else F64)[()]


def _extrema(groups: _Groups) -> Any:
    names = "intensity_min", "intensity_max"
    return *(_extreme(groups, name) for name in names), *map(groups.places, names)


def _centre(groups: _Groups) -> Any:
    places = groups.floats("centroid_weighted", np.nan)
    return tuple(places) if groups.is_single else [*map(tuple, np.transpose(places))]


sum_labels, sum = _statistic("sum_labels", _sum), _statistic("sum", _sum)
mean = _statistic("mean", lambda groups: groups.floats("intensity_mean", np.nan)[0])
variance = _statistic("variance", lambda groups: groups.floats("intensity_variance", np.nan)[0])
standard_deviation = _statistic(
    "standard_deviation", lambda groups: groups.floats("intensity_std", np.nan)[0]
)
minimum = _statistic("minimum", lambda groups: _extreme(groups, "intensity_min"))
maximum = _statistic("maximum", lambda groups: _extreme(groups, "intensity_max"))
center_of_mass = _statistic("center_of_mass", _centre)
minimum_position = _statistic("minimum_position", lambda groups: groups.places("intensity_min"))
maximum_position = _statistic("maximum_position", lambda groups: groups.places("intensity_max"))
median, extrema = _statistic("median", _median), _statistic("extrema", _extrema)


@of_whole_images
def histogram(
    input: Any, min: Any, max: Any, bins: Any, labels: Any = None, index: Any = None
) -> Any:
    if not (bins >= 1 and -np.inf < min < max < np.inf) or (labels is None and index is not None):
        raise UnsupportedError("it has no bins, or an index without labels")
    return _Groups(input, labels, index).histograms(np.linspace(min, max, bins + 1))
