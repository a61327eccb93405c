"""The first axis: the nearest target up or down each column.

Each band of 32 rows is summarised as a word of bits for each column. The merge carries the nearest
target above and below from band to band, and then each band is finished on its own.
"""

from __future__ import annotations

from typing import Any

from vicinal._compiler.ir import I32, U8, U32
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    count_ones,
    loop,
    minimum,
    select,
    trailing_zeros,
    when,
)
from vicinal._kernels.distance.metric import LONGEST_AXIS, Lines, Output
from vicinal._kernels.job import Launch, ceil_div
from vicinal._kernels.parallel import Dense, Workers, array, divide, kernel, workspace

_BAND = 32
NONE = LONGEST_AXIS + _BAND  # how far past either end a target stands for none


def _band(workers: Workers, row: Value, x: Value) -> tuple[Value, Value, Value]:
    """A band's first row, how many rows it has, and the place of its first pixel."""
    length = workers.size("length")
    image, band = divide(row, workers.size("bands"))
    top = band * _BAND
    return top, minimum(length - top, _BAND), (image * length + top) * workers.size("inner") + x


@kernel
def _pack_columns(workers: Workers, is_inverted: bool) -> None:
    inner = workers.size("inner")
    for row, x, lanes in workers.cells(workers.lanes(U8)):
        _, rows, place = _band(workers, row, x)
        word = Variable("word", constant(0, U32, lanes))
        for y in loop(0, rows, name="y"):
            pixels = (array("source", U8) + (place + y * inner)).load(lanes)
            is_target = pixels.differs(0) if is_inverted else pixels.equals(0)
            word.value |= select(is_target, constant(1, U32) << y.cast(U32), 0)
        array("words", U32, writable=True)[row * inner + x] = word.value


def _highest_bit(word: Value) -> Value:
    for shift in (1, 2, 4, 8, 16):
        word |= word >> shift
    return count_ones(word) - 1


@kernel
def _carry_columns(workers: Workers, is_entered: bool, is_left: bool) -> None:
    """Even rows of the launch carry downwards, and odd ones upwards.

    In a block of a larger image, the carries enter from other blocks, or leave for them.
    """
    inner, bands = workers.size("inner"), workers.size("bands")
    for row, x, lanes in workers.cells(workers.lanes(U32)):
        for parity, name in enumerate(("above", "below")):
            with when((row & 1).equals(parity)):
                nearest = Variable(name, constant(NONE if parity else -NONE, I32, lanes))
                if is_entered:
                    nearest.value = (array("entering", I32) + (row * inner + x)).load(lanes)
                for step in loop(0, bands, name="band"):
                    band = bands - 1 - step if parity else step
                    place = ((row >> 1) * bands + band) * inner + x
                    word = (array("words", U32) + place).load(lanes)
                    array(name, I32, writable=True)[place] = nearest.value
                    bit = (trailing_zeros if parity else _highest_bit)(word).cast(I32)
                    nearest.value = select(
                        word.differs(0), bit + band.cast(I32) * _BAND, nearest.value
                    )
                if is_left:
                    array("leaving", I32, writable=True)[row * inner + x] = nearest.value


@kernel
def _finish_columns(workers: Workers, output: Output) -> None:
    inner, metric = workers.size("inner"), output.metric
    for row, x, lanes in workers.cells(workers.lanes(U32)):
        top, rows, place = _band(workers, row, x)
        word, first, last = (
            (array(name, type) + (row * inner + x)).load(lanes)
            for name, type in (("words", U32), ("above", I32), ("below", I32))
        )
        above = Variable("above", first)
        for i in loop(0, rows, name="y"):
            y, rest = (top + i).cast(I32), word >> i.cast(U32)
            above.value = select((rest & 1).differs(0), y, above.value)
            below = select(rest.differs(0), y + trailing_zeros(rest).cast(I32), last)
            is_above = above.value.differs(-NONE) & (
                (y - above.value <= below - y) | below.equals(NONE)
            )
            site = select(is_above, above.value, below)
            cost = select(site.equals(NONE), metric.far, metric.step(site - y))
            output.store(place + i * inner, cost, site)


class Columns:
    """The memory and the launches. The targets are the source's zeros, unless it is inverted."""

    def __init__(self, workers: Workers, lines: Lines, source: Dense, *, is_inverted: bool) -> None:
        self._workers, self._lines, self._is_inverted = workers, lines, is_inverted
        self._bands = ceil_div(lines.length, _BAND)
        self._rows = lines.outer * self._bands
        self._arguments: dict[str, Any] = {
            "source": source,
            "bands": self._bands,
            **lines._asdict(),
        }
        for name in ("words", "above", "below"):
            self._arguments[name] = workspace(name, U32, self._rows * lines.inner)

    def summarise(self) -> Launch:
        pack = _pack_columns(self._workers, self._is_inverted)
        return pack.over_rows(self._rows, self._lines.inner, _BAND, **self._arguments)

    def merge(self, entering: Dense | None = None, leaving: Dense | None = None) -> Launch:
        carry = _carry_columns(self._workers, entering is not None, leaving is not None)
        arguments = {"entering": entering, "leaving": leaving, **self._arguments}
        return carry.over_rows(2 * self._lines.outer, self._lines.inner, self._bands, **arguments)

    def finish(self, output: Output, arguments: dict[str, Any]) -> Launch:
        finish = _finish_columns(self._workers, output)
        return finish.over_rows(
            self._rows, self._lines.inner, _BAND, **self._arguments, **arguments
        )
