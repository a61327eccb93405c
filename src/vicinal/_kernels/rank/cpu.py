"""Rank filters on the CPU: a network or a bisection, in vectors over a ring of rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vicinal._compiler.ir import I64, U8, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    constant,
    loop,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.ring import Ring, ring_arguments
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, load_block, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.method import Method
from vicinal._kernels.numbers import integer
from vicinal._kernels.rank import cpu_columns, cpu_histogram
from vicinal._kernels.rank.networks import LARGEST_SHARED, Network, of_rank
from vicinal._kernels.rank.selection import (
    Ranking,
    by_bits,
    count_type,
)
from vicinal._records import frozen

_LARGEST_NETWORK = 81, 128  # cells: of bytes, and of wider pixels
_NETWORK_ROWS = 4
_VECTORS = 4  # bisected together


@frozen
class NetworkKernel:
    fusion: Fusion
    network: Network
    window: tuple[int, ...]
    channels: int
    rows: int  # outputs above each other
    lanes: int
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"rank_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    def write(self) -> None:
        selection, zero = self.network.selection, constant(0, I64)
        type = selection.type
        strip = Strip(self.fusion, type, self.lanes, streaming=self.streaming)
        for top, ring in _rows(strip, type, self.rows):
            targets = [strip.target(top + y, type) for y in range(self.rows)]
            layers = [
                [ring.row(zero + z, zero, y) for y in range(self.window[1] + self.rows - 1)]
                for z in range(self.window[0])
            ]
            for x in strip.blocks(top, targets, self.lanes):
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
        strip.finish()

    def _reader(self, rows: Sequence[Pointer], left: Value) -> Callable[[int, int], Value]:
        return functools.cache(lambda y, x: (rows[y] + left + x).load(self.lanes))


@frozen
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


def _by_network(ranking: Ranking, job: Job, limits: Limits) -> list[Launch] | None:
    footprint, slide, selection = ranking
    if slide.size > _LARGEST_NETWORK[selection.type.itemsize > 1]:
        return None
    shares_rows = footprint.mask is None and min(footprint.shape[1:]) > 1 and not selection.varies
    rows = _NETWORK_ROWS if shares_rows and slide.size <= LARGEST_SHARED else 1
    network = Network.of(footprint, selection)
    lanes = limits.vector_bytes // selection.type.itemsize
    held = footprint.shape[0] * footprint.shape[1]
    streaming = not selection.varies and is_streamed(job, limits, lanes, held, rows)
    shape = footprint.shape, job.channels, rows, lanes, streaming
    kernel = NetworkKernel(job.fusion, network, *shape)
    return [_over_ring(kernel, ranking, job, limits, rows, streaming)]


def _counter(ranking: Ranking) -> Type:
    """The type in which a bisection counts."""
    count = U8 if ranking.slide.size < 256 else count_type(ranking.slide.size)
    return integer("u", max(count.itemsize, ranking.selection.type.itemsize))


def _by_bisection(ranking: Ranking, job: Job, limits: Limits) -> list[Launch]:
    _, type, has_nan, varies, _ = ranking.selection
    lanes = limits.vector_bytes // type.itemsize
    kernel = BisectionKernel(job.fusion, type, has_nan, varies, _counter(ranking), lanes)
    return [_over_ring(kernel, ranking, job, limits)]


def _over_ring(
    kernel: NetworkKernel | BisectionKernel,
    ranking: Ranking,
    job: Job,
    limits: Limits,
    rows: int = 1,
    streaming: bool = False,
) -> Launch:
    footprint, slide, selection = ranking
    type, lanes, (layers, height, _) = selection.type, kernel.lanes, footprint.shape
    block, depth = _VECTORS * lanes, height + rows - 1
    strips = StripTasks.choose(
        job, limits, type, block, layers * depth, 4 * slide.size, streaming=streaming
    )
    pitch = row_pitch(strips.room + job.halo_x + block, type)
    ring_at = round_up(SPILL_BYTES + 8 * slide.size, CACHE_LINE)
    arguments = strips.arguments() | ring_arguments(layers, depth, pitch) | slide.arguments()
    arguments |= {
        "cells": (slide.cells[: slide.size] * (1, 1, job.channels)).astype(np.int32),
        "rank": selection.rank,
        "ring_at": ring_at,
    }
    return Launch(kernel, strips.grid, arguments, ring_at + layers * depth * pitch * type.itemsize)


# Each cost is roughly the cycles for a pixel.


def _network_cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    return 1.5 * ranking.slide.size * ranking.selection.type.itemsize / limits.vector_bytes


def _bisection_cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    bits = 8 * ranking.selection.type.itemsize
    return bits * ranking.slide.size * _counter(ranking).itemsize / limits.vector_bytes


METHODS = [
    Method("network", _by_network, _network_cost, is_general=False),
    Method("bisection", _by_bisection, _bisection_cost),
    Method("histogram", cpu_histogram.launches, cpu_histogram.cost),
    Method("columns", cpu_columns.launches, cpu_columns.cost),
]
