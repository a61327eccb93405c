"""The arithmetic of a warp at one pixel, or at a vector of them.

Taps are summed along the last axis first, each sum in order, so every path gives the same bits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from vicinal._compiler.ir import I32, U32
from vicinal._compiler.language import (
    Value,
    Variable,
    clamp,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    parameter,
    select,
    when,
)
from vicinal._ir.regions import Border
from vicinal._kernels.parallel import any_lane
from vicinal._kernels.resampling.interpolants import Interpolant
from vicinal._kernels.resampling.positions import Position
from vicinal._records import frozen

_MOST_UNROLLED = 48  # taps of all channels


@frozen
class Sampler:
    """How pixels are interpolated."""

    interpolant: Interpolant
    border: Border
    may_hold_nan: bool  # so that a tap without weight has to be left out
    slope: int | None = None  # the sampled axis along which it gives the derivative

    def weights(self, axis: int, position: Position) -> list[Value]:
        return self.interpolant.weights(position.fraction, is_slope=axis == self.slope)

    def skips(self, axis: int) -> bool:
        """Whether a position at a pixel's centre is to take that pixel alone."""
        return self.may_hold_nan and self.interpolant.interpolates and axis != self.slope

    def folded(self, index: Value, length: Value) -> Value:
        """Return the pixel that stands for an index. A constant border gives the nearest."""
        if self.border in ("constant", "nearest"):
            return clamp(index, 0, length - 1)
        edge = self.border == "reflect"
        period = length if self.border == "wrap" else maximum(2 * length - 2 * (not edge), 1)
        phase = Variable("phase", select(index < 0, index + period, index))
        phase.value = select(phase.value >= period, phase.value - period, phase.value)
        with when(any_lane((phase.value < 0) | (phase.value >= period))):  # to divide is slow
            rest = index % period
            phase.value = select(rest < 0, rest + period, rest)
        return (
            phase.value
            if self.border == "wrap"
            else minimum(phase.value, period - edge - phase.value)
        )

    def each_tap(
        self, axis: int, position: Position
    ) -> Iterator[tuple[Value, Value | None, Value | None]]:
        """Loop over the taps along an axis: each one's index, its weight, and whether it counts."""
        side, before = self.interpolant.side, self.interpolant.before
        if side == 1:
            yield position.pixel, None, None
            return
        first, *others = self.weights(axis, position)
        for tap in loop(0, side, name="tap", is_short=True):
            weight = first
            for number, other in enumerate(others, 1):
                weight = select(tap.equals(number).splat(other.lanes), other, weight)
            counts = (
                position.fraction.differs(0.0) | tap.equals(before) if self.skips(axis) else None
            )
            yield position.pixel + (tap - before), weight, counts


class HeldAxis(NamedTuple):
    """One sampled axis of a job's input, of which a part is in memory."""

    name: str  # "z", "y" or "x"
    length: Value
    start: Value
    count: Value  # type: ignore[assignment]

    @classmethod
    def of(cls, name: str) -> HeldAxis:
        return cls(
            name, *(parameter(f"{name}_{part}", I32) for part in ("length", "start", "count"))
        )


# Gives each channel's value at a place along each axis of the held part. With a count, it gives
# so many pixels in a row along the last axis.
Reader: TypeAlias = Callable[[Sequence[Value], int], list[list[Value]]]


class Interpolation:
    """The two ways to a pixel's values: one where all taps are held, and one for anywhere."""

    def __init__(
        self, sampler: Sampler, axes: Sequence[HeldAxis], read: Reader, fill: Value
    ) -> None:
        self._sampler, self._axes, self._read, self._fill = sampler, axes, read, fill

    def firsts(self, positions: Sequence[Position]) -> list[Value]:
        """Return the first tap along each axis of the held part."""
        before = self._sampler.interpolant.before
        return [
            p.pixel - (axis.start + before) for p, axis in zip(positions, self._axes, strict=True)
        ]

    def is_inside(self, positions: Sequence[Position], spare: int = 0) -> Value:
        """Whether all taps are held, and `spare` more pixels after those along the last axis."""
        sides = [self._sampler.interpolant.side] * len(positions)
        sides[-1] += spare
        tests = (
            first.bitcast(U32) < maximum(axis.count - (side - 1), 0).bitcast(U32)
            for first, axis, side in zip(self.firsts(positions), self._axes, sides, strict=True)
        )
        return functools.reduce(operator.and_, tests)

    def is_outside(self, positions: Sequence[Position]) -> Value:
        """Whether no tap lies in the image."""
        side, before = self._sampler.interpolant.side, self._sampler.interpolant.before
        pairs = zip(positions, self._axes, strict=True)
        tests = (
            (p.pixel + (side - before) <= 0) | (p.pixel - before >= a.length) for p, a in pairs
        )
        return functools.reduce(operator.or_, tests)

    def inside(self, positions: Sequence[Position], channels: int) -> list[Value]:
        sampler, firsts, side = (
            self._sampler,
            self.firsts(positions),
            self._sampler.interpolant.side,
        )

        def along(places: list[Value]) -> list[Value]:
            axis, last = len(places), len(positions) - 1
            if axis == last:
                taps = self._read([*places, firsts[axis]], side)
            elif side ** (last + 1 - axis) * channels > _MOST_UNROLLED:
                start = self._axes[axis].start
                return self._summed(
                    axis, positions[axis], lambda i: along([*places, i - start]), channels
                )
            else:
                taps = [along([*places, firsts[axis] + k]) for k in range(side)]
            if side == 1:
                return taps[0]
            weights, sums = sampler.weights(axis, positions[axis]), []
            for values in zip(*taps, strict=True):
                total = weights[0] * values[0]
                for weight, value in zip(weights[1:], values[1:], strict=True):
                    total = fma(weight, value, total)
                is_exact = positions[axis].fraction.equals(0.0).splat(total.lanes)
                sums.append(
                    select(is_exact, values[sampler.interpolant.before], total)
                    if sampler.skips(axis)
                    else total
                )
            return sums

        return along([])

    def anywhere(self, positions: Sequence[Position], channels: int) -> list[Value]:
        def along(places: list[Value], tests: list[Value]) -> list[Value]:
            if len(places) == len(positions):
                (values,) = self._read(places, 1)
                if self._sampler.border != "constant":
                    return values
                is_inside = functools.reduce(operator.and_, tests).splat(values[0].lanes)
                return [select(is_inside, each, self._fill) for each in values]
            axis = self._axes[len(places)]

            def at(index: Value) -> list[Value]:
                pixel = self._sampler.folded(index, axis.length)
                held = clamp(
                    pixel - axis.start, 0, axis.count - 1
                )  # it lies there, but for rounding
                return along([*places, held], [*tests, pixel.equals(index)])

            return self._summed(len(places), positions[len(places)], at, channels)

        return along([], [])

    def _summed(
        self, axis: int, position: Position, at: Callable[[Value], list[Value]], channels: int
    ) -> list[Value]:
        if self._sampler.interpolant.side == 1:
            return at(position.pixel)
        totals = [
            Variable("total", constant(-0.0, self._fill.type, self._fill.lanes))
            for _ in range(channels)
        ]
        for index, weight, counts in self._sampler.each_tap(axis, position):
            assert weight is not None
            for total, value in zip(totals, at(index), strict=True):
                more = fma(weight, value, total.value)
                total.value = (
                    more if counts is None else select(counts.splat(more.lanes), more, total.value)
                )
        return [total.value for total in totals]
