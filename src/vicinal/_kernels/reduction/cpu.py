"""Sums, minima and maxima over any window, on the CPU.

Each table of the recipe is a ring of rows. For every input row, the kernel adds one row to each
table and then writes one row of output. The recipe is data, so one kernel serves every window.

Integer sums replace the vertical tables by a running total, which is exact for them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    buffer,
    constant,
    loop,
    parameter,
    scratch,
    select,
    when,
)
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.access import record
from vicinal._kernels.cpu.ring import fits_ring, ring_bytes
from vicinal._kernels.cpu.strip import (
    SPILL_BYTES,
    Strip,
    Strips,
    is_streamed,
    load_block,
    row_pitch,
)
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.method import Method
from vicinal._kernels.numbers import sum_type
from vicinal._kernels.pointwise.functions import Operation, combine
from vicinal._kernels.reduction import recipes
from vicinal._kernels.reduction.recipes import Recipe, Reduction

_TALLEST_PLAIN_SUM = 4
_LARGEST_CACHED_RING = 512 << 10  # bytes; past this, a pass for each axis is quicker
_CURSOR_LANES = 4


@dataclass(frozen=True)
class ReductionKernel:
    fusion: Fusion
    operation: Operation
    cell: Type  # of the tables
    result: Type
    running: bool
    lanes: int
    vectors: int  # of a register block
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"{'running_' * self.running}{self.operation}_{self.fusion.label}"

    def write(self) -> None:
        strip = Strip(self.fusion, self.cell, self.lanes, streaming=self.streaming)
        rings = _Cursors(self.cell)
        halo_y, inputs, tables = (parameter(name, I64) for name in ("halo_y", "inputs", "tables"))
        block = self.vectors * self.lanes
        totals = scratch(self.result, parameter("totals_at", I64))
        if self.running:
            for x in loop(0, len(self._shifts) * parameter("strip", I64), self.lanes):
                totals[x] = constant(0, self.result, self.lanes)

        for row in loop(0, strip.height + halo_y, name="row"):
            for table in loop(0, inputs, name="input"):
                layer, halo_x, _, _ = _table_fields(table)
                for part, shift in enumerate(self._shifts):
                    strip.stage(row, rings[table] + shift, strip.width + halo_x, layer, part)
            for table in loop(inputs, tables, name="table"):
                lag, halo_x, first, stop = _table_fields(table)
                with when(row >= lag):
                    into = rings[table]
                    for shift in self._shifts:
                        for x in loop(shift, strip.width + halo_x + shift, block):
                            for i, vector in enumerate(self._gather(rings, first, stop, x)):
                                into[x + i * self.lanes] = vector
            _, _, first, stop = _table_fields(tables)
            if self.running:
                self._slide(strip, totals, rings[first], rings[first + 1], row - halo_y)
            else:
                with when(row >= halo_y):
                    target = strip.target(row - halo_y, self.result)
                    for x, end in strip.blocks(row - halo_y, [target], block):
                        parts = [self._gather(rings, first, stop, x + s) for s in self._shifts]
                        strip.emit(target, x, [*zip(*parts, strict=True)], end)
            rings.advance()
        strip.finish()

    @property
    def _shifts(self) -> list[Index]:
        """Where each part's rings lie. A paired kernel has all of them twice."""
        return [0, parameter("cell_count", I64)] if self.fusion.is_paired else [0]

    def _block(self, pointer: Pointer) -> list[Value]:
        return load_block(pointer, self.vectors, self.lanes)

    def _gather(self, rings: _Cursors, first: Value, stop: Value, x: Value) -> list[Value]:
        totals = [Variable("total", vector) for vector in self._block(rings[first] + x)]
        for tap in loop(first + 1, stop, name="tap"):
            for total, vector in zip(totals, self._block(rings[tap] + x), strict=True):
                total.value = combine(self.operation, total.value, vector)
        return [total.value for total in totals]

    def _slide(self, strip: Strip, totals: Pointer, old: Pointer, new: Pointer, row: Value) -> None:
        """`totals` holds the window's rows but the newest, and loses the oldest after use."""
        lanes, starts = self.lanes, list[Index]([0, parameter("strip", I64)])
        parts = [
            (totals + at, old + s, new + s) for at, s in zip(starts, self._shifts, strict=False)
        ]

        def slid(x: Value, totals: Pointer, old: Pointer, new: Pointer) -> list[Value]:
            terms = zip(self._block(totals + x), self._block(new + x), strict=True)
            sums = [total + entering.cast(self.result) for total, entering in terms]
            for i, leaving in enumerate(self._block(old + x)):
                totals[x + i * lanes] = sums[i] - leaving.cast(self.result)
            return sums

        with when(row < 0):
            for x in loop(0, strip.width, lanes):
                for own, _, rows in parts:
                    own[x] = (own + x).load(lanes) + (rows + x).load(lanes).cast(self.result)
        with when(row >= 0):
            target = strip.target(row, self.result)
            for x, _ in strip.blocks(row, [target], self.vectors * lanes):
                strip.emit(target, x, [*zip(*(slid(x, *part) for part in parts), strict=True)])


def _table_fields(table: Value) -> Iterator[Value]:
    return record("table_fields", table, 4, I64)


class _Cursors:
    """Places in the rings that move down a row at a time: where tables write, then the taps."""

    def __init__(self, cell: Type) -> None:
        self._rings = scratch(cell, parameter("rings_at", I64))
        self._places = scratch(I64, SPILL_BYTES)
        self._count = parameter("cursors", I64)
        for i in loop(0, self._count, _CURSOR_LANES):
            self._places[i] = self._field(0, i)

    def _field(self, field: int, i: Value) -> Value:
        return (buffer("cursor_fields", I64) + (self._count * field + i)).load(_CURSOR_LANES)

    def __getitem__(self, cursor: Value | int) -> Pointer:
        return self._rings + self._places[cursor]

    def advance(self) -> None:
        for i in loop(0, self._count, _CURSOR_LANES):
            pitch, end, size = (self._field(field, i) for field in (1, 2, 3))
            place = (self._places + i).load(_CURSOR_LANES) + pitch
            self._places[i] = select(place < end, place, place - size)


class _Tap(NamedTuple):
    table: int
    row: int
    column: int


@dataclass
class _Table:
    taps: list[_Tap] = field(default_factory=list)
    lag: int = 0  # input rows that pass before its first row is ready
    halo_x: int = 0  # columns past the strip that it must cover
    depth: int = 1  # rows that its ring keeps
    layer: int = 0  # of the window, if it is an input


def _tables(
    layers: list[tuple[list[int], tuple[Recipe, ...]]], halo_y: int, channels: int
) -> list[_Table]:
    """The inputs, the tables of each layer's sweeps, and the output.

    Layers with the same cells, as a ball has in pairs, are combined first and then share tables.
    """
    tables = [_Table(layer=index) for same, _ in layers for index in same]
    inputs, output = iter(range(len(tables))), []

    def table_of(taps: list[_Tap]) -> int:
        tables.append(_Table(taps))
        return len(tables) - 1

    for same, sweeps in layers:
        gathered = [_Tap(next(inputs), 0, 0) for _ in same]
        for recipe in sweeps:
            is_input = len(same) == 1 and recipe is sweeps[0]
            last, gathered = gathered[0].table if is_input else table_of(gathered), []
            for level in recipe:
                if level.grow:
                    last = table_of([_Tap(last, y, x * channels) for y, x in level.grow])
                gathered += [_Tap(last, y, x * channels) for y, x in level.gather]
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


def _lay_out(tables: list[_Table], width: int, cell: Type) -> tuple[np.ndarray, np.ndarray, int]:
    """The fields of the tables, those of the cursors, and the number of cells in all rings."""
    pitches = [row_pitch(width + table.halo_x, cell) for table in tables]
    ends = np.cumsum([pitch * table.depth for pitch, table in zip(pitches, tables, strict=True)])

    def cursor(index: int, age: int, column: int) -> list[int]:
        pitch, end, depth = pitches[index], ends[index], tables[index].depth
        return [end - (depth - -age % depth) * pitch + column, pitch, end, depth * pitch]

    cursors = [cursor(index, 0, 0) for index in range(len(tables))]
    fields = []
    for table in tables:
        taps = len(cursors), len(cursors) + len(table.taps)
        fields.append([table.lag if table.taps else table.layer, table.halo_x, *taps])
        cursors += [cursor(i, table.lag - tables[i].lag - y, x) for i, y, x in table.taps]
    cursors += cursors[:1] * (-len(cursors) % _CURSOR_LANES)
    return np.array(fields, np.int64), np.array(cursors, np.int64).T, int(ends[-1])


def _is_running(operation: Operation, result: Type, height: int) -> bool:
    return operation == "sum" and result.kind != "f" and height > _TALLEST_PLAIN_SUM


def fits_one_pass(
    operation: Operation, window: tuple[int, ...], height: int, channels: int, type: Type
) -> bool:
    """A running sum reads just two rows of its ring. Other rings have to stay in the cache."""
    is_cached = ring_bytes(window, channels, type) <= _LARGEST_CACHED_RING
    fits = fits_ring(window, height, channels, type)
    return fits and (is_cached or _is_running(operation, type, window[0]))


def _by_tables(reduction: Reduction, job: Job, limits: Limits) -> list[Launch]:
    operation, footprint, type, result = reduction
    _, height, width = footprint.shape
    running = _is_running(operation, result, height)
    cell = result
    layers = [(same, recipes.sweeps(operation, layer)) for same, layer in footprint.layers()]
    if running:
        cell = sum_type(type, width) or result
        cell = cell if cell.itemsize < result.itemsize else result
        ends = (recipes.Level((), ((0, 0), (height - 1, 0))),)
        layers = [(same, (*sweeps[: width > 1], ends)) for same, sweeps in layers]
    tables = _tables(layers, height - 1, job.channels)
    lanes = limits.vector_bytes // cell.itemsize
    # Eight of the widest would overhang short rows, and eight that widen would spill.
    vectors = 8 if limits.vector_bytes <= 32 and cell == result else 4
    parts = len(job.fusion.parts)
    block, rows = vectors * lanes, parts * sum(table.depth for table in tables)
    streaming = is_streamed(job, limits, lanes, rows) and not running
    kernel = ReductionKernel(
        job.fusion, operation, cell, result, running, lanes, vectors, streaming
    )

    halos = 4 if footprint.mask is None else 2  # a mask's chords, most of its work, skip the halo
    strips = Strips.choose(
        job, limits, cell, block, rows, footprint.cost, halos=halos, streaming=streaming
    )
    table_fields, cursor_fields, cells = _lay_out(tables, int(strips.width) + block, cell)
    totals_at = round_up(SPILL_BYTES + cursor_fields[0].nbytes, CACHE_LINE)
    rings_at = round_up(totals_at + running * parts * strips.width * result.itemsize, CACHE_LINE)
    arguments = strips.arguments() | {
        "inputs": sum(not table.taps for table in tables),
        "tables": len(tables) - 1,
        "table_fields": table_fields,
        "cursors": cursor_fields.shape[1],
        "cursor_fields": cursor_fields,
        "totals_at": totals_at,
        "rings_at": rings_at,
        "cell_count": cells,
    }
    return [Launch(kernel, strips.grid, arguments, rings_at + parts * cells * cell.itemsize)]


METHODS = [Method("tables", _by_tables, lambda reduction, *_: reduction.footprint.cost)]
