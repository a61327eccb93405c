"""Sums, minima and maxima on the CPU, with the recipe compiled in.

One loop along a row fills every table. A table's newest row passes to the next table in registers,
and is stored only if later rows need it. Each table runs a few vectors ahead of those that read it,
which shuffle their taps out of its last vectors.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    constant,
    loop,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.cpu.strip import Strip
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.cpu.vectors import shifted
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div, round_up
from vicinal._kernels.pointwise.functions import Operation, combine
from vicinal._kernels.reduction import recipes
from vicinal._kernels.reduction.cpu_tables import Cursor, Cursors, Tables, slide
from vicinal._kernels.reduction.recipes import Footprint, Recipe, Reduction
from vicinal._records import frozen

_MOST_TAPS = 160
_VECTORS = 4  # of a block
_MOST_CARRIED = 3  # vectors of a table that stay in registers; older ones are loaded again


class _TableRead(NamedTuple):
    table: int
    column: int
    cursor: int | None  # None if it is in registers


class _TableStep(NamedTuple):
    """How one table is filled."""

    reads: tuple[_TableRead, ...]  # an input has none
    cursor: int | None  # where it is stored, if it is
    lead: int  # vectors by which it runs ahead of the output
    carried: int  # its last vectors, which the next block needs
    layer: int


@frozen
class CpuUnrolledKernel:
    fusion: Fusion
    operation: Operation
    cell: Type
    result: Type
    steps: tuple[_TableStep, ...]
    cursors: int
    running: bool
    lanes: int
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"unrolled_{'running_' * self.running}{self.operation}_{self.fusion.label}"

    @property
    def run_up(self) -> int:
        """The elements before a row in which the registers fill."""
        return round_up(max(step.lead for step in self.steps if step.reads), _VECTORS) * self.lanes

    def write(self) -> None:
        strip = Strip(self.fusion, self.cell, self.lanes, streaming=self.streaming)
        cursors, halo_y = Cursors(self.cell), parameter("halo_y", I64)
        parts, cells = range(len(self.fusion.parts)), parameter("cell_count", I64)
        totals, pitch = scratch(self.result, parameter("totals_at", I64)), parameter("pitch", I64)
        if self.running:  # what leaves the first windows has to be nothing
            _clear(totals, pitch * len(parts), self.lanes)
            _clear(cursors.start, cells * len(parts), self.lanes)

        for row in loop(0, strip.height + halo_y, name="row"):
            rings = [[cursors[i] + cells * part for i in range(self.cursors)] for part in parts]
            count = strip.width + parameter("halo_x", I64)
            for step, part in itertools.product(self.steps, parts):
                if not step.reads and step.cursor is not None:
                    strip.stage(row, rings[part][step.cursor], count, step.layer, part)
            carried = [[*map(self._registers, self.steps)] for _ in parts]
            target = strip.target(row - halo_y, self.result)
            for x in strip.blocks(row - halo_y, [target], _VECTORS * self.lanes, self.run_up):
                blocks = []
                for part in parts:
                    taps = self._fill_tables(rings[part], carried[part], x)
                    own = totals + pitch * part + parameter("before", I64) + x
                    blocks.append(
                        slide(own, *zip(*taps, strict=True))
                        if self.running
                        else self._reduced(taps)
                    )
                with when(row >= halo_y):
                    strip.emit(target, x, [*zip(*blocks, strict=True)], may_precede=True)
            cursors.advance()
        strip.finish()

    def _registers(self, step: _TableStep) -> list[Variable]:
        return [Variable("last", constant(0, self.cell, self.lanes)) for _ in range(step.carried)]

    def _fill_tables(
        self, rings: Sequence[Pointer], carried: Sequence[Sequence[Variable]], x: Value
    ) -> list[list[Value]]:
        """Add a block to each table. It gives the taps of each vector of the output."""
        lanes, newest = self.lanes, dict[int, list[Value]]()

        def tap(read: _TableRead, vector: int) -> Value:
            if read.cursor is not None:
                return (rings[read.cursor] + x + (vector * lanes + read.column)).load(lanes)
            first = self.steps[read.table].lead - self.steps[read.table].carried
            return shifted(newest[read.table], (vector - first) * lanes + read.column)

        def taps(step: _TableStep) -> list[list[Value]]:
            return [[tap(read, step.lead + i) for read in step.reads] for i in range(_VECTORS)]

        for index, step in enumerate(self.steps[:-1]):
            if not step.reads:
                continue
            block = self._reduced(taps(step))
            newest[index] = [*(each.value for each in carried[index]), *block]
            assign(carried[index], newest[index][_VECTORS:])
            if step.cursor is not None:
                for i, vector in enumerate(block, step.lead):
                    (rings[step.cursor] + x)[i * lanes] = vector
        return taps(self.steps[-1])

    def _reduced(self, taps: list[list[Value]]) -> list[Value]:
        return [functools.reduce(functools.partial(combine, self.operation), each) for each in taps]


def _clear(cells: Pointer, count: Value, lanes: int) -> None:
    for x in loop(0, count, lanes):
        cells[x] = constant(0, cells.type, lanes)


def _sweeps(is_exact: bool, operation: Operation, footprint: Footprint) -> tuple[Recipe, ...]:
    """A table in registers costs nothing, so along a row the runs may as well double."""
    sweeps, width = recipes.sweeps(operation, footprint), footprint.shape[1]
    if not is_exact or footprint.mask is not None or width < 4:
        return sweeps
    return recipes.doubling(operation, width), *sweeps[1:]


def _steps(tables: Tables, lanes: int) -> tuple[tuple[_TableStep, ...], list[Cursor]]:
    cursors, count = dict[Cursor, int](), len(tables.each)
    leads, tails, reads = [0] * count, [math.inf] * count, [tuple[_TableRead, ...]()] * count

    def cursor(table: int, age: int) -> int:
        return cursors.setdefault(Cursor(table, age), len(cursors))

    for index, table in reversed([*enumerate(tables.each)]):
        for other, _, column in tables.cursors(table):
            leads[other] = max(leads[other], leads[index] + ceil_div(column, lanes))
    for index, table in reversed([*enumerate(tables.each)]):
        for other, age, column in tables.cursors(table):
            is_far = leads[other] - leads[index] - column // lanes > _MOST_CARRIED
            is_stored = age or other < tables.inputs or is_far
            if not is_stored:
                tails[other] = min(tails[other], leads[index] + column // lanes)
            reads[index] += (_TableRead(other, column, cursor(other, age) if is_stored else None),)
    stored = {each.table for each in cursors}
    steps = (
        _TableStep(
            own, cursor(i, 0) if i in stored else None, lead, int(max(lead - tail, 0)), t.layer
        )
        for i, (t, own, lead, tail) in enumerate(zip(tables.each, reads, leads, tails, strict=True))
    )
    return tuple(steps), [*cursors]


def cost(reduction: Reduction, job: Job, limits: Limits) -> float:
    return reduction.footprint.cost / 2 if job.is_worth_unrolling else math.inf


def launches(reduction: Reduction, job: Job, limits: Limits) -> list[Launch] | None:
    operation, footprint, _, result = reduction
    if footprint.cost > 2 * _MOST_TAPS:
        return None
    tables = Tables.of(reduction, job.channels, functools.partial(_sweeps, result.kind != "f"))
    cell, lanes = tables.cell, limits.vector_bytes // tables.cell.itemsize
    (steps, cursors), parts = _steps(tables, lanes), len(job.fusion.parts)
    taps, carried = sum(len(step.reads) for step in steps), sum(step.carried for step in steps)
    if parts * taps > _MOST_TAPS or parts * carried > limits.vector_registers:
        return None

    is_stored, block = [step.cursor is not None for step in steps], _VECTORS * lanes
    rows = parts * sum(table.depth for table in itertools.compress(tables.each, is_stored))
    streaming, halos = is_streamed(job, limits, lanes, rows), 4 if footprint.mask is None else 2
    strips = StripTasks.choose(
        job, limits, cell, block, rows, footprint.cost, halos=halos, streaming=streaming
    )
    shape = steps, len(cursors), tables.is_running, lanes, streaming
    kernel = CpuUnrolledKernel(job.fusion, operation, cell, result, *shape)
    before = round_up(kernel.run_up + strips.overhang, lanes)
    after = round_up(int(strips.room) + block, lanes)
    widths = [after + (step.lead + 1) * lanes + job.halo_x * (not step.reads) for step in steps]
    widths = [width * stored for width, stored in zip(widths, is_stored, strict=True)]
    totals = (before + after) * result.itemsize
    arguments, size = tables.lay_out(job, cursors, widths, totals, before)
    arguments |= strips.arguments() | {"before": before, "pitch": before + after}
    return [Launch(kernel, strips.grid, arguments, size)]
