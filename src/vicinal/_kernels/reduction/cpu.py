"""Sums, minima and maxima over any window, on the CPU.

The tables are filled one after another. Their taps are data, so one kernel serves every window.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import record
from vicinal._kernels.cpu.ring import fits_ring, ring_bytes
from vicinal._kernels.cpu.strip import Strip, load_block
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.method import Method
from vicinal._kernels.pointwise.functions import Operation, combine
from vicinal._kernels.reduction import cpu_disks, cpu_unrolled, recipes
from vicinal._kernels.reduction.cpu_tables import Cursor, Cursors, Tables, is_running, slide
from vicinal._kernels.reduction.recipes import Reduction
from vicinal._records import frozen

_LARGEST_CACHED_RING = 512 << 10  # bytes; past this, a pass for each axis is quicker


@frozen
class CpuReductionKernel:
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
        rings = Cursors(self.cell)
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
                    for x in strip.blocks(row - halo_y, [target], block):
                        parts = [self._gather(rings, first, stop, x + s) for s in self._shifts]
                        strip.emit(target, x, [*zip(*parts, strict=True)])
            rings.advance()
        strip.finish()

    @property
    def _shifts(self) -> list[Index]:
        """Where each part's rings lie. A paired kernel has all of them twice."""
        return [0, parameter("cell_count", I64)] if self.fusion.is_paired else [0]

    def _block(self, pointer: Pointer) -> list[Value]:
        return load_block(pointer, self.vectors, self.lanes)

    def _gather(self, rings: Cursors, first: Value, stop: Value, x: Value) -> list[Value]:
        totals = [Variable("total", vector) for vector in self._block(rings[first] + x)]
        for tap in loop(first + 1, stop, name="tap"):
            for total, vector in zip(totals, self._block(rings[tap] + x), strict=True):
                total.value = combine(self.operation, total.value, vector)
        return [total.value for total in totals]

    def _slide(self, strip: Strip, totals: Pointer, old: Pointer, new: Pointer, row: Value) -> None:
        """Rows above the first output only enter the running totals."""
        lanes, starts = self.lanes, list[Index]([0, parameter("strip", I64)])
        parts = [
            (totals + at, old + s, new + s) for at, s in zip(starts, self._shifts, strict=False)
        ]

        def slid(x: Value, totals: Pointer, old: Pointer, new: Pointer) -> list[Value]:
            return slide(totals + x, self._block(old + x), self._block(new + x))

        with when(row < 0):
            for x in loop(0, strip.width, lanes):
                for own, _, rows in parts:
                    own[x] = (own + x).load(lanes) + (rows + x).load(lanes).cast(self.result)
        with when(row >= 0):
            target = strip.target(row, self.result)
            for x in strip.blocks(row, [target], self.vectors * lanes):
                strip.emit(target, x, [*zip(*(slid(x, *part) for part in parts), strict=True)])


def _table_fields(table: Value) -> Iterator[Value]:
    return record("table_fields", table, 4, I64)


def fits_one_pass(
    operation: Operation, window: tuple[int, ...], height: int, channels: int, type: Type
) -> bool:
    """A running sum reads just two rows of its ring. Other rings have to stay in the cache."""
    is_cached = ring_bytes(window, channels, type) <= _LARGEST_CACHED_RING
    fits = fits_ring(window, height, channels, type)
    return fits and (is_cached or is_running(operation, type, window[0]))


def _by_tables(reduction: Reduction, job: Job, limits: Limits) -> list[Launch]:
    operation, footprint, _, result = reduction
    tables = Tables.of(reduction, job.channels, recipes.sweeps)
    cell, running = tables.cell, tables.is_running
    lanes = limits.vector_bytes // cell.itemsize
    # Eight of the widest would overhang short rows, and eight that widen would spill.
    vectors = 8 if limits.vector_bytes <= 32 and cell == result else 4
    block, rows = vectors * lanes, len(job.fusion.parts) * sum(t.depth for t in tables.each)
    streaming = is_streamed(job, limits, lanes, rows) and not running
    kernel = CpuReductionKernel(
        job.fusion, operation, cell, result, running, lanes, vectors, streaming
    )

    halos = 4 if footprint.mask is None else 2  # a mask's chords, most of its work, skip the halo
    strips = StripTasks.choose(
        job, limits, cell, block, rows, footprint.cost, halos=halos, streaming=streaming
    )
    cursors, fields = [Cursor(index, 0) for index in range(len(tables.each))], []
    for table in tables.each:  # the cursors are where the tables write, and then their taps
        taps = len(cursors), len(cursors) + len(table.taps)
        fields.append([table.lag if table.taps else table.layer, table.halo_x, *taps])
        cursors += tables.cursors(table)
    widths = (int(strips.room) + block + table.halo_x for table in tables.each)
    arguments, size = tables.lay_out(job, cursors, widths, strips.width * result.itemsize)
    arguments |= {
        "inputs": tables.inputs,
        "tables": len(fields) - 1,
        "table_fields": np.array(fields, np.int64),
    }
    return [Launch(kernel, strips.grid, strips.arguments() | arguments, size)]


METHODS = [
    Method("disks", cpu_disks.launches, cpu_disks.cost, is_general=False),
    Method("unrolled", cpu_unrolled.launches, cpu_unrolled.cost, is_general=False),
    Method("tables", _by_tables, lambda reduction, *_: reduction.footprint.cost),
]
