"""A resize in tiles, which wait in a GPU's local memory between their two axes.

One axis alone needs no such memory. A CPU does that too, for taps that its scratch could not hold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Value,
    barrier,
    constant,
    group_id,
    local,
    loop,
    minimum,
    parameter,
    task_id,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._ir.tracing import apply, derive
from vicinal._kernels.access import JobSource, Target
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Job, Launch, ceil_div
from vicinal._kernels.parallel import divide
from vicinal._kernels.resampling.lines import LineTaps
from vicinal._kernels.resampling.tables import ResizeShape, longest_reach, tiled
from vicinal._records import frozen

_ROOM = 24 << 10  # bytes of local memory
_TILE = 32, 128  # rows and elements
_SUMS, _AT_ONCE = 4, 4  # of one thread, and the taps of each that it loads together

_Read: TypeAlias = Callable[[Value, Value], Value]  # at a row and an element
_Store: TypeAlias = Callable[[Value, Value, Value], None]


@frozen
class TiledResizeKernel:
    shape: ResizeShape
    channels: int
    group: int  # threads, or 0 on a CPU
    room: int  # elements

    @property
    def name(self) -> str:
        return f"resize_{self.shape.order}_{self.shape.fusion.label}"

    @property
    def threads(self) -> int:
        return self.group or 1

    def write(self) -> None:
        shape, channels = self.shape, self.channels
        rest, strip = divide(
            group_id(0) if self.group else task_id().cast(I32), parameter("strips", I32)
        )
        plane, band = divide(rest, parameter("bands", I32))
        top, left = band * parameter("band", I32), strip * parameter("strip", I32)
        height = minimum(parameter("band", I32), parameter("height", I32) - top)
        width = minimum(parameter("strip", I32), parameter("pixels", I32) - left) * channels
        source = JobSource(shape.fusion, plane, shape.cell)

        def reader(y0: Value | int, x0: Value | int) -> _Read:
            return lambda y, x: source.finish(source.row(y + y0)[x + x0])

        def store(y: Value, x: Value, value: Value) -> None:
            Target(shape.fusion, plane, top + y, shape.result).store(left * channels + x, value)

        if shape.order == "y":
            self._down(top, height, width, reader(0, left * channels), store)
        elif shape.order == "x":
            self._across(left, height, width, reader(top, 0), store)
        elif shape.order == "yx":
            (first, count), tile = (
                shape.table("x").reach(strip),
                local("tile", shape.cell, self.room),
            )
            start, pitch = first * channels, count * channels
            self._down(
                top,
                height,
                pitch,
                reader(0, start),
                lambda y, x, v: (tile + y * pitch + x).store(v),
            )
            barrier()
            self._across(left, height, width, lambda y, x: tile[y * pitch + (x - start)], store)
        else:
            (first, count), tile = (
                shape.table("y").reach(band),
                local("tile", shape.cell, self.room),
            )
            self._across(
                left,
                count,
                width,
                reader(first, 0),
                lambda y, x, v: (tile + y * width + x).store(v),
            )
            barrier()
            self._down(top, height, width, lambda y, x: tile[(y - first) * width + x], store)

    def _items(self, rows: Value, columns: Value) -> Iterator[tuple[Value, Value]]:
        first = thread_id() if self.group else constant(0, I32)
        for item in loop(first, rows * columns, self.threads, name="item", is_short=True):
            yield divide(item, columns)

    def _down(self, top: Value, height: Value, width: Value, read: _Read, store: _Store) -> None:
        """Weigh rows. A thread takes several columns, which share their weights."""
        share = (width + (_SUMS - 1)) // _SUMS
        for y, x in self._items(height, share):
            xs = [x + share * i for i in range(_SUMS)]

            def at(row: Value, xs: list[Value] = xs) -> list[Value]:
                return [read(row, minimum(x, width - 1)) for x in xs]

            sums = self.shape.table("y").sums(top + y, at, [1] * _SUMS, _AT_ONCE)
            for x, total in zip(xs, sums, strict=True):
                with when(x < width):
                    store(y, x, total)

    def _across(self, left: Value, height: Value, width: Value, read: _Read, store: _Store) -> None:
        """Weigh columns. A thread takes several rows."""
        for group, x in self._items((height + (_SUMS - 1)) // _SUMS, width):
            (pixel, channel), ys = (
                divide(x, self.channels),
                [group * _SUMS + i for i in range(_SUMS)],
            )

            def at(column: Value, ys: list[Value] = ys, channel: Value = channel) -> list[Value]:
                return [read(minimum(y, height - 1), column * self.channels + channel) for y in ys]

            sums = self.shape.table("x").sums(left + pixel, at, [1] * _SUMS, _AT_ONCE)
            for y, total in zip(ys, sums, strict=True):
                with when(y < height):
                    store(y, x, total)


def _tile(
    taps: Mapping[str, LineTaps], height: int, channels: int, room: int, order: str
) -> tuple[int, int]:
    """Return the rows and the pixels of a tile whose first pass fits the local memory."""
    band = min(_TILE[0], height)
    strip = max(_TILE[0] * _TILE[1] // band // channels, 1)
    while len(order) == 2:
        rows = longest_reach(taps["y"], band) if order == "xy" else band
        columns = channels * (longest_reach(taps["x"], strip) if order == "yx" else strip)
        if rows * columns <= room:
            break
        if strip == 1 or (band > 1 and 16 * rows > columns):
            band = ceil_div(band, 2)
        else:
            strip = ceil_div(strip, 2)
    return band, strip


def room_of(limits: Limits, cell: Type) -> int:
    return min(_ROOM, limits.local_bytes or _ROOM) // cell.itemsize


def launches(
    shape: ResizeShape, taps: Mapping[str, LineTaps], job: Job, limits: Limits
) -> list[Launch]:
    threads = limits.group_threads and group_size(limits)
    kernel = TiledResizeKernel(shape, job.channels, threads, room_of(limits, shape.cell))
    given = job.height, job.channels, kernel.room, shape.order
    band, strip = derive(_tile, apply(dict, tuple(taps.items())), *given)
    return [tiled(kernel, job, taps, band, strip)._replace(method="tiles")]
