"""Ranks on the CPU from a histogram that slides over a staged block.

Pixels wider than a byte are first replaced by their places among the block's distinct values
(after Suomela 2014). Any type and any content then make a short histogram with no gaps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from vicinal._compiler.ir import I64, U8, U16, U32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    buffer,
    constant,
    loop,
    maximum,
    minimum,
    parameter,
    repeating,
    scratch,
    select,
    when,
)
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.numbers import bounds, integer
from vicinal._kernels.rank.selection import (
    Ranking,
    WindowBins,
    WindowHistogram,
    count_type,
    from_unsigned,
    to_unsigned,
)
from vicinal._records import frozen

_LINES = 32  # in a block, beside each other
_DIGIT = 11  # the most bits that the radix sort takes at once


def _area(name: str, type: Type) -> Pointer:
    return scratch(type, parameter(f"{name}_at", I64))


@frozen
class CpuHistogramKernel:
    fusion: Fusion
    type: Type
    bins: WindowBins
    varies: bool
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"rank_by_histogram_{self.fusion.label}"

    def write(self) -> None:
        strip, pitch = Strip(self.fusion, self.type, self.lanes), parameter("pitch", I64)
        found, cells = _area("found", self.type), _area("cells", self.type)
        for layer, y, start in self._rows(strip):
            strip.stage(y, cells + start, strip.width + parameter("halo_x", I64), layer)
        values, count, nan = None, constant(2**self.bins.digit, I64), None
        if self.type.itemsize > 1:
            cells, values, count = self._numbered(strip, cells)
            is_nan = values[count - 1].equals(bounds(self.type)[1])
            nan = select(is_nan, count - 1, count).cast(I64)
        counters = _area("counters", self.bins.count)
        for first, size in self.bins.used(count):
            for i in loop(first, size + first, 32):
                counters[i] = constant(0, self.bins.count, 32)

        is_down, channels = parameter("is_down", I64).differs(0), parameter("channels", I64)
        step = select(is_down, pitch, channels)
        end = select(is_down, strip.height * pitch, strip.width)

        def rank_at(y: Value, place: Value) -> Value | None:
            if not self.varies:
                return None
            row = strip.target(y + place // pitch, self.type).operand_rows[0]
            return row[strip.left + place % pitch]

        for y in loop(0, select(is_down, 1, strip.height), name="y"):
            for x in loop(0, select(is_down, strip.width, channels), name="x"):
                with when(x < strip.width):
                    histogram = self._histogram(counters, cells + y * pitch, nan)
                    for place in histogram.slide(x, end, step):
                        key = histogram.search(rank_at(y, place))
                        pixel = values[key.cast(I64)] if values else from_unsigned(key, self.type)
                        (found + y * pitch)[place] = pixel
                    histogram.empty(end - 1 - (end - 1 - x) % step)

        for y in loop(0, strip.height, name="y"):
            target = strip.target(y, self.type)
            for x in loop(0, strip.width, self.lanes, name="x"):
                strip.emit(target, x, [(found + (y * pitch + x)).load(self.lanes)])

    def _rows(self, strip: Strip) -> Iterator[tuple[Value, Value, Value]]:
        """The layer, the row and the first cell of each that is staged."""
        for layer in loop(0, parameter("layers", I64), name="layer"):
            for y in loop(0, strip.height + parameter("halo_y", I64), name="row"):
                yield layer, y, (layer * parameter("depth", I64) + y) * parameter("pitch", I64)

    def _histogram(self, counters: Pointer, cells: Pointer, nan: Value | None) -> WindowHistogram:
        def read(place: Value, taps: Sequence[Value]) -> list[Value]:
            return [to_unsigned((cells + place)[buffer("cells", I64)[i]]) for i in taps]

        nothing = constant(0, self.bins.key)
        return WindowHistogram(self.bins, counters.__add__, read, nothing, nothing, nan)

    def _numbered(self, strip: Strip, cells: Pointer) -> tuple[Pointer, Pointer, Value]:
        """Each cell's number, the pixel that each number stands for, and how many those are."""
        keys, places = _area("keys", integer("u", self.type.itemsize)), _area("places", U32)
        count, width = Variable("count", constant(0, I64)), strip.width + parameter("halo_x", I64)
        for _, _, start in self._rows(strip):
            before = count.value
            for x in loop(0, width):
                keys[before + x] = to_unsigned(cells[start + x])
                places[before + x] = (start + x).cast(U32)
            count.value = before + width
        half = _radix_sort(keys, places, count.value)
        keys, places = keys + half, places + half
        numbers, values = _area("numbers", self.bins.key), _area("values", self.type)
        last = Variable("last", constant(0, I64))
        for i in loop(0, count.value):
            last.value += keys[i].differs(keys[maximum(i - 1, 0)]).cast(I64)
            values[last.value] = from_unsigned(keys[i], self.type)
            numbers[places[i].cast(I64)] = last.value.cast(self.bins.key)
        return numbers, values, last.value + 1


def _radix_sort(keys: Pointer, places: Pointer, count: Value) -> Value:
    """Sort keys and their places, and return where the sorted half of each array starts.

    It takes the lowest digit first, and only the bits that the range of the keys needs.
    """
    least, most = Variable("least", keys[0]), Variable("most", keys[0])
    for i in loop(0, count):
        least.value, most.value = minimum(least.value, keys[i]), maximum(most.value, keys[i])
    spread, bits = Variable("spread", most.value - least.value), Variable("bits", constant(0, I64))
    with repeating(lambda: spread.value.differs(0)):
        spread.value, bits.value = spread.value >> 1, bits.value + 1
    passes = maximum((bits.value + (_DIGIT - 1)) // _DIGIT, 1)
    width, base, starts = (bits.value + passes - 1) // passes, least.value, _area("starts", U32)
    size = constant(1, I64) << width
    for turn in loop(0, passes, name="turn"):
        source, target = (turn & 1) * count, (~turn & 1) * count

        def start_of(key: Value, turn: Value = turn) -> Pointer:
            return starts + (((key - base) >> (turn * width).cast(key.type)).cast(I64) & (size - 1))

        for i in loop(0, size):
            starts[i] = constant(0, U32)
        for i in loop(source, source + count):
            (start := start_of(keys[i])).store(start.load() + 1)
        total = Variable("total", target.cast(U32))
        for i in loop(0, size):
            starts[i], total.value = total.value, total.value + starts[i]
        for i in loop(source, source + count):
            place = (start := start_of(key := keys[i])).load()
            start.store(place + 1)
            keys[place.cast(I64)], places[place.cast(I64)] = key, places[i]
    return (passes & 1) * count


def _block(ranking: Ranking, job: Job) -> tuple[int, int]:
    """Return a block's width and height. Filling it costs as much as sliding by a run's length."""
    _, slide, selection = ranking
    if selection.type.itemsize == 1:
        length, lines = 8 * slide.size // slide.runs + 256, _LINES
    else:  # whatever shares a block, and no window, only spreads the numbers apart
        across = job.window[2 if slide.is_down else 1] - 1
        length, lines = 6 * job.window[1 if slide.is_down else 2] + 64, max(2 * across, 1)
        length = length if across else length + 1024
    if slide.is_down:
        return lines * job.channels, length
    return length * job.channels, lines


def launches(ranking: Ranking, job: Job, limits: Limits) -> list[Launch]:
    footprint, slide, selection = ranking
    type, layers, count = selection.type, footprint.shape[0], count_type(slide.size)
    lanes = limits.vector_bytes // type.itemsize
    strips = StripTasks.of_about(job, *_block(ranking, job))
    pitch = row_pitch(strips.width + job.halo_x + lanes, type)
    depth = int(strips.height) + job.halo_y
    cells = layers * depth * pitch
    areas = {"found": (int(strips.height) * pitch, type), "cells": (cells, type)}
    if type.itemsize == 1:
        bins = WindowBins(U8, 8, 0, count, selection.has_nan)
    else:
        digit = 16 if cells < 2**16 else 20 if cells < 2**20 else cells.bit_length()
        bins = WindowBins(
            U16 if digit == 16 else U32, digit, 5, count, selection.has_nan, is_dense=True
        )
        areas |= {"keys": (2 * cells, type), "places": (2 * cells, U32), "values": (cells, type)}
        areas |= {"numbers": (cells, bins.key), "starts": (2**_DIGIT, U32)}
    areas["counters"] = min(bins.size, bins.blocks + cells) + 64, count
    arguments, size = strips.arguments() | slide.arguments(), SPILL_BYTES
    for name, (items, own) in areas.items():
        arguments[f"{name}_at"], size = size, round_up(size + items * own.itemsize, CACHE_LINE)
    arguments |= {
        "cells": slide.cells @ np.array([depth * pitch, pitch, job.channels], np.int64),
        "rank": selection.rank,
        "is_down": slide.is_down,
        "layers": layers,
        "pitch": pitch,
        "depth": depth,
    }
    kernel = CpuHistogramKernel(job.fusion, type, bins, selection.varies, lanes)
    return [Launch(kernel, strips.grid, arguments, size)]


def cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    """Return roughly the cycles for a pixel."""
    if (size := ranking.selection.type.itemsize) == 1:
        return 2 * ranking.slide.runs + 12
    return 5 * ranking.slide.runs + 30 + 4 * size * job.window[0]
