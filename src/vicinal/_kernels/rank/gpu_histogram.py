"""Ranks on the GPU from a sliding histogram for each thread.

Local memory has room for only 256 bins a thread, so wider keys are found a byte at a time. For
each byte, the thread slides along its outputs once for every distinct prefix that they have so
far. Neighbouring ranks are close to each other, so there are few.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from vicinal._compiler.ir import I32, I64, U8, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    buffer,
    constant,
    group_id,
    local,
    loop,
    minimum,
    named,
    otherwise,
    parameter,
    repeating,
    select,
    thread_id,
    when,
)
from vicinal._devices import DeviceError, Limits
from vicinal._ir.tracing import apply
from vicinal._kernels.access import JobSource, Layer, Stored, Target, record
from vicinal._kernels.gpu.tiling import WARP, group_size, local_cells
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.numbers import integer
from vicinal._kernels.rank.selection import (
    Ranking,
    WindowBins,
    WindowHistogram,
    count_type,
    from_unsigned,
    to_unsigned,
)
from vicinal._records import frozen

_STEPS = 64  # outputs of a thread

_Array: TypeAlias = Callable[[Value], Pointer]


class _Path:
    """The outputs of a thread: down a column, or along a row in one channel."""

    def __init__(self, fusion: Fusion, type: Type, threads: int) -> None:
        self._fusion, self._type, self._plane = fusion, type, group_id(2)
        height, width, channels = (parameter(n, I32) for n in ("height", "width", "channels"))
        is_down, index = parameter("is_down", I32).differs(0), group_id(0) * threads + thread_id()
        lines = select(is_down, width, height * channels)
        line, first = index % lines, index // lines * _STEPS
        self._y = named("y", select(is_down, first, line // channels))
        self._x = named("x", select(is_down, line, first * channels + line % channels))
        self._dy, self._dx = is_down.cast(I32), select(is_down, 0, channels)
        self.length = minimum(select(is_down, height, width // channels) - first, _STEPS)

        self._source = source = Layer(fusion, self._plane, type)
        rows, columns = (
            (self.length - 1) * step + parameter(name, I32) + 1
            for step, name in ((self._dy, "halo_y"), (self._dx, "halo_x"))
        )
        is_inside = source.layers.holds(self._plane, parameter("layers", I32))
        self._is_inside = is_inside & source.holds(self._y, self._x, rows, columns)

    def read(self, step: Value, cells: Sequence[Value]) -> list[Value]:
        y, x, source = self._y + step * self._dy, self._x + step * self._dx, self._source
        pixels = [Variable("pixel", source.fill) for _ in cells]
        with when(self._is_inside):
            stored = [self._load(y, x, cell) for cell in cells]
            assign(pixels, [source.finish(value) for value in stored])
        with otherwise():
            for pixel, cell in zip(pixels, cells, strict=True):
                layer, dy, dx = record("cells", cell, 3)
                plane = Layer(self._fusion, self._plane + layer, self._type)
                (pixel.value,) = plane.gather([y + dy], [x + dx])
        return [to_unsigned(pixel.value) for pixel in pixels]

    def _load(self, y: Value, x: Value, cell: Value) -> Stored:
        if not self._fusion.inputs:
            return (self._source.row(y) + x)[buffer("offsets", I64)[cell]]
        layer, dy, dx = record("cells", cell, 3)  # each input has strides of its own
        return JobSource(self._fusion, self._plane + layer, self._type).row(y + dy)[x + dx]

    def _target(self, step: Value) -> Target:
        return Target(self._fusion, self._plane, self._y + step * self._dy, self._type)

    def rank(self, step: Value) -> Value:
        return self._target(step).operand_rows[0][self._x + step * self._dx]

    def write(self, step: Value, key: Value) -> None:
        self._target(step).store_packed(self._x + step * self._dx, [from_unsigned(key, self._type)])


@frozen
class GpuHistogramKernel:
    fusion: Fusion
    type: Type
    bins: WindowBins
    varies: bool
    threads: int

    @property
    def name(self) -> str:
        return f"rank_by_histogram_{self.fusion.label}"

    def _own(self, name: str, type: Type, count: int) -> _Array:
        """An array for each thread, interleaved with the others."""
        cells = local(name, type, count * self.threads) + thread_id()
        return lambda index: cells + index * self.threads

    def write(self) -> None:
        path, bins = _Path(self.fusion, self.type, self.threads), self.bins
        counters = self._own("counters", bins.count, bins.size)
        with when(path.length > 0):
            if bins.key == U8:
                zero = constant(0, U8)
                histogram = WindowHistogram(bins, counters, path.read, zero, zero)
                for step in self._slide(histogram, counters, constant(0, I32), path.length):
                    path.write(step, self._search(histogram, path, step))
            else:
                self._by_bytes(path, counters)

    def _search(self, histogram: WindowHistogram, path: _Path, step: Value) -> Value:
        return histogram.search(path.rank(step) if self.varies else None)

    def _slide(
        self, histogram: WindowHistogram, counters: _Array, first: Value, stop: Value
    ) -> Iterator[Value]:
        for i in loop(0, self.bins.size):
            counters(i).store(constant(0, self.bins.count))
        yield from histogram.slide(first, stop, 1)

    def _by_bytes(self, path: _Path, counters: _Array) -> None:
        key, first = self.bins.key, Variable("first", constant(0, I32))
        found, known = self._own("found", key, _STEPS), self._own("known_bytes", U8, _STEPS)
        for i in loop(0, path.length):
            found(i).store(constant(0, key))
            known(i).store(constant(0, U8))

        def refine(start: Value, byte: Value) -> None:
            """Every output that shares the prefix of the one at `start`."""
            prefix, stop = found(start).load(), Variable("stop", start)
            for i in loop(start, path.length):
                stop.value = select(found(i).load().equals(prefix), i + 1, stop.value)
            shift = (8 * (key.itemsize - 1 - byte)).cast(key)
            histogram = WindowHistogram(self.bins, counters, path.read, prefix, shift)
            for step in self._slide(histogram, counters, start, stop.value):
                with when(found(step).load().equals(prefix)):
                    found(step).store(self._search(histogram, path, step))
                    known(step).store((byte + 1).cast(U8))

        for byte in loop(0, key.itemsize, name="byte"):
            first.value = constant(0, I32)
            with repeating(lambda: first.value < path.length):
                refine(first.value, byte)
                first.value = path.length
                for i in loop(0, path.length):
                    is_due = known(i).load().cast(I32).equals(byte)
                    first.value = select(is_due, minimum(first.value, i), first.value)
        for i in loop(0, path.length):
            path.write(i, found(i).load())


def launches(ranking: Ranking, job: Job, limits: Limits) -> list[Launch]:
    (_, slide, selection), layers = ranking, job.window[0]
    type = selection.type
    key, count = integer("u", type.itemsize), count_type(slide.size)
    bins = WindowBins(key, 8, 0 if key == U8 else 4, count, selection.has_nan, batch=4)
    room = local_cells(limits, U8) // (bins.size * count.itemsize + _STEPS * (key.itemsize + 1))
    if not room:
        raise DeviceError('the device has too little local memory for a rank: use device="cpu"')
    threads = min(WARP, group_size(limits), 1 << (room.bit_length() - 1))
    length = job.height if slide.is_down else job.width // job.channels
    paths = job.height * job.width // length * ceil_div(length, _STEPS)
    cells = slide.cells * (1, 1, job.channels)
    arguments = job.arguments() | slide.arguments()
    arguments |= {
        "cells": cells.astype(np.int32),
        "offsets": apply(np.dot, cells.astype(np.int64), (job.source.stride, job.source.pitch, 1)),
        "rank": selection.rank,
        "is_down": slide.is_down,
        "layers": layers,
    }
    kernel = GpuHistogramKernel(job.fusion, type, bins, selection.varies, threads)
    return [Launch(kernel, (ceil_div(paths, threads), 1, job.planes), arguments)]
