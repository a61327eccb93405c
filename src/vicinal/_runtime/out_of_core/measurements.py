"""The totals of each label: in one image, and merged over its blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I64, U64, Type
from vicinal._ir.regions import Box
from vicinal._kernels.measurement.moments import MAXIMA, Field, Layout, Measure
from vicinal._kernels.statistics.totals import Extremes, Pixels, Totals
from vicinal._records import frozen
from vicinal._runtime.out_of_core.driver import Future, Rows, Task
from vicinal._runtime.out_of_core.tables import run_starts
from vicinal._runtime.out_of_core.worker import Worker
from vicinal._runtime.storage import Shape

_Totals: TypeAlias = NDArray[np.uint64]

PIXELS_PER_SLOT = 128  # a table that large costs little beside reading the image
_GROWTH = 8  # of a table that has run out of slots
_COPIES = 4  # of a row, while tables are merged
_OF_FLOATS = "total", "weighted", "squares", "centred", "centre"


def rows_of(layout: Layout) -> Rows:
    return Rows(_COPIES * 8 * len(layout.fields))


def slots_of(
    run: Callable[..., NDArray[Any]],
    inputs: Sequence[Any],
    layout: Layout,
    room: int,
    worker: Worker,
) -> tuple[_Totals, bool]:
    """A row for each of the layout's fields and a column for each slot, and if those are hashed.

    `run` is like `Worker.run`. The inputs' batch axes come first, and `room` is the slots to try.
    """
    shape, type, rows = inputs[0].shape, inputs[0].dtype, rows_of(layout)
    every, terms = (*range(len(shape)),), Extremes.of(type)
    least, most = (
        run(Totals(terms.type, terms, Pixels(type, False)), every, inputs[0]).ravel().tolist()
    )
    needed = math.prod(shape[: -layout.ndim]) * (most - least + 1)
    limit = 2 * worker.most_rows(rows.bytes)
    while True:
        is_direct = needed <= (room := int(max(min(room, limit), 1)))
        capacity = _rounded_up(needed) if is_direct else room
        values = np.array(least, U64), (most - least + 1) * is_direct
        table = (
            run(Measure(I64, type, layout, capacity), every, *inputs, values=values)
            .ravel()
            .view(U64)
        )
        if not table[0]:
            return table[1:].reshape(-1, capacity), not is_direct
        worker.check_rows(room // 2 + 1, *rows)  # a hash table fills no sooner
        room = needed if needed <= min(math.prod(shape), limit) else room * _GROWTH


def _rounded_up(count: int) -> int:
    """To a few binary digits, so that images with about as many labels share a plan."""
    step = 1 << max(count.bit_length() - 4, 6)
    return -(-count // step) * step


@frozen
class Measurement:
    """Its inputs are labels, and perhaps intensities and their validity, with the batch axes first.

    Its tables have a row for each label of each image, in order.
    """

    shape: Shape
    labels: Type
    layout: Layout

    def memory(self, sides: Shape) -> int:
        return math.prod(sides) // PIXELS_PER_SLOT * rows_of(self.layout).bytes // 2

    def run(self, task: Task) -> Future:
        driver, boxes = task.driver, map(task.partition.box, task.partition)
        tables = (
            driver.call(self._summarise, driver.worker, box, *task.inputs[box]) for box in boxes
        )
        return driver.merged(self._merge, tables, rows_of(self.layout))

    def _columns(self, table: _Totals) -> dict[Field, NDArray[Any]]:
        pairs = zip(self.layout.fields, table.T, strict=True)
        return {
            f: c.view(F64) if self.layout.is_float and f[0] in _OF_FLOATS else c for f, c in pairs
        }

    def _summarise(self, worker: Worker, box: Box, *inputs: NDArray[Any]) -> _Totals:
        layout, room = self.layout, max(inputs[0].size // PIXELS_PER_SLOT, 64)
        slots, _ = slots_of(worker.run, inputs, layout, room, worker)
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
        return self._merge([table])

    def _merge(self, tables: list[_Totals]) -> _Totals:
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
