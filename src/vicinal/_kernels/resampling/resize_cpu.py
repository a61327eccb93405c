"""A resize on the CPU, a strip of columns at a time.

Down the columns, neighbouring pixels have the same taps, so vectors serve as they are. Along the
rows they do not, so a few rows are transposed first, and each lane then holds a row of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

from vicinal._compiler.ir import I32
from vicinal._compiler.language import (
    Pointer,
    Value,
    loop,
    minimum,
    otherwise,
    parameter,
    scratch,
    task_id,
    when,
)
from vicinal._devices import Limits
from vicinal._ir.tracing import apply, derive
from vicinal._kernels.access import JobSource, Target
from vicinal._kernels.cpu.vectors import transposed
from vicinal._kernels.job import Job, Launch, even_share, round_up
from vicinal._kernels.parallel import divide
from vicinal._kernels.resampling.lines import LineTaps
from vicinal._kernels.resampling.tables import ResizeShape, longest_reach, tiled
from vicinal._records import frozen

_STRIP = 2048  # elements of a row, in the wider of the input and the output
_BAND = 32  # input rows, likewise
_VECTORS = 4  # that share a weight
_TASK = 1 << 15  # elements


@frozen
class CpuResizeKernel:
    shape: ResizeShape
    channels: int
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"resize_{self.shape.order}_{self.shape.fusion.label}"

    @property
    def rows(self) -> int:
        """The rows that go along together. Several sums at once hide each other's latency."""
        return self.lanes * (2 if self.channels == 1 and self.lanes <= 8 else 1)

    def write(self) -> None:
        _ResizeTask(self).run()


class _ResizeTask:
    """One band of one strip. Its scratch has rows, their transposes, and the rows that result."""

    def __init__(self, kernel: CpuResizeKernel) -> None:
        self._kernel, self._shape, shape = kernel, kernel.shape, kernel.shape
        rest, self._strip = divide(task_id().cast(I32), parameter("strips", I32))
        self._plane, self._band = divide(rest, parameter("bands", I32))
        self._source = JobSource(shape.fusion, self._plane, shape.cell)
        self._top, self._left = (
            self._band * parameter("band", I32),
            self._strip * parameter("strip", I32),
        )
        self._bottom = minimum(self._top + parameter("band", I32), parameter("height", I32))
        self._pixels = minimum(parameter("strip", I32), parameter("pixels", I32) - self._left)
        self._pitch = parameter("pitch", I32)
        part = self._pitch * kernel.rows
        self._given, self._turned, self._summed, self._made = (
            scratch(shape.cell) + part * i for i in range(4)
        )
        first, count = (
            shape.table("x").reach(self._strip)
            if "x" in shape.order
            else (self._left, self._pixels)
        )
        self._first, self._start, self._count = (
            first,
            first * kernel.channels,
            count * kernel.channels,
        )

    def run(self) -> None:
        order, rows, width = (
            self._shape.order,
            self._kernel.rows,
            self._pixels * self._kernel.channels,
        )
        if order == "y":
            for y in loop(self._top, self._bottom, name="y"):
                self._down(y, width, self._loaded, self._storer(y))
        elif order == "xy":
            first, count = self._shape.table("y").reach(self._band)
            for top in loop(0, count, rows, name="top"):
                for row in loop(0, minimum(count - top, rows), name="row"):
                    self._copy(
                        self._count,
                        functools.partial(self._loaded, first + top + row),
                        self._stager(row),
                    )
                self._across(self._made + top * self._pitch)
            for y in loop(self._top, self._bottom, name="y"):
                self._down(
                    y, width, lambda row, x, n: self._of_made(row - first, x, n), self._storer(y)
                )
        else:
            for top in loop(self._top, self._bottom, rows, name="top"):
                count = minimum(self._bottom - top, rows)
                for row in loop(0, count, name="row"):
                    if order == "yx":
                        self._down(top + row, self._count, self._loaded, self._stager(row))
                    else:
                        self._copy(
                            self._count,
                            functools.partial(self._loaded, top + row),
                            self._stager(row),
                        )
                self._across(self._made)
                for row in loop(0, count, name="row"):
                    self._copy(
                        width, functools.partial(self._of_made, row), self._storer(top + row)
                    )

    def _loaded(self, y: Value, x: Value, lanes: int) -> Value:
        return self._source.finish((self._source.row(y) + self._start + x).load(lanes))

    def _of_made(self, row: Value, x: Value, lanes: int) -> Value:
        return (self._made + row * self._pitch + x).load(lanes)

    def _stager(self, row: Value) -> Callable[[Value, Value], None]:
        return (self._given + row * self._pitch).__setitem__

    def _storer(self, y: Value) -> Callable[[Value, Value], None]:
        target = Target(self._shape.fusion, self._plane, y, self._shape.result)
        return target.moved(0, self._left * self._kernel.channels).store

    def _blocks(self, width: Value) -> Iterator[tuple[list[Value], int]]:
        """Yield the places and the lanes of a row's blocks. The last may overlap the one before."""
        lanes = self._kernel.lanes
        with when(width >= (size := _VECTORS * lanes)):
            for x in loop(0, width, size, name="x"):
                yield [minimum(x, width - size) + i * lanes for i in range(_VECTORS)], lanes
        with otherwise():
            yield from (([x], 1) for x in loop(0, width, name="x", is_short=True))

    def _copy(
        self,
        width: Value,
        read: Callable[[Value, int], Value],
        store: Callable[[Value, Value], None],
    ) -> None:
        for places, lanes in self._blocks(width):
            for x in places:
                store(x, read(x, lanes))

    def _down(
        self,
        y: Value,
        width: Value,
        read: Callable[[Value, Value, int], Value],
        store: Callable[[Value, Value], None],
    ) -> None:
        for places, lanes in self._blocks(width):

            def at(row: Value, places: list[Value] = places, lanes: int = lanes) -> list[Value]:
                return [read(row, x, lanes) for x in places]

            sums = self._shape.table("y").sums(y, at, [lanes] * len(places))
            for x, total in zip(places, sums, strict=True):
                store(x, total)

    def _across(self, made: Pointer) -> None:
        """Resize the staged rows along their length."""
        lanes, rows, channels = self._kernel.lanes, self._kernel.rows, self._kernel.channels
        groups, pitch = range(0, rows, lanes), self._pitch
        for x in loop(0, self._count, lanes, name="x"):
            for top in groups:
                square = [(self._given + (top + i) * pitch + x).load(lanes) for i in range(lanes)]
                for i, column in enumerate(transposed(square)):
                    self._turned[(x + i) * rows + top] = column
        offsets = [c * rows + top for c in range(channels) for top in groups]

        def at(pixel: Value) -> list[Value]:
            cells = self._turned + (pixel - self._first) * (channels * rows)
            return [(cells + offset).load(lanes) for offset in offsets]

        for pixel in loop(0, self._pixels, name="pixel"):
            sums = self._shape.table("x").sums(self._left + pixel, at, [lanes] * len(offsets))
            for offset, total in zip(offsets, sums, strict=True):
                (self._summed + pixel * (channels * rows) + offset).store(total)
        for x in loop(0, self._pixels * channels, lanes, name="x"):
            for top in groups:
                square = [(self._summed + (x + i) * rows + top).load(lanes) for i in range(lanes)]
                for i, row in enumerate(transposed(square)):
                    made[(top + i) * pitch + x] = row


def _sides(
    taps: Mapping[str, LineTaps], height: int, pixels: int, channels: int, rows: int, order: str
) -> tuple[int, ...]:
    """Return a task's rows and pixels, and the pitch and the rows of its scratch."""
    strip = even_share(pixels, max(_STRIP * (1 if "x" in taps else 8) // channels, 1))
    widest = strip
    if "x" in taps:
        shrink = max(longest_reach(taps["x"], strip) / strip, 1)
        strip = even_share(pixels, max(int(_STRIP / channels / shrink), 1))
        widest = max(longest_reach(taps["x"], strip), strip)
    band = round_up(max(_TASK // (widest * channels), 1), rows)
    made = rows
    if order == "xy":
        first, stop = taps["y"].reach
        spare = _BAND - taps["y"].weights.shape[1]
        band = max(max(spare, _BAND // 2) * height // (stop - first + 1), 1)
        made = round_up(longest_reach(taps["y"], band), rows)
    pitch = round_up(widest * channels, 32) + 16  # so that rows fall into different sets of a cache
    return band, strip, pitch, 3 * rows + made


def launches(
    shape: ResizeShape, taps: Mapping[str, LineTaps], job: Job, limits: Limits
) -> list[Launch]:
    lanes = min(limits.vector_bytes // shape.cell.itemsize, 16)
    kernel, pixels = CpuResizeKernel(shape, job.channels, lanes), job.width // job.channels
    given = job.height, pixels, job.channels, kernel.rows, shape.order
    band, strip, pitch, rows = derive(_sides, apply(dict, tuple(taps.items())), *given)
    launch, size = tiled(kernel, job, taps, band, strip), rows * pitch * shape.cell.itemsize
    launch.arguments["pitch"] = pitch
    return [launch._replace(scratch=size * ("x" in taps), method="transposed rows")]
