"""Tables of objects: results whose length only the pixels can tell."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.regions import Box, Shape, whole
from vicinal._kernels.blocks.rule import Future, Rows, Task, Worker

Table: TypeAlias = NDArray[np.int64]  # with a row for each object
_Made = TypeVar("_Made")


def grown(
    attempt: Callable[[int], tuple[_Made, int]], rows: int, worker: Worker, cost: Rows
) -> _Made:
    """Make a table with a capacity for about so many rows, and again if that overflows.

    `attempt` takes a capacity, and returns the table with the capacity that it turns out to need.
    """
    while True:
        step = 1 << max(rows.bit_length() - 3, 6)  # tables of about one length share a plan
        table, rows = attempt(capacity := -(-rows // step) * step)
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
    """Where each value lies in an ascending column, and whether it is there at all."""
    places = np.searchsorted(ordered, wanted)
    if not len(ordered):
        return places, np.zeros(len(wanted), bool)
    return places, ordered.take(places, mode="clip") == wanted


def run_starts(columns: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
    """The rows that differ from the one before."""
    is_new = np.ones(len(columns[0]), bool)
    is_new[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_new)


def summed(tables: list[Table]) -> Table:
    """In order, with a row for each key. The last column is summed, and the others are the key."""
    rows = np.concatenate(tables)
    rows = rows[np.lexsort(rows.T[-2::-1])]
    result = rows[starts := run_starts([*rows.T[:-1]])]
    result[:, -1] = np.add.reduceat(rows[:, -1], starts)
    return result


def joined(tables: list[Table]) -> Table:
    """From pairs that belong together to a *forest*, which is such a table too.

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
