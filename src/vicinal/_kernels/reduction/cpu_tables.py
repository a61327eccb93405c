"""The tables of a recipe as rings of rows in a CPU thread's scratch memory.

For every input row, a kernel adds one row to each table, and the last table is its output. Integer
sums replace the vertical tables by a running total, which is exact for them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import Pointer, Value, buffer, loop, parameter, scratch, select
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.strip import SPILL_BYTES, row_pitch
from vicinal._kernels.job import Job, round_up
from vicinal._kernels.numbers import sum_type
from vicinal._kernels.pointwise.functions import Operation
from vicinal._kernels.reduction.recipes import Footprint, Level, Recipe, Reduction
from vicinal._records import frozen

_TALLEST_PLAIN_SUM = 4
_CURSOR_LANES = 4


def slide(totals: Pointer, leaving: Iterable[Value], entering: Iterable[Value]) -> list[Value]:
    """The sums of some vectors of windows, from their running totals.

    `totals` holds each window's rows but the newest, and loses the oldest after use.
    """
    sums = []
    for i, (old, new) in enumerate(zip(leaving, entering, strict=True)):
        total = totals + i * new.lanes
        sums.append(total.load(new.lanes) + new.cast(totals.type))
        total.store(sums[-1] - old.cast(totals.type))
    return sums


class Tap(NamedTuple):
    table: int
    row: int
    column: int


class Cursor(NamedTuple):
    """A place in a ring, which moves down a row at a time."""

    table: int
    age: int  # rows above the newest
    column: int = 0


@dataclass
class RunTable:
    taps: list[Tap] = field(default_factory=list)
    lag: int = 0  # input rows that pass before its first row is ready
    halo_x: int = 0  # columns past the strip that it must cover
    depth: int = 1  # rows that its ring keeps
    layer: int = 0  # of the window, if it is an input


def is_running(operation: Operation, result: Type, height: int) -> bool:
    return operation == "sum" and result.kind != "f" and height > _TALLEST_PLAIN_SUM


@frozen
class Tables:
    """The inputs, the tables of each layer's sweeps, and the output."""

    each: list[RunTable]
    cell: Type
    is_running: bool  # then the output's taps are the window's oldest row and its newest

    @classmethod
    def of(
        cls,
        reduction: Reduction,
        channels: int,
        sweeps: Callable[[Operation, Footprint], tuple[Recipe, ...]],
    ) -> Tables:
        operation, footprint, type, result = reduction
        _, height, width = footprint.shape
        layers = [(same, sweeps(operation, layer)) for same, layer in footprint.layers()]
        if not is_running(operation, result, height):
            return cls(_linked(layers, height - 1, channels), result, False)
        cell, ends = sum_type(type, width) or result, (Level((), ((0, 0), (height - 1, 0))),)
        layers = [(same, (*own[: width > 1], ends)) for same, own in layers]
        cell = cell if cell.itemsize < result.itemsize else result
        return cls(_linked(layers, height - 1, channels), cell, True)

    @property
    def inputs(self) -> int:
        return sum(not table.taps for table in self.each)

    def cursors(self, table: RunTable) -> list[Cursor]:
        """Return the places at which a table's taps read."""
        return [Cursor(i, table.lag - self.each[i].lag - y, x) for i, y, x in table.taps]

    def lay_out(
        self, job: Job, cursors: list[Cursor], widths: Iterable[int], totals: int, before: int = 0
    ) -> tuple[dict[str, Any], int]:
        """The arguments of `Cursors`, and the bytes of scratch memory.

        Each table's rows have one of the `widths`, or none, and room for so many cells `before`
        them. `totals` are the bytes of a row of running totals.
        """
        pitches = [width and row_pitch(before + width, self.cell) for width in widths]
        ends = np.cumsum([p * table.depth for p, table in zip(pitches, self.each, strict=True)])

        def fields(index: int, age: int, column: int) -> list[int]:
            pitch, end, depth = pitches[index], ends[index], self.each[index].depth
            return [
                end - (depth - -age % depth) * pitch + before + column,
                pitch,
                end,
                depth * pitch,
            ]

        cursors = cursors + cursors[:1] * (-len(cursors) % _CURSOR_LANES)
        totals_at = round_up(SPILL_BYTES + 8 * len(cursors), CACHE_LINE)
        parts, cells = len(job.fusion.parts), int(ends[-1])
        rings_at = round_up(totals_at + self.is_running * parts * totals, CACHE_LINE)
        arguments = {
            "cursors": len(cursors),
            "cursor_fields": np.array([fields(*cursor) for cursor in cursors], np.int64).T,
            "totals_at": totals_at,
            "rings_at": rings_at,
            "cell_count": cells,
        }
        return arguments, rings_at + parts * cells * self.cell.itemsize


def _linked(
    layers: list[tuple[list[int], tuple[Recipe, ...]]], halo_y: int, channels: int
) -> list[RunTable]:
    """Layers with the same cells, as a ball has in pairs, are combined first and share tables."""
    tables = [RunTable(layer=index) for same, _ in layers for index in same]
    inputs, output = iter(range(len(tables))), []

    def table_of(taps: list[Tap]) -> int:
        tables.append(RunTable(taps))
        return len(tables) - 1

    for same, sweeps in layers:
        gathered = [Tap(next(inputs), 0, 0) for _ in same]
        for recipe in sweeps:
            is_input = len(same) == 1 and recipe is sweeps[0]
            last, gathered = gathered[0].table if is_input else table_of(gathered), []
            for level in recipe:
                if level.grow:
                    last = table_of([Tap(last, y, x * channels) for y, x in level.grow])
                gathered += [Tap(last, y, x * channels) for y, x in level.gather]
        output += gathered
    table_of(output)
    for table in tables:
        table.lag = max((tables[tap.table].lag + tap.row for tap in table.taps), default=0)
    tables[-1].lag = halo_y  # more than its taps need, if the last rows of a mask are empty
    for table in reversed(tables):
        for tap in table.taps:
            read = tables[tap.table]
            read.halo_x = max(read.halo_x, table.halo_x + tap.column)
            read.depth = max(read.depth, table.lag - read.lag - tap.row + 1)
    return tables


class Cursors:
    """Where each cursor now is, inside the kernel."""

    def __init__(self, cell: Type) -> None:
        self.start = scratch(cell, parameter("rings_at", I64))
        self._places = scratch(I64, SPILL_BYTES)
        self._count = parameter("cursors", I64)
        for i in loop(0, self._count, _CURSOR_LANES):
            self._places[i] = self._field(0, i)

    def _field(self, field: int, i: Value) -> Value:
        return (buffer("cursor_fields", I64) + (self._count * field + i)).load(_CURSOR_LANES)

    def __getitem__(self, cursor: Value | int) -> Pointer:
        return self.start + self._places[cursor]

    def advance(self) -> None:
        for i in loop(0, self._count, _CURSOR_LANES):
            pitch, end, size = (self._field(field, i) for field in (1, 2, 3))
            place = (self._places + i).load(_CURSOR_LANES) + pitch
            self._places[i] = select(place < end, place, place - size)
