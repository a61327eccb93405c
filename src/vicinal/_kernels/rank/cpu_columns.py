"""Ranks of bytes over a rectangle on the CPU, at a cost that does not grow with it.

Each column keeps a histogram, and a window's is the last one's plus one column and less another
(Perreault and Hébert 2007). Here they are cumulative, so a result is the number of bins that do not
exceed the rank. No step branches on a pixel.
"""

from __future__ import annotations

import functools
import math
import operator

from vicinal._compiler.ir import I64, U8, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    otherwise,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.parallel import across_lanes
from vicinal._kernels.rank.selection import Ranking, count_type, from_unsigned, to_unsigned
from vicinal._records import frozen

_BINS = 256
_LEAST_STRIP = 96  # pixels; their columns stay in L1


@frozen
class ColumnsKernel:
    fusion: Fusion
    type: Type
    column: Type  # of its counts
    window: Type
    varies: bool
    vector_bytes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"rank_by_columns_{self.fusion.label}"

    def write(self) -> None:
        strip, lanes = Strip(self.fusion, self.type, self.vector_bytes), self.vector_bytes
        count, halo = strip.width + parameter("halo_x", I64), parameter("halo_y", I64)
        lines = [scratch(self.type, SPILL_BYTES) + parameter("pitch", I64) * i for i in range(3)]
        entering, leaving, found = lines
        columns = scratch(self.column, parameter("columns_at", I64))
        for i in loop(0, count * _BINS, lanes):
            columns[i] = constant(0, self.column, lanes)
        for y in loop(0, strip.height + halo, name="y"):
            for layer in loop(0, parameter("layers", I64), name="layer"):
                strip.stage(y, entering, count, layer)
                with when(y > halo):
                    strip.stage(y - halo - 1, leaving, count, layer)
                    self._update(columns, count, entering, leaving)
                with otherwise():
                    self._update(columns, count, entering)
            with when(y >= halo):
                target = strip.target(y - halo, self.type)
                ranks = target.operand_rows[0] + strip.left if self.varies else None
                self._slide(columns, strip.width, ranks, found)
                for x in loop(0, strip.width, lanes, name="x"):
                    strip.emit(target, x, [(found + x).load(lanes)])

    def _update(self, columns: Pointer, count: Value, *lines: Pointer) -> None:
        """Add one row, and take any other away."""
        lanes = self.vector_bytes // self.column.itemsize
        for x in loop(0, count, name="x"):
            pixels = [to_unsigned(line[x]).cast(self.column) for line in lines]
            for first in range(0, _BINS, lanes):
                bins = constant(range(first, first + lanes), self.column, lanes)
                counts = columns + x * _BINS + first
                changes = ((bins >= pixel).cast(self.column) for pixel in pixels)
                counts.store(
                    functools.reduce(operator.sub, changes, counts.load(lanes) + next(changes))
                )

    def _slide(self, columns: Pointer, width: Value, ranks: Pointer | None, found: Pointer) -> None:
        lanes, channels = self.vector_bytes // self.window.itemsize, parameter("channels", I64)
        halo, firsts = parameter("halo_x", I64), range(0, _BINS, lanes)

        def column(x: Value) -> list[Value]:
            return [(columns + x * _BINS + first).load(lanes).cast(self.window) for first in firsts]

        for channel in loop(0, channels, name="channel"):
            with when(channel < width):
                totals = [Variable("total", constant(0, self.window, lanes)) for _ in firsts]
                for x in loop(channel, channel + halo, channels):
                    for total, counts in zip(totals, column(x), strict=True):
                        total.value += counts
                for x in loop(channel, width, channels, name="x"):
                    rank = ranks[x].cast(self.window) if ranks else parameter("rank", self.window)
                    passed = constant(0, self.window, lanes)
                    for total, last, first in zip(totals, column(x + halo), column(x), strict=True):
                        passed += ((whole := total.value + last) <= rank).cast(self.window)
                        total.value = whole - first
                    found[x] = from_unsigned(across_lanes(operator.add, passed).cast(U8), self.type)


def _counts(job: Job) -> tuple[Type, Type]:
    """The types of a column's and of a window's."""
    column, window = (
        U8 if cells < 256 else count_type(cells)
        for cells in (math.prod(job.window[:2]), math.prod(job.window))
    )
    return column, window


def launches(ranking: Ranking, job: Job, limits: Limits) -> list[Launch] | None:
    footprint, _, selection = ranking
    if footprint.mask is not None or selection.type.itemsize > 1:
        return None
    width = max(_LEAST_STRIP * job.channels, 2 * job.halo_x)
    bands = ceil_div(limits.cores, math.prod(StripTasks.of_about(job, width, job.height).grid))
    rows = min(max(8 * job.halo_y, _LEAST_STRIP), ceil_div(job.height, bands))
    strips = StripTasks.of_about(job, width, max(rows, job.halo_y // 2))
    column, window = _counts(job)
    count = int(strips.width) + job.halo_x
    pitch = row_pitch(count + limits.vector_bytes, U8)
    arguments = {"pitch": pitch, "columns_at": SPILL_BYTES + 3 * pitch, "rank": selection.rank}
    arguments |= strips.arguments() | {"layers": job.window[0]}
    size = arguments["columns_at"] + count * _BINS * column.itemsize
    kernel = ColumnsKernel(
        job.fusion, selection.type, column, window, selection.varies, limits.vector_bytes
    )
    return [Launch(kernel, strips.grid, arguments, size)]


def cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    """Return roughly the cycles for a pixel."""
    column, window = _counts(job)
    return (2 * column.itemsize * job.window[0] + 2 * window.itemsize) * _BINS / limits.vector_bytes
