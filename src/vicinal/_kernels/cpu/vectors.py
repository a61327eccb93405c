"""Vectors at any place in a row, from others that are already in registers.

A load of 64 bytes that crosses a cache line takes twice as long as one that does not.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from vicinal._compiler.language import Pointer, Value, shuffle

_GROUP_BYTES = 16  # x86 shuffles bytes within such groups, and else only whole groups


def is_one_step(shift: int, lanes: int, itemsize: int) -> bool:
    """Whether a shift by so many lanes takes at most one instruction."""
    return not shift * itemsize % (4 if lanes * itemsize == 64 else _GROUP_BYTES)


def shifted(vectors: Sequence[Value], start: int) -> Value:
    """The vector that starts so many lanes into several."""
    lanes, size = vectors[0].lanes, vectors[0].type.itemsize
    index, shift = divmod(start, lanes)
    if not shift:
        return vectors[index]
    a, b = vectors[index : index + 2]
    group = _GROUP_BYTES // size
    if is_one_step(shift, lanes, size):
        return shuffle(a, b, range(shift, shift + lanes))
    low, high = (shifted([a, b], shift // group * group + more) for more in (0, group))
    moved = ((i // group * group, i % group + shift % group) for i in range(lanes))
    return shuffle(low, high, [at + i if i < group else at + lanes + i - group for at, i in moved])


def transposed(rows: Sequence[Value]) -> Sequence[Value]:
    """Transpose a square of vectors: within groups, where shuffles are quick, and then those."""
    lanes = len(rows)
    group = min(_GROUP_BYTES // rows[0].type.itemsize, lanes)
    parts = [_zipped(rows[i : i + group], 1, group) for i in range(0, lanes, group)]
    columns = [_zipped(column, group, lanes) for column in zip(*parts, strict=True)]
    return [vector for row in zip(*columns, strict=True) for vector in row]


def _zipped(rows: Sequence[Value], unit: int, span: int) -> Sequence[Value]:
    """Transpose units of so many lanes between some vectors, within each span of lanes."""
    half, lanes = len(rows) // 2, rows[0].lanes
    for _ in range(half.bit_length()):
        picks = [
            [
                start + side * lanes + i + j
                for start in range(first, lanes, span)
                for i in range(0, span // 2, unit)
                for side in (0, 1)
                for j in range(unit)
            ]
            for first in (0, span // 2)
        ]
        rows = [shuffle(rows[i], rows[i + half], each) for i in range(half) for each in picks]
    return rows


def reader(row: Pointer, lanes: int) -> Callable[[int], Value]:
    """Return a reader of vectors at offsets from an aligned place. It may read a vector on."""

    @functools.cache
    def load(offset: int) -> Value:
        return (row + offset).load(lanes)

    def read(offset: int) -> Value:
        shift = offset % lanes
        if not is_one_step(shift, lanes, row.type.itemsize):
            return load(offset)
        return shifted([load(offset - shift), load(offset - shift + lanes)], shift)

    return read
