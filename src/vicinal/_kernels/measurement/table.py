"""The totals of each label: in one image, and merged over its blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I64, U64, Type
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.rule import Rows, Worker
from vicinal._kernels.blocks.tables import Tabulation, grown, run_starts
from vicinal._kernels.measurement.moments import MAXIMA, Field, Measure, TableLayout
from vicinal._kernels.statistics.totals import CountedPixels, extremes_of
from vicinal._records import frozen

_Totals: TypeAlias = NDArray[np.uint64]

_PIXELS_PER_SLOT = 128  # a table that large costs little beside reading the image
_GROWTH = 8  # of a table that has run out of slots
_COPIES = 4  # of a row, while tables are merged
_OF_FLOATS = "total", "weighted", "squares", "centred", "centre"


@frozen
class Measurement(Tabulation):
    """Totals of labels, and perhaps of intensities with a validity. The batch axes come first.

    Its tables have a row for each label of each image, in order.
    """

    shape: Shape
    labels: Type
    layout: TableLayout
    least_slots: int  # that are first tried for a whole image

    @property
    def rows(self) -> Rows:
        return Rows(_COPIES * 8 * len(self.layout.fields))

    def memory(self, sides: Shape) -> int:
        return math.prod(sides) // _PIXELS_PER_SLOT * self.rows.bytes // 2

    def of_whole(self, worker: Worker, *inputs: Any) -> tuple[_Totals, bool]:
        return self._slots(worker, inputs, self.least_slots)

    def _slots(self, worker: Worker, inputs: Sequence[Any], room: int) -> tuple[_Totals, bool]:
        """Return a row for each field and a column for each slot, and whether those are hashed."""
        shape, type, layout = inputs[0].shape, self.labels, self.layout
        every = (*range(len(shape)),)
        least, most = (
            worker.run(extremes_of(CountedPixels(type, False)), every, inputs[0]).ravel().tolist()
        )
        needed = math.prod(shape[: -layout.ndim]) * (most - least + 1)
        limit = 2 * worker.most_rows(self.rows.bytes)

        def attempt(capacity: int) -> tuple[tuple[_Totals, bool], int]:
            values = np.array(least, U64), (most - least + 1) * (is_direct := needed <= capacity)
            measure = Measure(I64, type, layout, capacity)
            table = worker.run(measure, every, *inputs, values=values).ravel().view(U64)
            is_dense = needed <= min(math.prod(shape), limit)
            more = needed if is_dense else int(max(min(capacity * _GROWTH, limit), capacity + 1))
            return (table[1:].reshape(-1, capacity), not is_direct), more if table[0] else 0

        room = max(room, math.prod(shape) // _PIXELS_PER_SLOT)
        return grown(attempt, int(max(min(room, needed, limit), 1)), worker, self.rows)

    def _columns(self, table: _Totals) -> dict[Field, NDArray[Any]]:
        pairs = zip(self.layout.fields, table.T, strict=True)
        return {
            f: c.view(F64) if self.layout.is_float and f[0] in _OF_FLOATS else c for f, c in pairs
        }

    def summarise(self, worker: Worker, box: Box, *inputs: NDArray[Any]) -> _Totals:
        layout, (slots, _) = self.layout, self._slots(worker, inputs, 1)
        column = self._columns(table := slots.compress(slots[0] != 0, axis=1).T)
        places = np.unravel_index(column["owner",].view(I64) - 1, inputs[0].shape)
        moved = [place + span.start for place, span in zip(places, box, strict=True)]
        column["owner",][:] = np.ravel_multi_index(moved, self.shape) + 1

        # From the block's corner to the image's. Whole sums wrap, as they do on the device.
        starts = [span.start for span in box[-layout.ndim :]]
        with np.errstate(all="ignore"):
            for (name, *rest), own in reversed(column.items()):  # products before their sums
                if name == "product":
                    (a, b), area = rest, column["area",]
                    own += starts[a] * column["sum", b] + starts[b] * (
                        column["sum", a] + starts[a] * area
                    )
                elif name == "weighted":
                    own += starts[rest[1]] * column["total", rest[0]]
                elif name == "sum":
                    own += starts[rest[0]] * column["area",]
                elif name in ("low", "high"):
                    own[:] = own + starts[rest[0]] if name == "high" else own - starts[rest[0]]
        return self.merge([table])

    def merge(self, tables: list[_Totals]) -> _Totals:
        column = self._columns(np.concatenate([table.T for table in tables], axis=1).T)
        images = (column["owner",] - 1) // math.prod(self.shape[-self.layout.ndim :])
        labels = column["label",].view(U64 if self.labels == U64 else I64)
        order = np.lexsort((column.get(("count",), labels) == 0, labels, images))
        starts = run_starts([labels[order], images[order]])
        with np.errstate(all="ignore"):
            if ("centre",) in column:
                _recentre(column, order, starts)
            merged = np.empty((len(column), len(starts)), U64).T
            for field, own in self._columns(merged).items():
                combine = np.maximum if field[0] in (*MAXIMA, "owner", "label") else np.add
                combine.reduceat(column[field][order], starts, out=own)
        return merged


def _recentre(column: dict[Field, NDArray[Any]], order: NDArray[Any], starts: NDArray[Any]) -> None:
    """Take each label's sums of floats about the centre of its first part."""
    centres, count = np.empty(len(order)), column["count",]
    centres[order] = np.repeat(column["centre",][order[starts]], np.diff(starts, append=len(order)))
    apart = np.where(count > 0, column["centre",] - centres, 0)
    column["squares", 0] += apart * (2 * column["centred",] + count * apart)
    column["centred",] += count * apart
    column["centre",][:] = centres
