"""Summed-area tables on the GPU, in three launches, since no work-group may wait for another.

The first sums the columns of each band of rows, and the second accumulates those down the image.
In the third, a work-group walks along its band: it continues the column sums in registers, and
scans them across in local memory. The table is written once, and never read.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator

from vicinal._compiler.ir import I32, I64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    barrier,
    buffer,
    constant,
    group_id,
    local,
    loop,
    maximum,
    minimum,
    named,
    otherwise,
    parameter,
    select,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import JobSource, Target
from vicinal._kernels.gpu.tiling import WARP, group_size, local_cells
from vicinal._kernels.job import Fusion, Job, Launch, Workspace, ceil_div
from vicinal._records import frozen

_BATCH = 8  # band totals that a thread loads at once


def _band_totals(type: Type, band: Value, x: Value, *, writable: bool) -> Pointer:
    row = group_id(2).cast(I64) * parameter("bands", I64) + band.cast(I64)
    return buffer("band_totals", type, writable=writable) + (
        row * parameter("pitch", I64) + x.cast(I64)
    )


def _load_column(source: JobSource, top: Value, x: Value, rows: int) -> list[Value]:
    """The only margins are the zeros that pad the table."""
    pixels = [Variable("pixel", source.fill) for _ in range(rows)]
    with when(source.columns.holds(x, 1)):
        places = list(source.column(top, x, rows))
        with when(source.rows.holds(top, rows)):
            assign(pixels, [source.finish(place[0]) for place in places])
        with otherwise():
            for y, pixel in enumerate(pixels):
                with when(source.rows.holds(top + y, 1)):
                    pixel.value = source.finish(places[y][0])
    return [pixel.value for pixel in pixels]


@frozen
class GpuBandTotalsKernel:
    fusion: Fusion
    type: Type
    threads: int
    rows: int

    @property
    def name(self) -> str:
        return f"band_totals_{self.fusion.label}"

    def write(self) -> None:
        across = parameter("groups_across", I32)
        band, x = group_id(0) // across, group_id(0) % across * self.threads + thread_id()
        pixels = _load_column(
            JobSource(self.fusion, group_id(2), self.type), band * self.rows, x, self.rows
        )
        with when(x < parameter("width", I32)):
            _band_totals(self.type, band, x, writable=True)[0] = functools.reduce(
                operator.add, pixels
            )


@frozen
class AccumulateKernel:
    """Replaces each band's totals by those of all bands above. Threads share out a column."""

    type: Type
    threads: int

    @property
    def name(self) -> str:
        return f"accumulate_bands_{self.type.name}"

    def write(self) -> None:
        across = min(WARP // 2, self.threads)
        parts, zero = self.threads // across, constant(0, self.type)
        part, lane = thread_id() // across, thread_id() % across
        x, bands = group_id(0) * across + lane, parameter("bands", I64).cast(I32)
        share = select(x < parameter("width", I32), (bands + parts - 1) // parts, 0)
        first, stop = part * share, minimum(part * share + share, bands)

        def batch(start: Value) -> list[tuple[Value, Pointer, Value]]:
            indices = [start + i for i in range(_BATCH)]
            places = [
                _band_totals(self.type, minimum(i, stop - 1), x, writable=True) for i in indices
            ]
            return [
                (i < stop, p, select(i < stop, p[0], zero))
                for i, p in zip(indices, places, strict=True)
            ]

        total = Variable("total", zero)
        for start in loop(first, stop, _BATCH, name="band"):
            for _, _, value in batch(start):
                total.value += value
        shares = local("shares", self.type, self.threads)
        shares[thread_id()] = total.value
        barrier()
        total.value = zero
        for earlier in loop(0, part, name="part"):
            total.value += shares[earlier * across + lane]
        for start in loop(first, stop, _BATCH, name="band"):
            for exists, place, value in batch(start):
                with when(exists):
                    place[0] = total.value
                total.value += value


@frozen
class GpuIntegralKernel:
    fusion: Fusion
    type: Type
    threads: int
    rows: int
    down: bool
    channels: int  # or 0, not to sum across

    @property
    def name(self) -> str:
        return f"integral_{self.fusion.label}"

    def write(self) -> None:
        source = JobSource(self.fusion, group_id(2), self.type)
        top = named("top", group_id(0) * self.rows)
        if self.channels:
            self._scan_band(source, top)
            return
        for x in loop(thread_id(), parameter("width", I32), self.threads, name="x"):
            for y, total in enumerate(self._column(source, top, x)):
                inside = (top + y >= parameter("first_row", I32)) & (
                    top + y < parameter("height", I32)
                )
                with when(inside):
                    self._store(total, top + y, x)

    def _column(self, source: JobSource, top: Value, x: Value) -> list[Value]:
        pixels = _load_column(source, top, x, self.rows)
        if not self.down:
            return pixels
        last = parameter("width", I32) - 1
        above = _band_totals(self.type, group_id(0), minimum(x, last), writable=False)[0]
        return list(itertools.accumulate([above, *pixels]))[1:]

    def _scan_band(self, source: JobSource, top: Value) -> None:
        rows, channels, zero = self.rows, self.channels, constant(0, self.type)
        segments, length = self.threads // rows, rows - rows % channels
        pitch = self.threads + 1  # so that the rows of a column lie in different banks
        tile = local("tile", self.type, rows * pitch)
        ends = local("ends", self.type, self.threads * channels)
        row, segment = thread_id() % rows, thread_id() // rows
        own = named("own", tile + (row * pitch + segment * length))
        carries = [Variable("carry", zero) for _ in range(channels)]
        width = parameter("width", I32)

        for left in loop(0, width, segments * length, name="left"):
            x = left + thread_id()
            for y, total in enumerate(self._column(source, top, x)):
                (tile + thread_id())[y * pitch] = total
            barrier()

            sums = [own[i] for i in range(length)]
            for i in range(channels, length):
                sums[i] += sums[i - channels]
            for channel in range(channels):
                (ends + thread_id())[channel * self.threads] = sums[length - channels + channel]
            barrier()

            for channel, carry in enumerate(carries):
                before = running = carry.value
                for other in range(segments):
                    before = select(segment.equals(other), running, before)
                    running += (ends + row)[channel * self.threads + other * rows]
                carry.value = running
                for i in range(channel, length, channels):
                    own[i] = before + sums[i]
            barrier()

            with when((thread_id() < segments * length) & (x < width)):
                for down in _stored_rows(top, x, rows):
                    self._store((tile + thread_id())[down * pitch], top + down, x)

    def _store(self, total: Value, y: Value, x: Value) -> None:
        target = Target(self.fusion, group_id(2), y - parameter("first_row", I32), self.type)
        target.store(x - parameter("first_column", I32), total)


def _stored_rows(top: Value, x: Value, rows: int) -> Iterator[Value]:
    """A real loop: unrolled, its rows' addresses would crowd out other work-groups."""
    first = maximum(parameter("first_row", I32) - top, 0)
    stop = select(
        x >= parameter("first_column", I32), minimum(parameter("height", I32) - top, rows), 0
    )
    return loop(first, stop, name="y")


def integral(type: Type, job: Job, limits: Limits) -> list[Launch]:
    down, across = (skipped is not None for skipped in job.skipped)
    threads, rows = group_size(limits), 16
    while (rows + job.channels) * (threads + 1) > local_cells(limits, type):
        threads //= 2
    rows = min(rows, threads)
    bands, groups = ceil_div(job.height, rows), ceil_div(job.width, threads)
    band_totals = Workspace("band totals", job.planes * bands * job.width * type.itemsize)
    arguments = job.arguments() | {
        "band_totals": band_totals,
        "bands": bands,
        "pitch": job.width,
        "groups_across": groups,
        "first_row": job.skipped[0] or 0,
        "first_column": (job.skipped[1] or 0) * job.channels,
    }
    table = GpuIntegralKernel(job.fusion, type, threads, rows, down, job.channels * across)
    last = Launch(table, (bands, 1, job.planes), arguments, spent=[band_totals])
    if not down:
        return [last]
    totals = GpuBandTotalsKernel(job.fusion, type, threads, rows)
    columns = ceil_div(job.width, min(WARP // 2, threads))
    return [
        Launch(totals, (groups * bands, 1, job.planes), arguments),
        Launch(AccumulateKernel(type, threads), (columns, 1, job.planes), arguments),
        last,
    ]
