"""Tables of objects: results whose length only the pixels can tell."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.regions import Box, Shape, whole
from vicinal._kernels.blocks.rule import Future, Rows, Task, Worker

Table: TypeAlias = NDArray[np.int64]  # with a row for each object
_Made = TypeVar("_Made")


def capacity_for(rows: int) -> int:
    """Return a round number of rows, so that tables of about one length share a plan."""
    step = 1 << max(rows.bit_length() - 3, 6)
    return max(-(-rows // step), 1) * step


def grown(
    attempt: Callable[[int], tuple[_Made, int]], rows: int, worker: Worker, cost: Rows
) -> _Made:
    """Make a table with a capacity for about so many rows, and again if that overflows.

    `attempt` takes a capacity, and returns the table with the capacity that it turns out to need.
    """
    while True:
        table, rows = attempt(capacity := capacity_for(rows))
        if rows <= capacity:
            return table
        worker.check_rows(capacity // 2 + 1, *cost)  # even a hash table fills no sooner


class Tabulation(ABC):
    """A table of some images that have one shape, made by blocks and merged."""

    shape: Shape

    @property
    @abstractmethod
    def rows(self) -> Rows: ...

    @abstractmethod
    def memory(self, sides: Shape) -> int:
        """Return the bytes that a block of this shape needs, besides its inputs."""

    def window(self, box: Box) -> Box:
        """Return the pixels that are read for a block, if those are more than its own."""
        return box

    @abstractmethod
    def summarise(self, worker: Worker, box: Box, *inputs: Any) -> Any:
        """Return the table of one block. Only the worker can read the inputs."""

    @abstractmethod
    def merge(self, tables: list[Any]) -> Any: ...

    def of_whole(self, worker: Worker, *inputs: Any) -> Any:
        """Return the table of images that are whole in memory."""
        return self.summarise(worker, whole(self.shape), *inputs)

    def run(self, task: Task) -> Future:
        driver, inputs = task.driver, task.inputs
        tables = (
            driver.call(self.summarise, driver.worker, box, *inputs[self.window(box)])
            for box in map(task.partition.box, task.partition)
        )
        return driver.merged(self.merge, tables, self.rows)


def concatenated(tables: list[Table]) -> Table:
    return np.concatenate(tables)


def find(ordered: NDArray[Any], wanted: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return where each value lies among distinct ascending ones, and whether it is there."""
    if not len(ordered):
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    if int(ordered[-1]) - int(ordered[0]) == len(ordered) - 1:  # as labels mostly are
        places = wanted.astype(np.intp) - ordered[:1].astype(np.intp)
        return places.clip(0, len(ordered)), (wanted >= ordered[0]) & (wanted <= ordered[-1])
    places = np.searchsorted(ordered, wanted)
    return places, ordered.take(places, mode="clip") == wanted


def run_starts(columns: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
    """The rows that differ from the one before."""
    is_new = np.ones(len(columns[0]), bool)
    is_new[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_new)


def order_by(columns: Sequence[NDArray[np.int64]]) -> NDArray[np.intp]:
    """Return the stable order of some rows. The first column counts most."""
    count = len(columns[0])
    ends = [(int(each.min()), int(each.max())) if count else (0, 0) for each in columns]
    bits = [(most - least).bit_length() for least, most in ends]
    if sum(bits) + count.bit_length() > 63:
        return np.lexsort(columns[::-1])
    keys = np.zeros(count, np.int64)  # a sort of plain numbers is several times as quick
    for column, (least, _), width in zip(columns, ends, bits, strict=True):
        keys = keys << width | column - least if width else keys
    keys = keys << count.bit_length() | np.arange(count)
    keys.sort()
    return keys & (1 << count.bit_length()) - 1


def summed(tables: list[Table]) -> Table:
    """Merge tables in order, with a row for each key. The last column is summed."""
    rows = np.concatenate(tables)
    rows = rows[order_by([*rows.T[:-1]])]
    result = rows[starts := run_starts([*rows.T[:-1]])]
    result[:, -1] = np.add.reduceat(rows[:, -1], starts)
    return result


class PairIndex:
    """Finds the rows of a table that is in order by two columns, such as an image and a label."""

    def __init__(self, first: NDArray[np.int64], second: NDArray[Any]) -> None:
        self._distinct, ranks = np.unique(second, return_inverse=True)
        self._keys = first * len(self._distinct) + ranks

    def find(
        self, first: NDArray[np.int64], second: NDArray[Any]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return the row of each pair, and whether it is there at all."""
        ranks, is_known = find(self._distinct, second)
        rows, is_there = find(self._keys, first * len(self._distinct) + ranks)
        return rows, is_known & is_there


def joined(tables: list[Table]) -> Table:
    """Merge pairs that belong together into a *forest*, which is such a table too.

    In order, it pairs each member of a set with the least, its root. Every round hooks the roots
    under their least neighbours and then shortens the paths (Shiloach and Vishkin 1982).
    """
    members, ends = np.unique(np.concatenate(tables), return_inverse=True)
    (a, b), parents = ends.reshape(-1, 2).T, np.arange(len(members))
    while len(a):
        np.minimum.at(parents, np.maximum(a, b), np.minimum(a, b))
        while not np.array_equal(above := parents[parents], parents):
            parents = above
        is_apart = parents[a] != parents[b]
        a, b = parents[a[is_apart]], parents[b[is_apart]]
    children = np.flatnonzero(parents != np.arange(len(members)))
    return np.stack([members[children], members[parents[children]]]).T


def roots_in(forest: Table, members: NDArray[np.int64]) -> NDArray[np.int64]:
    places, is_child = find(forest[:, 0], members)
    roots = members.copy()
    roots[is_child] = forest[places[is_child], 1]
    return roots


def chains(successors: NDArray[np.int64]) -> list[list[int]]:
    """Return the paths and then the cycles of a graph in which each node leads to one or to −1."""
    following, is_led_to = successors.tolist(), np.zeros(len(successors) + 1, bool)
    is_led_to[successors], found = True, []
    for first in itertools.chain(np.flatnonzero(~is_led_to[:-1]).tolist(), range(len(following))):
        if following[node := first] is not None:
            found.append(chain := list[int]())
            while node >= 0 and following[node] is not None:
                chain.append(node)
                following[node], node = None, following[node]
    return found
