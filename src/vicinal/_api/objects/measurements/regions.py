"""The labelled objects that a measurement is given, and the passes that it can ask for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vicinal._api.lazy import LazyImage
from vicinal._api.objects.measurements.totals import LabelTotals
from vicinal._api.objects.tables import ENDS, STARTS, Column, TableCall, run_ends
from vicinal._compiler.ir import U64
from vicinal._forks import cached_property
from vicinal._kernels.blocks.tables import PairIndex, order_by, run_starts
from vicinal._kernels.measurement.moments import TableLayout
from vicinal._kernels.measurement.table import Measurement
from vicinal._kernels.statistics.totals import CountedPixels
from vicinal._runtime import specialise

_Shared = TypeVar("_Shared")


class ObjectRuns(NamedTuple):
    """The runs of pixels along the last axis, in the order of their objects and then in C order."""

    objects: Column  # each one's row in the table
    lines: Column  # counted within its image
    starts: Column
    stops: Column


class Regions:
    """Labels, perhaps with an image and its validity. Each pass is made when first needed."""

    def __init__(
        self, call: TableCall, spacing: Sequence[float], layout: TableLayout, *images: LazyImage
    ) -> None:
        self.call, self.spacing, self.images, self.labels = call, spacing, images, images[0]
        self.ndim, self._layout, self._shared = call.ndim, layout, dict[Any, Any]()
        self._latest: LabelTotals | None = None

    def _totals(self, layout: TableLayout, *images: LazyImage) -> LabelTotals:
        call, type = self.call, self.labels.dtype
        table, is_hashed = np.empty((len(layout.fields), 0), U64), False
        if self.labels.size:
            measurement = Measurement(call.shape, type, layout, specialise.tuning.least_table)
            found, is_whole = call.table(measurement, *images)
            table, is_hashed = found if is_whole else (found.T, False)
        self._latest = LabelTotals(table, is_hashed, layout, type, self.spacing, call.pixels)
        return self._latest

    @cached_property
    def totals(self) -> LabelTotals:
        return self._totals(self._layout, *self.images[: None if self._layout.intensities else 1])

    @property
    def rows(self) -> LabelTotals:
        """The first totals that were taken. All of them list the same images and labels."""
        return self._latest or self.totals

    def __len__(self) -> int:
        return len(self.rows.images)

    def shared(self, work: Callable[[Regions], _Shared]) -> _Shared:
        """Do some work once for all the measurements that need it."""
        if work not in self._shared:
            self._shared[work] = work(self)
        result: _Shared = self._shared[work]
        return result

    def around(self, function: Callable[..., Any], *arguments: Any, **own: Any) -> Any:
        """Apply a stencil along the measured axes, past which there is only background."""
        return function(*arguments, axes=self.call.last_axes, mode="constant", **own)

    def summed(self, integers: LazyImage, parts: LazyImage | None = None) -> Column:
        """Return the sum of some integers over each object, or over a part that each one has."""
        pixels = CountedPixels(integers.dtype, False)
        layout = TableLayout(self.ndim, False, pixels, False, False, is_lean=True)
        return self._totals(layout, self.labels if parts is None else parts, integers).intensity_sum

    @cached_property
    def runs(self) -> ObjectRuns:
        marks, width = run_ends(self.call, self.labels), self.call.sides[-1]
        places, marks, (labels,) = self.call.listed("the ends of objects' rows", marks, self.labels)
        first, last = (np.flatnonzero(marks & each > 0) for each in (STARTS, ENDS))
        firsts, lasts = places[first], places[last]
        images, within = np.divmod(firsts, self.call.pixels)
        index = PairIndex(self.totals.images, self.totals.label)
        objects = index.find(images, labels[first].astype(self.totals.label.dtype))[0]
        order = order_by([objects])
        lines, starts = np.divmod(within[order], max(width, 1))
        return ObjectRuns(objects[order], lines, starts, starts + (lasts - firsts)[order] + 1)

    @cached_property
    def spans(self) -> ObjectRuns:
        """One run for each line of each object, from its first pixel to its last."""
        objects, lines, starts, stops = self.runs
        firsts = run_starts([objects, lines])
        lasts = np.append(firsts, len(lines))[1:] - 1
        return ObjectRuns(objects[firsts], lines[firsts], starts[firsts], stops[lasts])
