"""One plane of a warp: the positions of its pixels, their values, and where those are stored."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from vicinal._compiler.ir import F32, F64, I32, I64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    minimum,
    otherwise,
    parameter,
    parameters,
    select,
    when,
)
from vicinal._kernels.access import JobSource, Target, table
from vicinal._kernels.channels import interleaved
from vicinal._kernels.job import Fusion
from vicinal._kernels.parallel import any_lane
from vicinal._kernels.resampling.positions import Move, Position
from vicinal._kernels.resampling.taps import HeldAxis, Interpolation, Reader, Sampler
from vicinal._records import frozen

MOST_PLANAR = 4  # channels that are each a vector of their own


@frozen
class WarpShape:
    """All that shapes the code of a warp, on any device."""

    fusion: Fusion
    cell: Type
    move: Move
    sampler: Sampler
    axes: str  # those that are sampled: some of "zyx"
    channels: int  # 0 for more than `MOST_PLANAR`
    has_table: bool  # with a matrix for each plane
    index: Type  # of an offset into the input

    @property
    def real(self) -> Type:
        """The type of its weights."""
        return F64 if self.cell == F64 else F32


class WarpedPlane:
    def __init__(self, shape: WarpShape, plane: Value) -> None:
        self.shape, self._plane = shape, plane
        self.axes, self.channels = [*map(HeldAxis.of, shape.axes)], max(shape.channels, 1)
        first = constant(0, I32) if "z" in shape.axes else plane
        self.source = JobSource(shape.fusion, first, shape.cell)
        self._step: Any = shape.channels or parameter("channels", I32)

    @property
    def _rounds(self) -> bool:
        return bool(self.shape.sampler.interpolant.side % 2)

    def _arguments(
        self, y: Value, x: Value, lanes: int
    ) -> tuple[list[Value], list[Value | None], list[Value]]:
        """Return a pixel's index, the steps to the other lanes, and the move's entries."""
        shape, move = self.shape, self.shape.move
        own, ramp = {"z": self._plane, "y": y, "x": x}, constant(range(lanes), I32, lanes)
        if not move.is_matrix:
            starts = [row + x * self._step for row in self.target(y).operand_rows[: move.count]]
            is_dense = shape.channels == 1
            entries = [each.load(lanes) if is_dense else each[ramp * self._step] for each in starts]
        elif shape.has_table:
            entries = move.of_table(table(0, move.entry, self._plane))
        else:
            entries = parameters("matrix", move.entry, move.count)
        index = [own[name] + parameter(f"{name}_corner", I32) for name in shape.axes]
        return index, [ramp if name == "x" and lanes > 1 else None for name in shape.axes], entries

    def totals(self, y: Value, x: Value, lanes: int = 1) -> list[Value]:
        """Return the positions of a move in fixed point, which can then advance by addition."""
        return self.shape.move.totals(*self._arguments(y, x, lanes), rounds=self._rounds)

    def target(self, y: Value) -> Target:
        return Target(self.shape.fusion, self._plane, y, self.shape.cell)

    def positions(self, y: Value, x: Value, lanes: int) -> tuple[list[Position], Value | None]:
        """Return those of some pixels in a row along each axis, and which of them are NaN."""
        shape = self.shape
        given, rounds = self._arguments(y, x, lanes), self._rounds
        found, is_lost = shape.move.positions(*given, shape.real, rounds=rounds)
        spread = [Position(*(each.splat(lanes) for each in position)) for position in found]
        return spread, None if is_lost is None else is_lost.splat(lanes)

    @property
    def inputs(self) -> tuple[Pointer, ...]:
        """Where the held part of the source starts, and that of each further input."""
        return self.source.row(constant(0, I32)).pointers

    def offsets(self, y: Value, x: Value, places: Sequence[Value]) -> list[Value]:
        """Return a pixel's offset in each input. Along an axis that is not sampled, it stays."""
        at = {"y": y, "x": x} | dict(zip(self.shape.axes, places, strict=True))
        index, steps = self.shape.index, {"y": "pitch", "z": "stride"}

        def offset(name: str) -> Value:
            pairs = ((at[a], parameter(f"{name}_{s}", I64)) for a, s in steps.items() if a in at)
            return sum(
                (a.cast(index) * b.cast(index) for a, b in pairs),
                (at["x"] * self._step).cast(index),
            )

        return [*map(offset, self.source.names)]

    def by_pixel(self, runs: Sequence[Sequence[Value]]) -> list[list[Value]]:
        """Return the channels of some pixels in a row, from a run of elements in each input."""
        values = [*map(self.source.finish, zip(*runs, strict=True))]
        return [values[k : k + self.channels] for k in range(0, len(values), self.channels)]

    def interpolation(
        self, y: Value, x: Value, lanes: int, channel: Value | None = None, depth: int = 1
    ) -> Interpolation:
        """Return the way to so many `lanes` of pixels, or else to `depth` channels of one."""
        xs = x + constant(range(lanes), I32, lanes)

        def run(start: Pointer, offset: Value, count: int) -> list[Value]:
            if channel is not None:
                return [
                    (start + offset + (channel + k * self._step)).load(depth) for k in range(count)
                ]
            elements = range(count * self.channels)
            return [(start + k)[offset] if lanes > 1 else (start + offset)[k] for k in elements]

        def read(places: Sequence[Value], count: int) -> list[list[Value]]:
            if self.shape.axes[-1] != "x" and count > 1:
                return [read([*places[:-1], places[-1] + k], 1)[0] for k in range(count)]
            pairs = zip(self.inputs, self.offsets(y, xs, places), strict=True)
            return self.by_pixel([run(*pair, count) for pair in pairs])

        return self.reading(read, lanes * depth)

    def reading(self, read: Reader, lanes: int) -> Interpolation:
        return Interpolation(self.shape.sampler, self.axes, read, self.source.fill.splat(lanes))

    def store(
        self, y: Value, x: Value, values: Sequence[Value], channel: Value | None = None
    ) -> None:
        target = self.target(y)
        start = x * self._step + (0 if channel is None else channel)
        for index, vector in enumerate(interleaved(values)):
            target.store(start + index * vector.lanes, vector)

    def store_rows(
        self,
        ys: Sequence[Value],
        x: Value,
        lanes: int = 1,
        channel: Value | None = None,
        depth: int = 1,
    ) -> None:
        """Do the same pixels of some rows, all at once if all their taps are held."""
        last, own = parameter("height", I32) - 1, (x, lanes, channel, depth)
        rows = [(y, self.positions(minimum(y, last), x, lanes)[0]) for y in ys]
        # NaN lies far outside, so it needs no test here.
        tests = [self.interpolation(y, *own).is_inside(places) for y, places in rows]
        with when(~any_lane(~functools.reduce(operator.and_, tests)) & (ys[-1] <= last)):
            results = [self.interpolation(y, *own).inside(p, self.channels) for y, p in rows]
            for y, values in zip(ys, results, strict=True):
                self.store(y, x, values, channel)
        with otherwise():
            stop = minimum(ys[-1], last) + 1
            for y in loop(ys[0], stop, ys[1] - ys[0], is_short=True) if ys[1:] else ys:
                self.store_at_border(y, *own)

    def store_at_border(
        self, y: Value, x: Value, lanes: int, channel: Value | None = None, depth: int = 1
    ) -> None:
        """Do some pixels, wherever their taps lie."""
        sampler, fill = self.shape.sampler, self.source.fill.splat(lanes * depth)
        (places, is_lost), way = (
            self.positions(y, x, lanes),
            self.interpolation(y, x, lanes, channel, depth),
        )
        is_plain = sampler.border == "constant" and sampler.slope is None
        is_filled = way.is_outside(places) if is_plain else is_lost
        kept = [Variable("result", fill) for _ in range(self.channels)]
        with nullcontext() if is_filled is None else when(any_lane(~is_filled)):
            for result, value in zip(kept, way.anywhere(places, self.channels), strict=True):
                result.value = (
                    value
                    if is_filled is None
                    else select(is_filled.splat(value.lanes), fill, value)
                )
        self.store(y, x, [result.value for result in kept], channel)
