"""Each label's pixel of a given rank, by histograms over ever narrower ranges of keys."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I64, U32, U64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    parameter,
    when,
)
from vicinal._ir.regions import Box, Shape, volume
from vicinal._kernels.blocks.rule import BlockRule, Rows, WholeImages, Worker
from vicinal._kernels.blocks.tables import Table, Tabulation, capacity_for, summed
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import to_key
from vicinal._kernels.measurement.painting import row_of
from vicinal._kernels.measurement.slots import Walk, over_walks
from vicinal._kernels.parallel import (
    Workers,
    array,
    fill,
    kernel,
)
from vicinal._kernels.statistics.totals import CountedPixels
from vicinal._records import frozen

_Keys: TypeAlias = NDArray[np.uint64]

_MOST_BITS = 8
_PIXELS_PER_BIN = 4


class _LabelHistograms:
    """Counts a label's pixels in each of its ranges, which are a least key, a width and a shift."""

    def __init__(
        self, walk: Walk, type: Type, pixels: CountedPixels, ranges: int, cell: Type
    ) -> None:
        self._walk, self._type, self._pixels, self._count, self._cell = (
            walk,
            type,
            pixels,
            ranges,
            cell,
        )
        self._row = Variable("row", constant(0, I64))

    def open(self, place: Value, label: Value) -> None:
        start, stop = (array("firsts", I64)[self._walk.image + step] for step in (0, 1))
        self._row.value = row_of(to_key(label, self._type).cast(U64), start, stop) * self._count

    def add(self, place: Value, position: Value) -> None:
        stored, counts = self._pixels.load(place)
        key, target = (
            to_key(stored, self._pixels.type).cast(U64),
            array("target", self._cell, writable=True),
        )
        for row in (self._row.value + index for index in range(self._count)):
            least, width, shift = ((array("ranges", U64) + 3 * row)[i] for i in range(3))
            with when(counts & (key - least <= width)):
                bin = (key - least >> shift).cast(I64)
                (target + (row * parameter("bins", I64) + bin)).atomic("add", 1)

    def close(self) -> None:
        pass


@kernel
def _count_in_ranges(
    workers: Workers, type: Type, pixels: CountedPixels, ranges: int, cell: Type
) -> None:
    for walk in Walk.each(workers):
        walk.run(type, _LabelHistograms(walk, type, pixels, ranges, cell))


@frozen
class CountInRanges(Algorithm):
    """Histograms by label. After `Measure`'s inputs come the labels' keys, images and ranges."""

    title, cost = "histograms by label", 2.0

    labels: Type
    pixels: CountedPixels
    ndim: int
    table: Shape  # labels, ranges and bins

    def lengths(self, shape: Shape) -> Shape:
        return *(1 for _ in shape[1:]), math.prod(self.table)

    def commands(self, batch: Batch) -> list[Command]:
        images, size = replace(batch, shape=batch.shape[-self.ndim :]), math.prod(self.table)
        own = dict[str, Any](zip(("labels", "source", "valid"), batch.inputs[:-3], strict=False))
        own |= zip(("keys", "firsts", "ranges"), batch.inputs[-3:], strict=True)
        own |= {"target": batch.target, "pixels": images.pixels, "bins": self.table[2]}
        workers = batch.workers(size)
        counting = _count_in_ranges(workers, self.labels, self.pixels, self.table[1], self.result)
        walks = over_walks(counting, batch.total, images.shape, **own)
        return named("atomics", fill(workers, batch.target, self.result, size), walks)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


class LabelIndex(NamedTuple):
    """The labels of a batch, in order. Their boxes take in the batch's axes."""

    type: Type
    ndim: int
    keys: _Keys
    starts: Table  # by axis, and then by label
    stops: Table


@frozen(eq=False)
class RangeHistograms(Tabulation):
    """One round: the cells of all histograms that are not empty, each with its count."""

    shape: Shape
    labels: LabelIndex
    pixels: CountedPixels
    ranges: _Keys  # by label and by range
    bins: int

    @property
    def rows(self) -> Rows:
        return Rows(64, "bins of objects")

    def memory(self, sides: Shape) -> int:
        return 16 * math.prod(sides) // _PIXELS_PER_BIN

    def summarise(self, worker: Worker, box: Box, *inputs: Any) -> Table:
        (type, ndim, keys, starts, stops), ends = (
            self.labels,
            np.array([[s.start, s.stop] for s in box]),
        )
        (own,) = np.nonzero(((starts < ends[:, 1:]) & (stops > ends[:, :1])).all(0))
        if not len(own):
            return np.empty((0, 2), I64)
        batch = tuple(map(len, box[:-ndim]))
        images = np.ravel_multi_index(
            [*starts[:-ndim, own] - ends[:-ndim, :1], own * 0], (*batch, 1)
        )
        firsts, padded = (
            np.searchsorted(images, np.arange(math.prod(batch) + 1)),
            np.resize(own, capacity_for(len(own))),
        )
        tables = (
            e.reshape(*[1] * (len(box) - 1), -1)
            for e in (keys[padded], firsts, self.ranges[padded])
        )
        table = len(padded), self.ranges.shape[1], self.bins
        counting = CountInRanges(
            U32 if volume(box) < 2**32 else U64, type, self.pixels, ndim, table
        )
        counts = worker.run(counting, (*range(len(box)),), *inputs, *tables).ravel()
        rows, rest = np.divmod(cells := np.flatnonzero(counts), each := table[1] * self.bins)
        return np.stack([own[rows] * each + rest, counts[cells].astype(I64)]).T

    def merge(self, tables: list[Table]) -> Table:
        return summed(tables)


def keys_of_ranks(
    count: Callable[[_Keys, int], Table], ends: tuple[_Keys, _Keys], ranks: Table, pixels: int
) -> _Keys:
    """Return the key of each label's pixel of each of some ascending ranks.

    `ends` are each label's least and greatest key. `count` takes ranges and bins, and does a round.
    """
    bits = min(
        max(pixels // (_PIXELS_PER_BIN * max(ranks.size, 1)), 4).bit_length() - 1, _MOST_BITS
    )
    least, most = (np.repeat(each, ranks.shape[1]) for each in ends)
    width, wanted, rows = most - least, ranks.ravel().copy(), np.arange(ranks.size)
    while (is_open := width > 0).any():
        # Ranks that lie in one range share a histogram.
        is_new = (rows % ranks.shape[1] == 0) | (least != np.roll(least, 1))
        first_cell = np.maximum.accumulate(rows * is_new)[is_open] << bits
        shift = np.maximum(np.frexp(width.astype(F64))[1] - bits, 0).astype(U64)
        is_counted = is_new & is_open
        ranges = np.stack(
            [np.where(is_counted, least, ~np.uint64(0)), width * is_counted, shift], -1
        )
        cells, counts = count(ranges.reshape(*ranks.shape, 3), 1 << bits).T
        before = np.concatenate([[0], counts.cumsum()])
        place = wanted[is_open] + before[np.searchsorted(cells, first_cell)]
        found = np.searchsorted(before, place, "right") - 1
        passed, shift = (cells[found] - first_cell).astype(U64) << shift[is_open], shift[is_open]
        wanted[is_open], least[is_open] = place - before[found], least[is_open] + passed
        width[is_open] = np.minimum(width[is_open] - passed, (np.uint64(1) << shift) - np.uint64(1))
    return least.reshape(ranks.shape)
