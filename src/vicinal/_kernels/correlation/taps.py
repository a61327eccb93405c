"""Weighted sums over a window, and their kin in morphology: the least or greatest of x + w.

Every output takes its taps in one order: down each column of the window, columns left to right,
layer after layer. A thread that owns a column of outputs then loads each pixel once for all of
them, whatever the alignment or the number of channels. Zero weights are left out of a sum, so
they cannot spread a NaN.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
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
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.access import record, table
from vicinal._kernels.numbers import integer
from vicinal._kernels.pointwise.functions import Operation, combine, flip_negatives, identity
from vicinal._kernels.reduction.recipes import Mask
from vicinal._records import frozen

_SHORT_LINE = 5  # longer lines, as Gaussians have, share one kernel for every length
_LONGEST_SEGMENT = 16
_ANY_LENGTH = (8, 4, 2, 1)


@frozen(eq=False)
class Weights:
    """A window of weights. Which cells count is structure, and their values may be a `Param`."""

    values: NDArray[Any]  # of any shape: cell after cell, and in each the weight of every channel
    used: Mask  # it has the window's axes
    operation: Operation = "sum"  # of w·x; or else "min" or "max" of x + w
    period: int = 1  # channels with weights of their own
    masked: bool = False  # a weight that counts may be zero, as in only some of the channels
    table: int | None = None  # the job's that holds them, and then `values` only has their type

    @classmethod
    def in_table(cls, table: int, type: Type, used: Mask, operation: Operation = "sum") -> Weights:
        return cls(np.empty(0, type), used, operation, masked=operation == "sum", table=table)

    @classmethod
    def of(cls, values: NDArray[Any], shape: tuple[int, ...]) -> Weights:
        """Return the weights of a sum over a window of some shape, with the zeros left out."""
        counts = decide(np.ndarray.astype, values, bool).reshape(*shape, -1)
        used = np.asarray(counts.any(axis=-1))
        return cls(values, used, "sum", counts.shape[-1], not counts[used].all())

    @property
    def arithmetic(self) -> TapArithmetic:
        return TapArithmetic(self.values.dtype, self.operation)

    def reshape(self, shape: tuple[int, ...]) -> Weights:
        return replace(self, used=self.used.reshape(shape))

    def of_channels(self, channels: Sequence[int]) -> Weights:
        """Return the weights of only some channels, in the given order."""
        places = np.arange(self.used.size)[:, None] * self.period + channels
        return Weights.of(apply(np.ndarray.take, self.values, places), self.used.shape)

    def in_order(self, count: int = 1) -> NDArray[Any]:
        """The weights that count, in the order of the taps, each for `count` channels in turn."""
        if self.table is not None:
            return self.values
        cells = np.arange(self.used.size).reshape(self.used.shape).transpose(0, 2, 1)
        places = cells[self.used.transpose(0, 2, 1)][:, None] * self.period
        places = (places + np.arange(count) % self.period).ravel()
        is_as_given = np.array_equal(places, np.arange(self.used.size * self.period))
        return self.values if is_as_given else apply(np.ndarray.take, self.values, places)


class Sweeps(NamedTuple):
    """The weights of one kernel, each with layers, rows and columns."""

    across: Weights | None  # these go along each row beforehand, and are given as a column
    weights: Weights

    @property
    def window(self) -> tuple[int, ...]:
        layers, height, width = self.weights.used.shape
        return layers, height, self.across.used.size if self.across else width

    @property
    def cost(self) -> int:
        return sum(each.used.size for each in self if each)


@frozen
class TapArithmetic:
    """How taps make a total."""

    type: Type
    operation: Operation

    @property
    def _is_keyed(self) -> bool:
        return self.operation != "sum" and self.type.kind == "f"

    def start(self, lanes: int = 1) -> Value:
        if self.operation == "sum":
            return constant(0, self.type, lanes)
        key = integer("i", self.type.itemsize) if self._is_keyed else self.type
        return constant(identity(self.operation, key), key, lanes)

    def add(self, total: Value, weight: Value, pixel: Value) -> Value:
        if self.operation == "sum":
            return fma(weight, pixel, total) if self.type.kind == "f" else total + weight * pixel
        term = pixel + weight
        if self._is_keyed:
            term = self._turn(flip_negatives(term.bitcast(total.type)), 1)
        return combine(self.operation, total, term)

    def finish(self, total: Value) -> Value:
        return flip_negatives(self._turn(total, -1)).bitcast(self.type) if self._is_keyed else total

    def _turn(self, key: Value, direction: int) -> Value:
        """NaNs lie at both ends of the keys. This wraps the losing ones round to win too."""
        nans = (1 << np.finfo(self.type).nmant) - 1
        bits = key.bitcast(integer("u", key.type.itemsize))
        is_up = (self.operation == "min") == (direction > 0)
        return (bits + nans if is_up else bits - nans).bitcast(key.type)


class Segment(NamedTuple):
    """The start of some taps in one column of the window, in a kernel."""

    layer: Value
    top: Value
    column: Value


@frozen
class Taps:
    """The part of a set of weights that shapes the code which applies them."""

    arithmetic: TapArithmetic
    lengths: tuple[int, ...]  # of the segments that columns are cut into
    per_channel: bool = False
    masked: bool = False
    table: int | None = None
    prefix: str = ""  # of its arguments

    @classmethod
    def of(cls, weights: Weights) -> Taps:
        """`weights` has layers, rows and columns."""
        _, height, width = weights.used.shape
        longest = _LONGEST_SEGMENT if width > 1 else _SHORT_LINE
        whole_columns = height <= longest and not np.diff(weights.used, axis=1).any()
        lengths = (height,) if whole_columns else _ANY_LENGTH
        return cls(weights.arithmetic, lengths, weights.period > 1, weights.masked, weights.table)

    @classmethod
    def of_row_pass(cls, weights: Weights) -> Taps:
        """The first pass of a separable filter, whose weights are given as a column."""
        return cls(weights.arithmetic, _ANY_LENGTH, False, weights.masked, weights.table, "across_")

    @property
    def type(self) -> Type:
        return self.arithmetic.type

    def segments(self, weights: Weights) -> NDArray[np.int32]:
        """A row for each segment, in order: its layer, top, column, length and first weight."""
        segments = _segments(weights.used, self.lengths)
        if self.table is not None:
            segments[:, 4] = np.ravel_multi_index(tuple(segments.T[:3]), weights.used.shape)
        return segments

    def arguments(
        self, weights: Weights, segments: NDArray[np.int32] | None = None, lanes: int = 1
    ) -> dict[str, Any]:
        """The weights in order, each followed by its channels again as far as a vector reaches."""
        segments = self.segments(weights) if segments is None else segments
        pitch = weights.period + lanes - 1 if self.per_channel else 1
        arguments = {
            "weights": weights.in_order(pitch),
            "segments": segments,
            "segment_count": len(segments),
            "weight_pitch": pitch if self.table is None else weights.used.shape[2],
            "period": weights.period,
        }
        return {self.prefix + name: value for name, value in arguments.items()}

    def of_flat(self, plane: Value, level: Value) -> Value:
        """Return the sum where every pixel has one value, if the channels share their weights."""
        totals = RegisterBlock(self, plane, 1, [plane], level.lanes)
        totals.add(lambda *_: [level])
        return next(totals.rows())[0]


def _segments(used: Mask, lengths: tuple[int, ...]) -> NDArray[np.int32]:
    cells = used.transpose(0, 2, 1)
    layers, columns, rows = np.nonzero(np.diff(cells, prepend=False, append=False))
    starts, left = np.stack([layers, rows, columns], 1)[::2], rows[1::2] - rows[::2]
    parts = []
    for length in lengths:
        counts, left = np.divmod(left, length)
        ranks = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        part = np.repeat(starts, counts, axis=0) + np.outer(ranks * length, (0, 1, 0))
        parts.append(np.column_stack([part, np.full(len(part), length)]))
        starts[:, 1] += counts * length
    segments = np.concatenate(parts)
    segments = segments[np.lexsort((segments[:, 1], segments[:, 2], segments[:, 0]))]
    return np.column_stack([segments, np.cumsum(segments[:, 3]) - segments[:, 3]]).astype(np.int32)


class RegisterBlock:
    """The totals of `rows` outputs in each of several columns, which are scalars or vectors."""

    def __init__(
        self, taps: Taps, plane: Value, rows: int, columns: Sequence[Value], lanes: int
    ) -> None:
        """`columns` are positions in the row. Repeat one where the channels are in step."""
        self._taps, self._lanes = taps, lanes
        if taps.table is None:
            weights = buffer(f"{taps.prefix}weights", taps.type)
        else:
            weights = table(taps.table, taps.type, plane)
        self._weights = [
            weights + x % parameter("period", x.type) if taps.per_channel else weights
            for x in columns
        ]
        self._index = columns[0].type
        start = taps.arithmetic.start(lanes)
        self._totals = [[Variable("total", start) for _ in columns] for _ in range(rows)]

    def rows(self) -> Iterator[list[Value]]:
        finish = self._taps.arithmetic.finish
        return ([finish(total.value) for total in row] for row in self._totals)

    def become(self, value: Value) -> None:
        """Give every total of a sum one value, in place of its taps."""
        for total in itertools.chain(*self._totals):
            total.value = value

    def add(self, read: Callable[[Segment, int], list[Value]], *span: Value) -> None:
        """Add a span of segments, or all. `read` gives the pixels so many rows below a start."""
        taps = self._taps
        first, stop = span or (0, parameter(f"{taps.prefix}segment_count", self._index))
        for index in loop(first, stop, name="segment"):
            fields = record(f"{taps.prefix}segments", index, 5)
            *start, length, tap = (field.cast(self._index) for field in fields)
            has_pitch = taps.per_channel or taps.table is not None
            pitch = parameter(f"{taps.prefix}weight_pitch", self._index) if has_pitch else 1
            weights = [each + (tap * pitch if taps.per_channel else tap) for each in self._weights]
            if len(taps.lengths) == 1:
                self._segment(taps.lengths[0], weights, pitch, Segment(*start), read)
                continue
            for case in taps.lengths:
                with when(length.equals(case)):
                    self._segment(case, weights, pitch, Segment(*start), read)

    def _segment(
        self,
        length: int,
        weights: list[Pointer],
        pitch: Value | int,
        start: Segment,
        read: Callable[[Segment, int], list[Value]],
    ) -> None:
        lanes = self._lanes if self._taps.per_channel else 1
        for i in range(length + len(self._totals) - 1):
            pixels = read(start, i)
            for row, totals in enumerate(self._totals):
                if 0 <= i - row < length:
                    for total, pixel, pointer in zip(totals, pixels, weights, strict=True):
                        weight = (pointer + pitch * (i - row)).load(lanes)
                        before = total.value
                        after = self._taps.arithmetic.add(before, weight, pixel)
                        total.value = (
                            select(weight.differs(0), after, before) if self._taps.masked else after
                        )
