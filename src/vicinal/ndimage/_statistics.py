"""SciPy's statistics of labels, from the totals that `measure` takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import F64, U8, as_numpy, is_float, tabulate
from vicinal.ndimage._conventions import UnsupportedError, all_of, counted
from vicinal.ndimage._dispatch import Function, image_of, of_whole_images, whole


class _Groups:
    """The pixels that `labels` and `index` choose: one group, or an array of them."""

    def __init__(self, input: Any, labels: Any, index: Any) -> None:
        self.image, self._axes = vc.lazy(input), all_of(input)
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

    def columns(self, name: str) -> tuple[list[Any], Any, Any]:
        """A property's columns, whether each group has pixels, and whether one of those is NaN."""
        parts = [(self._labels, self._index)]
        if (self._index == 0).any():
            parts.append(((self._labels == 0).astype(U8), (self._index == 0).astype(U8)))
        found, columns = np.zeros(self._index.shape, bool), list[Any]()
        for labels, index in parts:
            needed = [name.replace("variance", "std")]
            table, _ = tabulate(labels, self.image, needed, 1, {"axes": self._axes})
            own = [*table.columns([name]).values(), table.has_missing]
            columns = columns or [np.zeros(index.shape, each.dtype) for each in own]
            if len(numbers := table.label):
                rows = np.minimum(np.searchsorted(numbers, index), len(numbers) - 1)
                is_there = numbers[rows] == index
                columns = [
                    np.where(is_there, new[rows], old)
                    for new, old in zip(own, columns, strict=True)
                ]
                found = found | is_there
        return columns[:-1], found, columns[-1]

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
