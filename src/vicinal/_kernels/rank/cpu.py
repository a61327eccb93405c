"""Rank filters on the CPU: vectors over a ring of rows, or a histogram over a staged block."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vicinal._compiler.ir import I64, U8, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    buffer,
    constant,
    loop,
    parameter,
    scratch,
    select,
    when,
)
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.ring import Ring, ring_arguments
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, Strips, load_block, row_pitch
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.method import Method
from vicinal._kernels.numbers import integer
from vicinal._kernels.rank.networks import LARGEST_SHARED, Network, of_rank
from vicinal._kernels.rank.selection import (
    Bins,
    Histogram,
    Ranking,
    by_bits,
    count_type,
    from_unsigned,
    to_unsigned,
)

_LARGEST_NETWORK = 81, 128  # cells: of bytes, and of wider pixels
_NETWORK_ROWS = 4
_VECTORS = 4  # bisected together
_LINES = 32  # in a block, beside each other


@dataclass(frozen=True)
class NetworkKernel:
    fusion: Fusion
    network: Network
    window: tuple[int, ...]
    channels: int
    rows: int  # outputs above each other
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"rank_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    def write(self) -> None:
        selection, zero = self.network.selection, constant(0, I64)
        type = selection.type
        strip = Strip(self.fusion, type, self.lanes)
        for top, ring in _rows(strip, type, self.rows):
            targets = [strip.target(top + y, type) for y in range(self.rows)]
            layers = [
                [ring.row(zero + z, zero, y) for y in range(self.window[1] + self.rows - 1)]
                for z in range(self.window[0])
            ]
            for x in loop(0, strip.width, self.lanes, name="x"):
                readers = [self._reader(rows, x) for rows in layers]
                image = self.network(readers, self.channels)
                for y, target in enumerate(targets):
                    if selection.varies:
                        rank = strip.operand(target, x)
                        found = of_rank(self.network.cells(readers, self.channels), rank, selection)
                    else:
                        found = image(y, 0)
                    with when(top + y < strip.height):
                        strip.emit(target, x, [found])

    def _reader(self, rows: Sequence[Pointer], left: Value) -> Callable[[int, int], Value]:
        return functools.cache(lambda y, x: (rows[y] + left + x).load(self.lanes))


@dataclass(frozen=True)
class BisectionKernel:
    fusion: Fusion
    type: Type
    has_nan: bool
    varies: bool
    count: Type
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"rank_by_bits_{self.fusion.label}"

    def write(self) -> None:
        strip, size = Strip(self.fusion, self.type, self.lanes), parameter("size", I64)
        for row, ring in _rows(strip, self.type):
            cell, target = ring.cells(scratch(I64, SPILL_BYTES)), strip.target(row, self.type)
            for x in loop(0, strip.width, _VECTORS * self.lanes, name="x"):
                starts = (x + i * self.lanes for i in range(_VECTORS * self.varies))
                ranks = [strip.operand(target, start) for start in starts]
                strip.emit(target, x, self._bisect(cell, x, size, ranks))

    def _bisect(
        self, cell: Callable[[Value | int], Pointer], x: Value, size: Value, ranks: list[Value]
    ) -> list[Value]:
        def pixels(tap: Value | int) -> list[Value]:
            return load_block(cell(tap) + x, _VECTORS, self.lanes)

        def window() -> Iterator[list[Value]]:
            return map(pixels, loop(0, size, name="tap"))

        return by_bits(window, pixels(0), self.type, self.count, self.has_nan, ranks)


def _rows(strip: Strip, type: Type, step: int = 1) -> Iterator[tuple[Value, Ring]]:
    ring = Ring(scratch(type, parameter("ring_at", I64)))
    count = strip.width + parameter("halo_x", I64)
    for row in loop(0, strip.height, step, name="top"):
        ring.advance(row, lambda layer, y, into: strip.stage(y, into, count, layer))
        yield row, ring


@dataclass(frozen=True)
class HistogramKernel:
    fusion: Fusion
    type: Type
    bins: Bins
    varies: bool
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"rank_by_histogram_{self.fusion.label}"

    def write(self) -> None:
        strip, pitch = Strip(self.fusion, self.type, self.lanes), parameter("pitch", I64)
        counters = scratch(self.bins.count, SPILL_BYTES)
        found, cells = (scratch(self.type, parameter(at, I64)) for at in ("found_at", "cells_at"))
        for i in loop(0, self.bins.size, 16):
            counters[i] = constant(0, self.bins.count, 16)
        for layer in loop(0, parameter("layers", I64), name="layer"):
            for y in loop(0, strip.height + parameter("halo_y", I64), name="row"):
                into = cells + (layer * parameter("depth", I64) + y) * pitch
                strip.stage(y, into, strip.width + parameter("halo_x", I64), layer)

        is_down, channels = parameter("is_down", I64).differs(0), parameter("channels", I64)
        step = select(is_down, pitch, channels)
        end = select(is_down, strip.height * pitch, strip.width)

        def rank_at(y: Value, place: Value) -> Value | None:
            if not self.varies:
                return None
            row = strip.target(y + place // pitch, self.type).first_operand
            return row[strip.left + place % pitch]

        for y in loop(0, select(is_down, 1, strip.height), name="y"):
            for x in loop(0, select(is_down, strip.width, channels), name="x"):
                with when(x < strip.width):
                    for place, histogram in self._slide(counters, cells + y * pitch, x, end, step):
                        key = histogram.search(rank_at(y, place))
                        (found + y * pitch)[place] = from_unsigned(key, self.type)

        for y in loop(0, strip.height, name="y"):
            target = strip.target(y, self.type)
            for x in loop(0, strip.width, self.lanes, name="x"):
                strip.emit(target, x, [(found + (y * pitch + x)).load(self.lanes)])

    def _slide(
        self, counters: Pointer, cells: Pointer, first: Value, end: Value, step: Value
    ) -> Iterator[tuple[Value, Histogram]]:
        def read(place: Value, taps: Sequence[Value]) -> list[Value]:
            return [to_unsigned((cells + place)[buffer("cells", I64)[i]]) for i in taps]

        nothing = constant(0, self.bins.key)
        histogram = Histogram(self.bins, counters.__add__, read, nothing, nothing)
        for place in histogram.slide(first, end, step):
            yield place, histogram
        histogram.empty(end - 1 - (end - 1 - first) % step)


def _by_network(ranking: Ranking, job: Job, limits: Limits) -> list[Launch] | None:
    footprint, slide, selection = ranking
    if slide.size > _LARGEST_NETWORK[selection.type.itemsize > 1]:
        return None
    shares_rows = footprint.mask is None and min(footprint.shape[1:]) > 1 and not selection.varies
    rows = _NETWORK_ROWS if shares_rows and slide.size <= LARGEST_SHARED else 1
    network = Network.of(footprint, selection)
    lanes = limits.vector_bytes // selection.type.itemsize
    kernel = NetworkKernel(job.fusion, network, footprint.shape, job.channels, rows, lanes)
    return [_over_ring(kernel, ranking, job, limits, rows)]


def _counter(ranking: Ranking) -> Type:
    """The type in which a bisection counts."""
    count = U8 if ranking.slide.size < 256 else count_type(ranking.slide.size)
    return integer("u", max(count.itemsize, ranking.selection.type.itemsize))


def _by_bisection(ranking: Ranking, job: Job, limits: Limits) -> list[Launch]:
    _, type, has_nan, varies = ranking.selection
    lanes = limits.vector_bytes // type.itemsize
    kernel = BisectionKernel(job.fusion, type, has_nan, varies, _counter(ranking), lanes)
    return [_over_ring(kernel, ranking, job, limits)]


def _over_ring(
    kernel: NetworkKernel | BisectionKernel,
    ranking: Ranking,
    job: Job,
    limits: Limits,
    rows: int = 1,
) -> Launch:
    footprint, slide, selection = ranking
    type, lanes, (layers, height, _) = selection.type, kernel.lanes, footprint.shape
    block, depth = _VECTORS * lanes, height + rows - 1
    strips = Strips.choose(job, limits, type, block, layers * depth, 4 * slide.size)
    pitch = row_pitch(strips.width + job.halo_x + block, type)
    ring_at = round_up(SPILL_BYTES + 8 * slide.size, CACHE_LINE)
    arguments = strips.arguments() | ring_arguments(layers, depth, pitch) | slide.arguments()
    arguments |= {
        "cells": (slide.cells[: slide.size] * (1, 1, job.channels)).astype(np.int32),
        "rank": selection.rank,
        "ring_at": ring_at,
    }
    return Launch(kernel, strips.grid, arguments, ring_at + layers * depth * pitch * type.itemsize)


def _by_histogram(ranking: Ranking, job: Job, limits: Limits) -> list[Launch] | None:
    footprint, slide, selection = ranking
    type, layers = selection.type, footprint.shape[0]
    if type.itemsize > 2:
        return None
    lanes, digit = limits.vector_bytes // type.itemsize, 8 * type.itemsize
    key, count = integer("u", type.itemsize), count_type(slide.size)
    bins = Bins(key, digit, 0 if digit == 8 else 5, count, selection.has_nan)
    # Filling and emptying the histogram costs as much as sliding it by one run's length.
    length = 8 * slide.size // slide.runs + 256
    width, height = (_LINES, length) if slide.is_down else (length * job.channels, _LINES)
    strips = Strips.of_about(job, width, height)

    pitch = row_pitch(strips.width + job.halo_x + lanes, type)
    depth = int(strips.height) + job.halo_y
    found_at = round_up(SPILL_BYTES + bins.size * count.itemsize, CACHE_LINE)
    cells_at = found_at + strips.height * pitch * type.itemsize
    arguments = strips.arguments() | slide.arguments()
    arguments |= {
        "cells": slide.cells @ np.array([depth * pitch, pitch, job.channels], np.int64),
        "rank": selection.rank,
        "is_down": slide.is_down,
        "layers": layers,
        "pitch": pitch,
        "depth": depth,
        "found_at": found_at,
        "cells_at": cells_at,
    }
    size = cells_at + layers * depth * pitch * type.itemsize
    return [
        Launch(
            HistogramKernel(job.fusion, type, bins, selection.varies, lanes),
            strips.grid,
            arguments,
            size,
        )
    ]


# Each cost is roughly the cycles for a pixel.


def _network_cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    return 1.5 * ranking.slide.size * ranking.selection.type.itemsize / limits.vector_bytes


def _bisection_cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    bits = 8 * ranking.selection.type.itemsize
    return bits * ranking.slide.size * _counter(ranking).itemsize / limits.vector_bytes


def _histogram_cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    return ranking.selection.type.itemsize * (2 * ranking.slide.runs + 12)


METHODS = [
    Method("network", _by_network, _network_cost),
    Method("bisection", _by_bisection, _bisection_cost),
    Method("histogram", _by_histogram, _histogram_cost),
]
