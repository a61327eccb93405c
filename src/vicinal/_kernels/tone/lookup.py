"""Stencils of one pixel that read a table. They fuse with the steps before and after."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol, Self

from vicinal._compiler.ir import I32, I64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    minimum,
    parameter,
    repeating,
    select,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import JobSource, Target, table
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, divide, kernel
from vicinal._kernels.stencil import KernelStencil
from vicinal._records import frozen

_LANES = 16
_GPU_PIXELS = 8  # of a thread, since one load at a time would leave the memory idle


class TableReading(Protocol):
    """What some pixels in a row make of a table. `at` is the first one's place in the job."""

    def __call__(self, pixels: Value, cells: Pointer, at: Sequence[Value]) -> Value: ...

    def __hash__(self) -> int: ...


@frozen
class TableEntry:
    """The entry at a pixel's index. Past the end of the table, it is the last."""

    is_within: bool  # the table has an entry for every value of the type

    def __call__(self, pixels: Value, cells: Pointer, at: Sequence[Value]) -> Value:
        index = pixels.cast(I32 if pixels.type.itemsize < 4 else I64)
        if not self.is_within:
            last = (parameter("entries", I64) - 1).cast(index.type)
            index = minimum(select(index < 0, last, index), last)
        return cells[index]


@frozen
class TableSearch:
    """The number of entries in an ascending table that are below a pixel, or else not above it."""

    side: Literal["left", "right"]

    def __call__(self, pixels: Value, cells: Pointer, at: Sequence[Value]) -> Value:
        def is_passed(index: Value) -> Value:
            return cells[index] < pixels if self.side == "left" else cells[index] <= pixels

        start = Variable("start", constant(0, I64, pixels.lanes))
        length = Variable("length", parameter("entries", I64))
        with repeating(lambda: length.value > 1):
            middle = start.value + (half := length.value >> 1)
            start.value = select(is_passed(middle - 1), middle, start.value)
            length.value -= half
        return start.value + is_passed(start.value).cast(I64)


@kernel
def _look_up(workers: Workers, fusion: Fusion, types: tuple[Type, ...], read: TableReading) -> None:
    source, entry, result = types

    def row_at(row: Value) -> tuple[JobSource, Target, Pointer, Value, Value]:
        plane, y = divide(row, workers.size("height"))
        pixels, target = JobSource(fusion, plane, source), Target(fusion, plane, y, result)
        return pixels, target, table(0, entry, plane), plane, y

    if not workers.threads:
        for row, x, lanes in workers.cells(_LANES):
            pixels, target, cells, plane, y = row_at(row)
            given = pixels.finish((pixels.row(y) + x).load(lanes))
            target.store(x, read(given, cells, (plane, y, x)))
        return
    for item in workers.items():
        row, first = divide(item, step := workers.size("step"))
        (pixels, target, cells, plane, y), width = row_at(row), workers.size("width")
        places = [first + turn * step for turn in range(_GPU_PIXELS)]
        held = [minimum(x, width - 1) for x in places]
        results = [read(pixels.finish(pixels.row(y)[x]), cells, (plane, y, x)) for x in held]
        for x, value in zip(places, results, strict=True):
            with when(x < width):
                target.store(x, value)


@frozen(eq=False, repr=False)
class LookUp(KernelStencil):
    """A look-up of an image in a table, which lies along the window's axes."""

    reading: TableReading

    title, cost = "a table", 8

    def is_idle(self, axis: int) -> bool:
        return False

    def arguments(self, job: Job) -> dict[str, int]:
        """Return the numbers that its reading takes."""
        return {"entries": self.inputs[1].shape[self.window.axes[-1]]}

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        workers, rows = Workers.of(limits, job.tuning, int(job.size)), int(job.planes * job.height)
        types = tuple(map(storage, (*(each.dtype for each in self.inputs), self.dtype)))
        looking, width = _look_up(workers, job.fusion, types, self.reading), int(job.width)
        if workers.threads:
            step = ceil_div(width, _GPU_PIXELS)
            launch = looking.over(rows * step, step=step)
        else:
            launch = looking.over_rows(rows, width, 2)
        arguments = job.arguments() | self.arguments(job) | launch.arguments
        return [launch._replace(arguments=arguments, method="pixels")]
