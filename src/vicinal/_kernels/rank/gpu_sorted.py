"""Ranks on the GPU from one sort of a whole tile, at a cost that grows slowly with the window.

A result is the k-th entry of the sorted tile that lies in its window. For each 32 entries, a word
marks those in reach of each column of outputs, and another those in reach of each row. An output
counts the bits that its two words share. The sort is bitonic (Batcher 1968).
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal._compiler.ir import I32, U8, U32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    barrier,
    buffer,
    constant,
    count_ones,
    group_id,
    local,
    loop,
    maximum,
    minimum,
    parameter,
    repeating,
    select,
    thread_id,
    trailing_zeros,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import Layer, Target
from vicinal._kernels.gpu.tiling import group_size, local_cells
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.numbers import bounds, register_type
from vicinal._kernels.parallel import divide
from vicinal._kernels.rank.selection import Ranking
from vicinal._records import frozen

_SIZES = 1024, 2048, 4096  # entries of a tile
_STAGES = 3  # of the sort, which a thread takes in registers
_OUTPUTS = 6  # of a thread
_WORDS, _MOST_LINES = 16, 128  # masked at once; and the columns and rows of outputs together
_FIELD = 10  # bits of each coordinate in a place
_NOWHERE = 2**_FIELD - 1


def _size(name: str) -> Value:
    return parameter(name, I32)


def _spaced(index: Value) -> Value:
    """A gap after every 32 entries keeps strided accesses in different banks."""
    return index + (index >> 5)


def _coordinate(place: Value, axis: Value | int) -> Value:
    coordinate: Value = (place >> (axis * _FIELD)) & _NOWHERE
    return coordinate


def _is_within(coordinate: Value, first: Value, count: Value) -> Value:
    return (coordinate - first).cast(U32) < count.cast(U32)


class _RankOutput(NamedTuple):
    x: Value
    y: Value
    exists: Value
    left: Variable  # entries of its window that are still to pass; negative once it is found
    found: Variable  # that entry


@frozen
class SortedKernel:
    fusion: Fusion
    type: Type
    has_nan: bool
    varies: bool
    is_box: bool
    size: int
    threads: int

    @property
    def name(self) -> str:
        return f"rank_by_sorted_tile_{self.fusion.label}"

    def write(self) -> None:
        keys = local("keys", register_type(self.type), self.size * 33 // 32)
        places = local("places", I32, self.size * 33 // 32)
        masks = local("masks", U32, _WORDS * _MOST_LINES)
        self._stage(keys, places)
        self._sort(keys, places)
        outputs = [*self._outputs()]
        for first in loop(0, (_size("entries") + 31) >> 5, _WORDS, name="word"):
            self._mask(places + first * 33, masks)
            for output in outputs:
                with when(output.left.value >= 0):
                    self._count(output, places, masks, first)
            barrier()
        for output in outputs:
            with when(output.exists):
                if self.has_nan:
                    self._find_nan(output, keys, places)
                target, element = self._target(output.x, output.y)
                target.store(element, keys[_spaced(output.found.value)].cast(self.type))

    def _position(self, x: Value, y: Value) -> tuple[Value, Value]:
        """Return the position of a pixel of the tile, which has one channel."""
        tile, channel = divide(group_id(0), _size("channels"))
        element = (tile * _size("columns") + x) * _size("channels") + channel
        return group_id(1) * _size("rows") + y, element

    def _target(self, x: Value, y: Value) -> tuple[Target, Value]:
        row, element = self._position(x, y)
        return Target(self.fusion, group_id(2), row, self.type), element

    def _stage(self, keys: Pointer, places: Pointer) -> None:
        for i in loop(thread_id(), self.size, self.threads):
            rest, x = divide(
                minimum(i, _size("entries") - 1), _size("columns") + _size("side_x") - 1
            )
            z, y = divide(rest, _size("rows") + _size("side_y") - 1)
            row, element = self._position(x, y)
            (pixel,) = Layer(self.fusion, group_id(2) + z, self.type).gather([row], [element])
            exists = i < _size("entries")
            keys[_spaced(i)] = select(exists, pixel, bounds(self.type)[1]).cast(keys.type)
            places[_spaced(i)] = select(exists, x | (y << _FIELD) | (z << 2 * _FIELD), _NOWHERE)
        barrier()

    def _sort(self, keys: Pointer, places: Pointer) -> None:
        count = 2**_STAGES
        for merged in loop(1, self.size.bit_length(), name="merged"):
            for done in loop(0, merged, _STAGES, name="done"):
                low = maximum(merged - done - _STAGES, 0)
                for i in loop(thread_id(), self.size // count, self.threads):
                    first = ((i >> low) << (low + _STAGES)) + i - ((i >> low) << low)
                    indices = [first + (constant(j, I32) << low) for j in range(count)]
                    entries = [(keys[_spaced(j)], places[_spaced(j)]) for j in indices]
                    for bit in reversed(range(_STAGES)):
                        for a, b in ((j, j + 2**bit) for j in range(count) if not j & 2**bit):
                            descends = ((indices[a] >> merged) & 1).equals(1)
                            swaps = (entries[a][0] > entries[b][0]).differs(descends)
                            swaps &= low + bit < merged - done
                            pairs = [*zip(entries[a], entries[b], strict=True)]
                            entries[a] = (
                                select(swaps, *pairs[0][::-1]),
                                select(swaps, *pairs[1][::-1]),
                            )
                            entries[b] = select(swaps, *pairs[0]), select(swaps, *pairs[1])
                    for j, (key, place) in zip(indices, entries, strict=True):
                        keys[_spaced(j)], places[_spaced(j)] = key, place
                barrier()

    def _outputs(self) -> Iterator[_RankOutput]:
        for turn in range(_OUTPUTS):
            y, x = divide(thread_id() + turn * self.threads, _size("columns"))
            row, element = self._position(x, y)
            exists = (y < _size("rows")) & (row < _size("height")) & (element < _size("width"))
            left = Variable("left", select(exists, _size("rank"), -1))
            if self.varies:
                with when(exists):
                    left.value = self._target(x, y)[0].operand_rows[0][element].cast(I32)
            yield _RankOutput(x, y, exists, left, Variable("found", constant(0, I32)))

    def _mask(self, places: Pointer, masks: Pointer) -> None:
        """Make each word's masks: those of the columns, and then those of the rows."""
        columns, lines = _size("columns"), _size("columns") + _size("rows")
        for i in loop(thread_id(), lines * _WORDS, self.threads):
            word, line = divide(i, lines)
            is_row, entries = line >= columns, places + word * 33
            first = select(is_row, line - columns, line)
            side = select(is_row, _size("side_y"), _size("side_x"))
            marks = (
                _is_within(_coordinate(entries[j], is_row.cast(I32)), first, side).cast(U32) << j
                for j in range(32)
            )
            masks[word * _MOST_LINES + line] = functools.reduce(operator.or_, marks)
        barrier()

    def _count(self, output: _RankOutput, places: Pointer, masks: Pointer, first: Value) -> None:
        def in_box(word: Value | int) -> Value:
            own = masks + word * _MOST_LINES
            return own[output.x] & own[_size("columns") + output.y]

        is_near = constant(True, output.exists.type)
        if self.is_box:  # most words can be passed by their count alone
            total = functools.reduce(operator.add, (count_ones(in_box(i)) for i in range(_WORDS)))
            is_near = output.left.value < total.cast(I32)
            output.left.value -= select(is_near, 0, total.cast(I32))
        for word in loop(0, select(is_near, constant(_WORDS, I32), 0), name="word", is_short=True):
            bits = Variable("bits", in_box(word))
            if self.is_box:
                is_passed = output.left.value >= (total := count_ones(bits.value).cast(I32))
                output.left.value -= select(is_passed, total, 0)
                bits.value = select(is_passed, 0, bits.value)
            with repeating(lambda bits=bits: bits.value.differs(0) & (output.left.value >= 0)):  # type: ignore[misc]
                output.found.value = (first + word) * 32 + trailing_zeros(bits.value).cast(I32)
                output.left.value -= self._counts(output, places[_spaced(output.found.value)])
                bits.value &= bits.value - 1

    def _counts(self, output: _RankOutput, place: Value) -> Value:
        """1 if a place in an output's box is in its footprint, and else 0."""
        if self.is_box:
            return constant(1, I32)
        x, y, z = (_coordinate(place, axis) for axis in range(3))
        cell = (z * _size("side_y") + y - output.y) * _size("side_x") + x - output.x
        return buffer("footprint", U8)[cell].cast(I32)

    def _find_nan(self, output: _RankOutput, keys: Pointer, places: Pointer) -> None:
        """Look for NaN, which sorts last and wins wherever it is in the window."""
        entry = Variable("entry", constant(self.size - 1, I32))
        is_open = Variable("is_open", constant(1, I32))

        def goes_on() -> Value:
            is_nan = keys[_spaced(maximum(entry.value, 0))].equals(bounds(self.type)[1])
            return (entry.value >= 0) & is_open.value.equals(1) & is_nan

        with (
            when(keys[_spaced(_size("entries") - 1)].equals(bounds(self.type)[1])),
            repeating(goes_on),
        ):
            place = places[_spaced(entry.value)]
            sides = (output.x, "side_x"), (output.y, "side_y")
            across, down = (
                _is_within(_coordinate(place, a), at, _size(n)) for a, (at, n) in enumerate(sides)
            )
            with when(across & down):
                is_open.value = 1 - self._counts(output, place)
                output.found.value = select(
                    is_open.value.equals(0), entry.value, output.found.value
                )
            entry.value -= 1


class _SortedTile(NamedTuple):
    cost: float  # roughly, the instructions for an output
    size: int
    rows: int  # of outputs
    columns: int


def _tile(ranking: Ranking, job: Job, limits: Limits) -> _SortedTile | None:
    entry = register_type(ranking.selection.type).itemsize + 4
    room = (local_cells(limits, U8) - 4 * _WORDS * _MOST_LINES) * 32 // 33 // entry
    return _best_tile(job.window, room, _OUTPUTS * group_size(limits))


@functools.lru_cache(maxsize=64)
def _best_tile(window: tuple[int, ...], room: int, most: int) -> _SortedTile | None:
    (layers, height, width), tiles, widest = window, [], _NOWHERE - _MOST_LINES
    if max(window) >= widest:
        return None
    for size in (size for size in _SIZES if size <= room):
        rounds = sum(ceil_div(merged, _STAGES) for merged in range(size.bit_length()))
        for rows in range(1, _MOST_LINES):
            fitting = min(size // (layers * (rows + height - 1)), widest) - width + 1
            if (columns := min(fitting, most // rows, _MOST_LINES - rows)) > 0:
                shared = size * (24 * rounds + 150 + 6 * (rows + columns))
                tiles.append(_SortedTile(shared / (rows * columns) + size / 3, size, rows, columns))
    return min(tiles, default=None)


def launches(ranking: Ranking, job: Job, limits: Limits) -> list[Launch] | None:
    if not (tile := _tile(ranking, job, limits)):
        return None
    (footprint, _, (rank, type, has_nan, varies, _)), (layers, height, width) = ranking, job.window
    is_box, threads = footprint.mask is None, group_size(limits)
    kernel = SortedKernel(job.fusion, type, has_nan, varies, is_box, tile.size, threads)
    arguments = job.arguments() | {"rank": rank, "side_y": height, "side_x": width}
    arguments |= {
        "rows": tile.rows,
        "columns": tile.columns,
        "footprint": footprint.cells.astype(np.uint8),
    }
    arguments["entries"] = layers * (tile.rows + height - 1) * (tile.columns + width - 1)
    across = ceil_div(job.width, tile.columns * job.channels) * job.channels
    return [Launch(kernel, (across, ceil_div(job.height, tile.rows), job.planes), arguments)]


def cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    """Return the method's cost, in the cells that a bisection could take in that time."""
    if not (tile := _tile(ranking, job, limits)):
        return math.inf
    looking_up = 0 if ranking.footprint.mask is None else 20 * math.prod(job.window)
    return (tile.cost + looking_up) / (37 * ranking.selection.type.itemsize)
