"""Tables of objects as NumPy arrays, with a row for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = NDArray[np.int64]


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
