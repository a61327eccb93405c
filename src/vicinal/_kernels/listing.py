"""Lists the pixels that a mask of bytes marks, in C order, with their values in other images."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vicinal._compiler.ir import I64, U8, U64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    bits_of,
    constant,
    count_ones,
    minimum,
    parameter,
    when,
)
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.rule import BlockRule, Rows, WholeImages, Worker
from vicinal._kernels.blocks.tables import Table, Tabulation, capacity_for, summed
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import ceil_div
from vicinal._kernels.keys import key_type
from vicinal._kernels.labelling.words import Words
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import (
    Workers,
    array,
    kernel,
    vectors,
    workspace,
)
from vicinal._kernels.prefix import prefix_sums
from vicinal._records import frozen

_CPU_PIECE, _GPU_PIECE = 8192, 16  # pixels
MARK_BITS = 8  # a row starts with its pixel's place, shifted by these, and its mark


def _marked(workers: Workers, item: Value) -> Iterator[tuple[Value, Value]]:
    """Yield the first place of each of an item's vectors, and a bit for each mark."""
    start = item * workers.size("piece")
    stop = minimum(start + workers.size("piece"), workers.size("total"))
    for place, lanes in vectors(start, stop, 1 if workers.threads else 64):
        yield place, bits_of((array("marks", U8) + place).load(lanes).differs(0))


@kernel
def _count_marks(workers: Workers) -> None:
    for item in workers.items():
        count = Variable("count", constant(0, U64))
        for _, bits in _marked(workers, item):
            count.value += count_ones(bits)
        array("counts", workers.index, writable=True)[item] = count.value.cast(workers.index)


@kernel
def _list_marks(workers: Workers, types: tuple[Type, ...]) -> None:
    target, capacity = array("target", U64, writable=True), parameter("capacity", I64)
    for item in workers.items():
        row = Variable("row", array("counts", workers.index)[item].cast(I64))
        for first, bits in _marked(workers, item):
            for bit in Words(workers).set_bits(bits):
                place, cells = first + bit, target + (row.value + 1)
                with when(row.value < capacity):
                    cells[0] = place.cast(U64) << MARK_BITS | array("marks", U8)[place].cast(U64)
                    for index, type in enumerate(types, 1):
                        stored = array(f"image{index}", storage(type))[place]
                        cells[capacity * index] = stored.bitcast(key_type(type)).cast(U64)
                row.value += 1
        with when(item.equals(workers.size("items") - 1)):
            target[0] = row.value.cast(U64)


@frozen
class ListPixels(Algorithm):
    """The count of the marked pixels, and then columns for as many of them as there is room for."""

    title, cost = "a list of pixels", 0.5

    types: tuple[Type, ...]  # of the images after the marks
    capacity: int

    def lengths(self, shape: Shape) -> Shape:
        return *(1 for _ in shape[1:]), 1 + (1 + len(self.types)) * self.capacity

    def commands(self, batch: Batch) -> list[Command]:
        workers = batch.workers()
        items = ceil_div(batch.total, piece := _GPU_PIECE if workers.threads else _CPU_PIECE)
        counts = workspace("counts", workers.index, items)
        own: dict[str, Any] = {f"image{i}": each for i, each in enumerate(batch.inputs) if i}
        own |= {"marks": batch.inputs[0], "counts": counts, "piece": piece, "total": batch.total}
        listing = _list_marks(workers, self.types)
        return named(
            "count and write",
            _count_marks(workers).over(items, piece // 8, **own),
            *prefix_sums(workers, counts, items),
            listing.over(items, piece, target=batch.target, capacity=self.capacity, **own),
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


@frozen
class Listing(Tabulation):
    """A row for each marked pixel: its place and mark, and then the bits of its values.

    With `totalled`, each block's rows become sums by a key at once, and only those are kept.
    """

    shape: Shape
    types: tuple[Type, ...]
    what: str
    totalled: Callable[[Table], Table] | None = None

    @property
    def rows(self) -> Rows:
        return Rows(24 * (2 + len(self.types)), self.what)

    def memory(self, sides: Shape) -> int:
        return math.prod(sides) * self.rows.bytes // 8

    def summarise(self, worker: Worker, box: Box, *inputs: Any) -> Table:
        every = (*range(len(box)),)
        count = int(worker.run(ListPixels(I64, (), 0), every, inputs[0]).ravel()[0])
        worker.check_rows(count // 2, *self.rows)
        listing = ListPixels(I64, self.types, capacity_for(count))
        cells = worker.run(listing, every, *inputs).ravel()
        table = cells[1:].reshape(-1, listing.capacity)[:, :count].T
        if (own := tuple(map(len, box))) != self.shape:
            places = np.unravel_index(table[:, 0] >> MARK_BITS, own)
            moved = [place + span.start for place, span in zip(places, box, strict=True)]
            marks = table[:, 0] % 2**MARK_BITS
            table[:, 0] = np.ravel_multi_index(moved, self.shape) << MARK_BITS | marks
        return summed([self.totalled(table)]) if self.totalled else table

    def merge(self, tables: list[Table]) -> Table:
        if self.totalled:
            return summed(tables)
        table = np.concatenate(tables)
        return table[np.argsort(table[:, 0], kind="stable")]
