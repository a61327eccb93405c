"""Ranks the labels of each image: by their numbers, or by their sizes.

The slots that are in use are listed, and then sorted by merging. Only the device knows how many
there are, so each kernel takes a fixed number of shares, and needless merges end at once.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    minimum,
    parameter,
    select,
    when,
)
from vicinal._kernels.blocks.rule import BlockRule
from vicinal._kernels.blocks.tables import Table
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Launch, ceil_div
from vicinal._kernels.measurement.painting import first_where, paint
from vicinal._kernels.measurement.selection import (
    ByLabel,
    counted_labels,
    label_counts,
    label_slots,
)
from vicinal._kernels.parallel import (
    LoopKernel,
    Workers,
    array,
    divide,
    kernel,
    workspace,
)
from vicinal._kernels.prefix import prefix_sums
from vicinal._records import frozen

_ALL = 2**62  # pixels of a label that are counted
_CPU_SHARES, _GPU_SHARES = 8, 1024  # for each core


def _share(workers: Workers, item: Value, count: Value) -> Iterator[Value]:
    each = count // workers.size("items") + 1
    return loop(item * each, minimum(item * each + each, count))


def _used(workers: Workers) -> Value:
    """Return the number of slots that are in use."""
    return workers.number(array("tallies", workers.index)[workers.size("shares")])


@kernel
def _list_slots(workers: Workers, type: Type, writes: bool) -> None:
    """Count each share's slots that are in use, or else write them after the earlier shares'."""
    slots, tallies = label_slots(workers, type), array("tallies", workers.index, writable=True)
    for item in workers.items():
        count = Variable("count", tallies[item] if writes else constant(0, workers.index))
        for slot in _share(workers, item, slots.capacity):
            with when(slots.owners[slot].differs(0)):
                if writes:
                    listed = array("lists", workers.index, writable=True)
                    listed[workers.number(count.value)] = slot.cast(workers.index)
                count.value += 1
        if not writes:
            tallies[item] = count.value


class _SlotOrder:
    """Compares slots. Their lists take turns in the two halves of one array."""

    def __init__(self, workers: Workers, type: Type, is_by_size: bool) -> None:
        self._workers, self._type, self._is_by_size = workers, type, is_by_size
        self.slots, self.count = label_slots(workers, type), _used(workers)
        self.is_sorted = (self.slots.span > 0) & constant(not is_by_size, BOOL)

    def listed(self, merges: Value) -> Pointer:
        """Return the list as it is after so many merges."""
        lists = array("lists", self._workers.index, writable=True)
        return lists + (merges & 1) * self._workers.size("capacity")

    def image(self, slot: Value) -> Value:
        return divide(self._owner(slot), self._workers.size("pixels"))[0]

    def reaches(self, listed: Pointer, image: Value, index: Value) -> Value:
        """Whether an entry of a list belongs to an image, or to a later one."""
        return self.image(listed[index]) >= image

    def _owner(self, slot: Value) -> Value:
        return self._workers.number(self.slots.owners[self._workers.number(slot)]) - 1

    def keys(self, slot: Value) -> list[Value]:
        sizes = [~label_counts(self._workers)[self._workers.number(slot)]] * self._is_by_size
        return [self.image(slot), *sizes, array("labels", self._type)[self._owner(slot)]]

    def is_after(self, slot: Value, others: Sequence[Value]) -> Value:
        is_after = constant(False, BOOL)
        for own, other in zip(self.keys(slot)[::-1], others[::-1], strict=True):
            is_after = (own > other) | (own.equals(other) & is_after)
        return is_after


@kernel
def _merge_slots(workers: Workers, type: Type, is_by_size: bool) -> None:
    """Merge sorted runs in pairs. Each entry finds its place by a search in the other run."""
    order, turn = _SlotOrder(workers, type, is_by_size), workers.size("turn")
    before, after, width = order.listed(turn), order.listed(turn + 1), workers.number(1) << turn
    for item in workers.items():
        for index in _share(
            workers, item, select(order.is_sorted | (width >= order.count), 0, order.count)
        ):
            start = minimum((index ^ width) & -width, order.count)
            stop, keys = start + minimum(width, order.count - start), order.keys(before[index])
            found = first_where(start, stop, lambda i, keys=keys: order.is_after(before[i], keys))  # type: ignore[misc]
            after[(index & ~width) + (found - start)] = before[index]


@kernel
def _rank_slots(workers: Workers, type: Type, is_by_size: bool) -> None:
    """Put each slot's rank within its image in the place of its count."""
    order, zero = _SlotOrder(workers, type, is_by_size), workers.number(0)
    most = workers.number(8 * workers.integer.itemsize - 2)
    merges = first_where(zero, most, lambda turn: workers.number(1) << turn >= order.count)
    listed = order.listed(select(order.is_sorted, zero, merges))
    for item in workers.items():
        for index in _share(workers, item, order.count):
            image = order.image(slot := listed[index])
            first = Variable("first", zero)
            with when(image > 0):
                is_own = functools.partial(order.reaches, listed, image)
                first.value = first_where(zero, index, is_own)
            label_counts(workers)[workers.number(slot)] = (index - first.value + 1).cast(
                workers.index
            )


@kernel
def _write_ranks(workers: Workers, type: Type, result: Type, is_by_size: bool) -> None:
    slots = label_slots(workers, type)

    def value_of(place: Value, label: Value, image: Value) -> Value:
        rank = label_counts(workers)[slots.claim(place, label, image)]
        return (
            select(rank.cast(I64) <= parameter("kept", I64), label, 0)
            if is_by_size
            else rank.cast(result)
        )

    paint(workers, type, constant(0, result), value_of)


@frozen
class RankLabels(Algorithm):
    """Numbers the labels from 1. With a parameter, it keeps so many of the largest instead."""

    title, cost = "ranked labels", 3.0

    labels: Type

    def commands(self, batch: Batch) -> list[Command]:
        own = self.labels, (is_by_size := bool(batch.values))
        workers, arguments, commands = counted_labels(batch, self.labels, _ALL * is_by_size)
        shares = workers.cores * (_GPU_SHARES if workers.threads else _CPU_SHARES)
        shares, capacity = min(shares, batch.total), arguments["capacity"]
        tallies = workspace("tallies", workers.index, shares + 1)
        lists = workspace("lists", workers.index, 2 * capacity)
        arguments |= {"tallies": tallies, "lists": lists, "shares": shares}

        def over_shares(each: LoopKernel, **more: int) -> Launch:
            return each.over(shares, ceil_div(batch.total, 64 * shares), **arguments, **more)

        turns = range((min(capacity, batch.total) - 1).bit_length())
        writing = _write_ranks(workers, self.labels, self.result, is_by_size)
        return commands + named(
            "merges",
            over_shares(_list_slots(workers, self.labels, False)),
            *prefix_sums(workers, tallies, shares + 1),
            over_shares(_list_slots(workers, self.labels, True)),
            *(over_shares(_merge_slots(workers, *own), turn=turn) for turn in turns),
            over_shares(_rank_slots(workers, *own)),
            writing.over_rows(
                batch.count, batch.pixels, kept=next(iter(batch.values), 0), **arguments
            ),
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _RanksByLabel


class _RanksByLabel(ByLabel):
    @property
    def enough(self) -> int:
        return _ALL if self.values else 1

    def chosen(self, images: Table, labels: NDArray[Any], counts: Table) -> NDArray[Any]:
        order, ranks = (
            np.lexsort((labels, -counts * bool(self.values), images)),
            np.empty_like(counts),
        )
        ranks[order] = np.arange(len(order)) - np.searchsorted(images, images) + 1
        return np.where(ranks <= self.values[0], labels, 0) if self.values else ranks
