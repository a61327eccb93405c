"""Ranks of bytes over a rectangle on the CPU, at a cost that does not grow with it.

Each column keeps a histogram, and a window's is the last one's plus one column and less another.
A coarse histogram finds the result's upper four bits. Only the fine one of that bin is brought up
to date, and finds the rest (Perreault and Hébert 2007). Here both are cumulative, so a digit is the
number of bins that do not exceed the rank.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from vicinal._compiler.ir import I64, U8, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    bits_of,
    buffer,
    constant,
    count_ones,
    loop,
    minimum,
    otherwise,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div, round_up
from vicinal._kernels.rank.selection import Ranking, count_type, from_unsigned, to_unsigned
from vicinal._records import frozen

_BINS = 16  # of each histogram
_LEAST_STRIP, _LEAST_BAND = 256, 96  # pixels
_HALOS = 6  # in a strip's width, since each row starts its sums afresh


def _bins_up_to(counts: Value, rank: Value) -> Value:
    return minimum(count_ones(bits_of(counts <= rank)).cast(I64), _BINS - 1)


class _ColumnCounts:
    """The histograms of a strip's columns. Those of a bin lie together, and last the coarse."""

    def __init__(self, type: Type) -> None:
        self._start, self._pitch = (
            scratch(type, parameter("columns_at", I64)),
            parameter("bin_pitch", I64),
        )
        for i in loop(0, (_BINS + 1) * self._pitch, _BINS):
            self._start[i] = constant(0, type, _BINS)

    def at(self, bin: Index, x: Value) -> Pointer:
        return self._start + self._pitch * bin + x * _BINS

    def change(self, x: Value, pixel: Value, how: Callable[[Value, Value], Value]) -> None:
        """Add a pixel to a column, or subtract it."""
        upper, lower = (pixel := to_unsigned(pixel).cast(I64)) >> 4, pixel & (_BINS - 1)
        for counts, digit in ((self.at(_BINS, x), upper), (self.at(upper, x), lower)):
            step = (buffer("steps", counts.type) + digit * _BINS).load(_BINS)
            counts.store(how(counts.load(_BINS), step))


class _WindowCounts:
    """The histograms of a window that slides along a row. Each total lacks the last column."""

    def __init__(self, columns: _ColumnCounts, type: Type, first: Value) -> None:
        self._columns, self._type = columns, type
        self._halo, self._step = parameter("halo_x", I64), parameter("channels", I64)
        self._places = scratch(I64, SPILL_BYTES)  # of each fine total's window
        self._fine = scratch(type, SPILL_BYTES + _BINS * I64.itemsize)
        self._below = self._fine + _BINS * _BINS  # the pixels in all lower bins
        self._places.store((first - self._halo - 1).splat(_BINS))
        self._below.store(constant(0, type))
        self._coarse = Variable("coarse", self._summed(_BINS, first))

    def _column(self, bin: Index, x: Value) -> Value:
        return self._columns.at(bin, x).load(_BINS).cast(self._type)

    def _summed(self, bin: Index, first: Value) -> Value:
        total = Variable("total", constant(0, self._type, _BINS))
        for x in loop(first, first + self._halo, self._step):
            total.value += self._column(bin, x)
        return total.value

    def _slid(self, bin: Index, x: Value, total: Variable) -> Value:
        """Return the histogram of the window at `x`, and move its total on."""
        whole = total.value + self._column(bin, x + self._halo)
        total.value = whole - self._column(bin, x)
        return whole

    def select(self, x: Value, rank: Value) -> Value:
        (self._below + 1).store(coarse := self._slid(_BINS, x, self._coarse))
        bin = _bins_up_to(coarse, rank)
        kept, place = self._fine + bin * _BINS, self._places[bin]
        total = Variable("fine", kept.load(_BINS))
        with when(place.differs(x)):
            with when(2 * (x - place) > self._halo):
                total.value = self._summed(bin, x)
            with otherwise():
                for missed in loop(place, x, self._step):
                    self._slid(bin, missed, total)
        fine = self._slid(bin, x, total)
        kept.store(total.value)
        self._places[bin] = x + self._step
        return (bin * _BINS + _bins_up_to(fine, rank - self._below[bin])).cast(U8)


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
        lines = [
            scratch(self.type, parameter("lines_at", I64)) + parameter("pitch", I64) * i
            for i in range(3)
        ]
        entering, leaving, found = lines
        columns = _ColumnCounts(self.column)
        for y in loop(0, strip.height + halo, name="y"):
            for layer in loop(0, parameter("layers", I64), name="layer"):
                strip.stage(y, entering, count, layer)
                for x in loop(0, count, name="x"):
                    columns.change(x, entering[x], operator.add)
                with when(y > halo):
                    strip.stage(y - halo - 1, leaving, count, layer)
                    for x in loop(0, count, name="x"):
                        columns.change(x, leaving[x], operator.sub)
            with when(y >= halo):
                target = strip.target(y - halo, self.type)
                ranks = target.operand_rows[0] + strip.left if self.varies else None
                self._slide(columns, strip.width, ranks, found)
                for x in loop(0, strip.width, lanes, name="x"):
                    strip.emit(target, x, [(found + x).load(lanes)])

    def _slide(
        self, columns: _ColumnCounts, width: Value, ranks: Pointer | None, found: Pointer
    ) -> None:
        channels = parameter("channels", I64)
        for channel in loop(0, minimum(channels, width), name="channel"):
            window = _WindowCounts(columns, self.window, channel)
            for x in loop(channel, width, channels, name="x"):
                rank = ranks[x].cast(self.window) if ranks else parameter("rank", self.window)
                found[x] = from_unsigned(window.select(x, rank), self.type)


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
    width = max(_LEAST_STRIP * job.channels, _HALOS * job.halo_x)
    bands = ceil_div(limits.cores, math.prod(StripTasks.of_about(job, width, job.height).grid))
    rows = min(max(8 * job.halo_y, _LEAST_BAND), ceil_div(job.height, bands))
    strips = StripTasks.of_about(job, width, max(rows, job.halo_y // 2))
    column, window = _counts(job)
    count = int(strips.width) + job.halo_x
    pitch = row_pitch(count + limits.vector_bytes, U8)
    lines_at = SPILL_BYTES + _BINS * I64.itemsize + _BINS * (_BINS + 2) * window.itemsize
    columns_at, bin_pitch = (
        round_up(lines_at + 3 * pitch, CACHE_LINE),
        row_pitch(count * _BINS, column),
    )
    arguments = strips.arguments() | {
        "layers": job.window[0],
        "rank": selection.rank,
        "steps": np.triu(np.ones((_BINS, _BINS), column)),
        "pitch": pitch,
        "lines_at": lines_at,
        "columns_at": columns_at,
        "bin_pitch": bin_pitch,
    }
    size = columns_at + (_BINS + 1) * bin_pitch * column.itemsize
    kernel = ColumnsKernel(
        job.fusion, selection.type, column, window, selection.varies, limits.vector_bytes
    )
    return [Launch(kernel, strips.grid, arguments, size)]


def cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    """Return roughly the cycles for a pixel."""
    return 10 + 6 * job.window[0]
