"""Weighted sums over a window.

Every output adds its taps in one order: down each column of the window, columns left to right.
A thread that owns a column of outputs then loads each pixel once for all of them, whatever the
alignment or the number of channels. Zero weights are left out, so they cannot spread a NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    buffer,
    constant,
    fma,
    loop,
    parameter,
    select,
    when,
)

_LONGEST_SEGMENT = 16
_ANY_LENGTH = (8, 4, 2, 1)


def multiply_add(total: Value, weight: Value, pixel: Value) -> Value:
    return fma(weight, pixel, total) if total.type.kind == "f" else total + weight * pixel


@dataclass(frozen=True)
class Taps:
    """The part of a set of weights that shapes the code which applies them."""

    type: Type
    lengths: tuple[int, ...]  # of the segments that columns are cut into
    per_channel: bool
    masked: bool  # some weight is zero in only some channels

    @classmethod
    def of(cls, weights: NDArray[Any]) -> Taps:
        """`weights` has axes for rows, columns and channels."""
        used = weights.any(axis=2)
        height = len(weights)
        whole_columns = height <= _LONGEST_SEGMENT and not np.diff(used, axis=0).any()
        lengths = (height,) if whole_columns else tuple(n for n in _ANY_LENGTH if n <= height)
        return cls(weights.dtype, lengths, weights.shape[2] > 1, not weights[used].all())

    def segments(self, weights: NDArray[Any]) -> NDArray[np.int64]:
        """A row for each segment, in order: its top, its column and its length."""
        edges = np.diff(weights.any(axis=2).T, axis=1, prepend=False, append=False)
        columns, rows = np.nonzero(edges)
        columns, tops, left = columns[::2], rows[::2], rows[1::2] - rows[::2]
        parts = []
        for length in self.lengths:
            counts, left = np.divmod(left, length)
            ranks = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            starts = np.repeat(tops, counts) + ranks * length
            parts.append(np.stack([starts, np.repeat(columns, counts), 0 * starts + length], 1))
            tops = tops + counts * length
        segments = np.concatenate(parts)
        return segments[np.lexsort((segments[:, 0], segments[:, 1]))]

    def arguments(
        self, weights: NDArray[Any], segments: NDArray[np.int64], lanes: int
    ) -> dict[str, Any]:
        """The weights in order, each followed by its channels again as far as a vector reaches."""
        period = weights.shape[2]
        ordered = weights.transpose(1, 0, 2)[weights.any(axis=2).T]
        pitch = period + lanes - 1 if self.per_channel else 1
        firsts = np.cumsum(segments[:, 2]) - segments[:, 2]
        return {
            "weights": ordered[:, np.arange(pitch) % period],
            "segments": np.column_stack([segments, firsts]).astype(np.int32),
            "weight_pitch": pitch,
            "period": period,
        }


class RegisterBlock:
    """The totals of `rows` outputs in each of several columns, which are scalars or vectors."""

    def __init__(self, taps: Taps, rows: int, columns: Sequence[Value], lanes: int) -> None:
        """`columns` are positions in the row. Repeat one where the channels are in step."""
        self._taps, self._lanes = taps, lanes
        weights = buffer("weights", taps.type)
        self._weights = [
            weights + x % parameter("period", x.type) if taps.per_channel else weights
            for x in columns
        ]
        self._index = columns[0].type
        zero = constant(0, taps.type, lanes)
        self._totals = [[Variable("total", zero) for _ in columns] for _ in range(rows)]

    def rows(self) -> Iterator[list[Value]]:
        return ([total.value for total in row] for row in self._totals)

    def add(
        self, first: Value | int, stop: Value, read: Callable[[Value, Value, int], list[Value]]
    ) -> None:
        """Add a range of segments. `read(top, column, i)` gives the pixels `i` rows below a top."""
        for index in loop(first, stop, name="segment"):
            fields = buffer("segments", I32) + index * 4
            top, column, length, tap = (fields[i].cast(self._index) for i in range(4))
            pitch = parameter("weight_pitch", self._index) if self._taps.per_channel else 1
            weights = [pointer + tap * pitch for pointer in self._weights]
            if len(self._taps.lengths) == 1:
                self._segment(self._taps.lengths[0], weights, pitch, top, column, read)
                continue
            for case in self._taps.lengths:
                with when(length.equals(case)):
                    self._segment(case, weights, pitch, top, column, read)

    def _segment(
        self,
        length: int,
        weights: list[Pointer],
        pitch: Value | int,
        top: Value,
        column: Value,
        read: Callable[[Value, Value, int], list[Value]],
    ) -> None:
        lanes = self._lanes if self._taps.per_channel else 1
        for i in range(length + len(self._totals) - 1):
            pixels = read(top, column, i)
            for row, totals in enumerate(self._totals):
                if 0 <= i - row < length:
                    for total, pixel, pointer in zip(totals, pixels, weights, strict=True):
                        weight = (pointer + pitch * (i - row)).load(lanes)
                        before = total.value
                        after = multiply_add(before, weight, pixel)
                        total.value = (
                            select(weight.differs(0), after, before) if self._taps.masked else after
                        )
