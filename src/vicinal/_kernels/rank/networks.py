"""Selection networks: the pixel of a given rank, from minima and maxima alone.

A rectangle is sorted by rows, columns and diagonals (Kolte, Smith and Su 1999), and neighbouring
windows share the first of those sorts. Any other footprint is simply sorted (Batcher 1968).
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from vicinal._compiler.language import (
    Value,
    maximum,
    minimum,
    multiply_for_maxima,
    pair_maximum,
    pair_minimum,
    select,
)
from vicinal._kernels.numbers import integer
from vicinal._kernels.rank.selection import RankSelection, or_nan
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._records import frozen

LARGEST_SHARED = 49  # cells; past that, shared lines save less than a fifth

_Image: TypeAlias = Callable[[int, int], Value]
_Wire = TypeVar("_Wire")
_Exchange: TypeAlias = Callable[[Value, Value], tuple[Value, Value]]


def merge_exchange(count: int) -> Iterator[tuple[int, int]]:
    """The comparators of an odd-even merge sort."""
    for merged in (1 << power for power in range((count - 1).bit_length())):
        for gap in (merged >> power for power in range(merged.bit_length())):
            for start in range(gap % merged, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * merged) == (low + gap) // (2 * merged):
                        yield low, low + gap


def _sorted(
    values: Iterable[_Wire], exchange: Callable[[_Wire, _Wire], tuple[_Wire, _Wire]]
) -> list[_Wire]:
    """Whatever the caller does not use is never computed."""
    wires = list(values)
    for low, high in merge_exchange(len(wires)):
        wires[low], wires[high] = exchange(wires[low], wires[high])
    return wires


def _exchange(a: Value, b: Value) -> tuple[Value, Value]:
    """Intel's cores take 512-bit minima at one port, and logic of three operands at two."""
    least = minimum(a, b)
    return least, a ^ b ^ least if a.lanes * a.type.itemsize == 64 else maximum(a, b)


def _exchange_pairs(a: Value, b: Value) -> tuple[Value, Value]:
    return pair_minimum(a, b), pair_maximum(a, b)


def _sorted_line(values: Sequence[Value], exchange: _Exchange) -> list[Value]:
    """Recent GPUs take a minimum, a maximum or an exclusive or of three numbers in one step."""
    if len(values) != 3 or values[0].lanes > 1:
        return _sorted(values, exchange)
    a, b, c = values
    low, high = exchange(a, b)
    least, most = exchange(low, c)[0], exchange(high, c)[1]
    return [least, a ^ b ^ c ^ least ^ most, most]


@functools.lru_cache(maxsize=16)
def _truths(height: int, width: int, rank: int) -> tuple[int, dict[tuple[int, int], int]]:
    """What the result is, and each cell that could have the rank, as a bit for each trial.

    A network that is right for zeros and ones is right for all numbers. The trials are the sorted
    rectangles of those in which one more zero, or one fewer, would change the result.
    """
    zeros = itertools.combinations_with_replacement(range(width, -1, -1), height)
    trials = np.array([each for each in zeros if sum(each) in (rank, rank + 1)])

    def bits(flags: Iterable[bool]) -> int:
        return int.from_bytes(np.packbits(np.asarray(flags)).tobytes())

    return bits(trials.sum(axis=1) == rank), {
        (y, x): bits(trials[:, y] <= x)
        for y, x in itertools.product(range(height), range(width))
        if (y + 1) * (x + 1) <= rank + 1 and (height - y) * (width - x) <= height * width - rank
    }


def _select(columns: Sequence[Sequence[Value]], rank: int, compare: _Exchange) -> Value:
    """Select a rank from a rectangle that is sorted both ways. Wires that always agree are one."""
    result, cells = _truths(len(columns[0]), len(columns), rank)
    wires = {truth: columns[x][y] for (y, x), truth in cells.items()}

    def exchange(a: int, b: int) -> tuple[int, int]:
        for truth, value in zip((a & b, a | b), compare(wires[a], wires[b]), strict=True):
            wires.setdefault(truth, value)
        return a & b, a | b

    diagonals = (
        _sorted((cells[cell] for cell in diagonal), exchange)
        for _, diagonal in itertools.groupby(sorted(cells, key=sum), sum)
    )
    _sorted(itertools.chain(*diagonals), exchange)
    return wires[result]


def of_rank(cells: Sequence[Value], rank: Value, selection: RankSelection) -> Value:
    """Select a rank that varies, from cells that are sorted as far as it can reach."""
    found, *others = ordered = _sorted(cells, _exchange)
    rank = rank.cast(integer("u", found.type.itemsize))
    for index, cell in enumerate(others[: selection.rank], 1):
        found = select(rank.equals(index), cell, found)
    return or_nan(found, ordered[-1], selection.type) if selection.has_nan else found


@frozen
class Network:
    """Makes one image of a window's layers, whose pixels are `channels` elements apart."""

    lines: tuple[tuple[tuple[int, ...], ...], ...]  # of cells: a layer, a row and a column
    selection: RankSelection
    multiplies: bool = False  # see `multiply_for_maxima`

    @classmethod
    def of(
        cls, footprint: Footprint, selection: RankSelection, *, is_upright: bool = False
    ) -> Network:
        """The lines of a rectangle are its rows, or if it `is_upright` its columns."""
        cells = np.argwhere(footprint.cells)
        if footprint.mask is None:
            cells = cells.reshape(*footprint.shape, 3).swapaxes(1 if is_upright else 2, 2)
        lines = cells.reshape(-1, cells.shape[-2], 3).tolist()
        return cls(tuple(tuple(map(tuple, line)) for line in lines), selection)

    def __call__(self, layers: Sequence[_Image], channels: int) -> _Image:
        selection = self.selection
        exchange = _exchange_pairs if selection.in_pairs else _exchange
        if self.multiplies:
            multiply_for_maxima()

        def pixel(y: int, x: int) -> Value:
            rows = (
                _sorted_line([layers[z](y + dy, x + dx * channels) for z, dy, dx in row], exchange)
                for row in self.lines
            )
            columns = [_sorted(column, exchange) for column in zip(*rows, strict=True)]
            found = _select(columns, selection.rank, exchange)
            return or_nan(found, columns[-1][-1], selection.type) if selection.has_nan else found

        return pixel

    def cells(self, layers: Sequence[_Image], channels: int) -> list[Value]:
        """The pixels in the first output's window."""
        return [layers[z](y, x * channels) for line in self.lines for z, y, x in line]
