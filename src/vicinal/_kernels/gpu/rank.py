"""Rank filters on the GPU: an unrolled network, or a histogram for each thread.

Local memory has room for only 256 bins a thread, so wider keys are found a byte at a time. For
each byte, the thread slides along its outputs once for every distinct prefix that they have so
far. Neighbouring ranks are close to each other, so there are few.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from vicinal._kernels import ranks
from vicinal._kernels.gpu import unrolled
from vicinal._kernels.gpu.tile import record
from vicinal._kernels.gpu.tiling import WARP, group_size, local_cells
from vicinal._kernels.job import Job, Launch, Ports, ceil_div
from vicinal._kernels.numbers import integer
from vicinal._kernels.ports import Layer, Target
from vicinal._kernels.ranks import Bins, Histogram, Selection, Slide
from vicinal._kernels.recipes import Footprint

_LARGEST_NETWORK = 49
_STEPS = 64  # outputs of a thread


@dataclass(frozen=True)
class _Network:
    cells: tuple[tuple[int, ...], ...]
    selection: Selection

    def __call__(self, layers: Sequence[unrolled.Image], channels: int) -> unrolled.Image:
        return lambda y, x: ranks.by_network(
            [layers[z](y + dy, x + dx * channels) for z, dy, dx in self.cells], self.selection
        )


class _Path:
    """The outputs of a thread: down a column, or along a row in one channel."""

    def __init__(self, ports: Ports, type: Type, threads: int) -> None:
        self._ports, self._type, self._plane = ports, type, group_id(2)
        height, width, channels = (parameter(n, I32) for n in ("height", "width", "channels"))
        is_down, index = parameter("is_down", I32).differs(0), group_id(0) * threads + thread_id()
        lines = select(is_down, width, height * channels)
        line, first = index % lines, index // lines * _STEPS
        self._y = named("y", select(is_down, first, line // channels))
        self._x = named("x", select(is_down, line, first * channels + line % channels))
        self._dy, self._dx = is_down.cast(I32), select(is_down, 0, channels)
        self.length = minimum(select(is_down, height, width // channels) - first, _STEPS)

        self._source = source = Layer(ports, self._plane, type)
        rows, columns = (
            (self.length - 1) * step + parameter(name, I32) + 1
            for step, name in ((self._dy, "rise"), (self._dx, "reach"))
        )
        is_inside = source.layers.holds(self._plane, parameter("layers", I32))
        self._is_inside = is_inside & source.holds(self._y, self._x, rows, columns)

    def read(self, step: Value, cells: Sequence[Value]) -> list[Value]:
        y, x, source = self._y + step * self._dy, self._x + step * self._dx, self._source
        pixels = [Variable("pixel", source.fill) for _ in cells]
        with when(self._is_inside):
            stored = [(source.row(y) + x)[buffer("offsets", I64)[cell]] for cell in cells]
            assign(pixels, [source.finish(value) for value in stored])
        with otherwise():
            for pixel, cell in zip(pixels, cells, strict=True):
                layer, dy, dx = record("cells", cell, 3)
                plane = Layer(self._ports, self._plane + layer, self._type)
                (pixel.value,) = plane.gather([y + dy], [x + dx])
        return [ranks.to_unsigned(pixel.value) for pixel in pixels]

    def write(self, step: Value, key: Value) -> None:
        target = Target(self._ports, self._plane, self._y + step * self._dy, self._type)
        target.store_packed(self._x + step * self._dx, [ranks.from_unsigned(key, self._type)])


@dataclass(frozen=True)
class HistogramKernel:
    ports: Ports
    type: Type
    bins: Bins
    threads: int

    @property
    def name(self) -> str:
        return f"rank_by_histogram_{self.ports.label}"

    def _own(self, name: str, type: Type, count: int) -> Callable[[Value], Pointer]:
        """An array for each thread, interleaved with the others."""
        cells = local(name, type, count * self.threads) + thread_id()
        return lambda index: cells + index * self.threads

    def write(self) -> None:
        path, bins = _Path(self.ports, self.type, self.threads), self.bins
        counter = self._own("counters", bins.count, bins.size)

        def slide(first: Value, stop: Value, prefix: Value, shift: Value, visit: _Visit) -> None:
            for i in loop(0, bins.size):
                counter(i).store(constant(0, bins.count))
            histogram = Histogram(bins, counter, path.read, prefix, shift)
            histogram.fill(first)
            for step in loop(first, stop, name="step"):
                with when(step > first):
                    histogram.slide_to(step)
                visit(step, histogram)

        with when(path.length > 0):
            if bins.key == U8:
                zero = constant(0, U8)
                slide(
                    constant(0, I32),
                    path.length,
                    zero,
                    zero,
                    lambda i, h: path.write(i, h.search()),
                )
            else:
                self._by_bytes(path, slide)

    def _by_bytes(
        self, path: _Path, slide: Callable[[Value, Value, Value, Value, _Visit], None]
    ) -> None:
        key = self.bins.key
        found, known = self._own("found", key, _STEPS), self._own("known", U8, _STEPS)
        for i in loop(0, path.length):
            found(i).store(constant(0, key))
            known(i).store(constant(0, U8))

        def refine(first: Value, byte: Value) -> None:
            prefix, stop = found(first).load(), Variable("stop", first)
            for i in loop(first, path.length):
                stop.value = select(found(i).load().equals(prefix), i + 1, stop.value)

            def visit(step: Value, histogram: Histogram) -> None:
                with when(found(step).load().equals(prefix)):
                    found(step).store(histogram.search())
                    known(step).store((byte + 1).cast(U8))

            slide(first, stop.value, prefix, (8 * (key.itemsize - 1 - byte)).cast(key), visit)

        for byte in loop(0, key.itemsize, name="byte"):
            first = Variable("first", constant(0, I32))
            with repeating(lambda first=first: first.value < path.length):  # type: ignore[misc]
                refine(first.value, byte)
                first.value = path.length
                for i in loop(0, path.length):
                    is_next = known(i).load().cast(I32).equals(byte)
                    first.value = select(is_next, minimum(first.value, i), first.value)
        for i in loop(0, path.length):
            path.write(i, found(i).load())


_Visit = Callable[[Value, Histogram], None]


def rank(job: Job, footprint: Footprint, selection: Selection, limits: Limits) -> list[Launch]:
    type, window, slide = selection.type, footprint.shape, Slide.of(footprint.cells)
    rows = 4 if slide.size <= 9 else 2 if slide.size <= 16 else 1  # or the code outgrows its cache
    tiling = unrolled.tiling_for(window, job.channels, type, limits, rows)
    if tiling and slide.size <= _LARGEST_NETWORK:
        network = _Network(tuple(map(tuple, slide.cells[: slide.size].tolist())), selection)
        return [unrolled.launch("rank", job, tiling, window, type, (None, network), {})]

    key, count = integer("u", type.itemsize), ranks.count_type(slide.size)
    bins = Bins(key, 8, 0 if key == U8 else 4, count, selection.has_nan, batch=4)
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
        "offsets": cells @ np.array([job.source.stride, job.source.pitch, 1], np.int64),
        "rank": selection.rank,
        "is_down": slide.is_down,
        "layers": window[0],
        "rise": window[1] - 1,
        "reach": job.columns.length - job.width,
    }
    kernel = HistogramKernel(job.ports, type, bins, threads)
    return [Launch(kernel, (ceil_div(paths, threads), 1, job.planes), arguments)]
