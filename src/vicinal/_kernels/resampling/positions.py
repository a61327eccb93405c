"""Where in the input each output of a warp lies.

An affine map is worked out in fixed point, which is exact on every device and needs no float64.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I32, I64, U32, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    constant,
    fma,
    rint,
    select,
)
from vicinal._ir.regions import Box
from vicinal._kernels.numbers import decode, encode
from vicinal._records import frozen

FRACTION = 32  # bits of a position in fixed point
FARTHEST = 2**30  # pixels; a position beyond that counts as being there
_NO_ENTRY = 2**63


class Position(NamedTuple):
    """A position along one axis: a pixel, and the share of the way to the next."""

    pixel: Value
    fraction: Value


@frozen
class Move:
    """A map from an output's index to a position. It has *entries*: a matrix's, or coordinates."""

    kind: Literal["fixed", "affine", "perspective", "coordinates", "displacement"]
    order: tuple[int, ...]  # the axis of each row of the matrix, among those that are sampled
    entry: Type
    lead: int = 0  # pixels by which the input has been padded

    @property
    def is_matrix(self) -> bool:
        return self.kind not in ("coordinates", "displacement")

    @property
    def count(self) -> int:
        """How many entries it has."""
        ndim = len(self.order)
        return (ndim + (self.kind == "perspective")) * (ndim + 1) if self.is_matrix else ndim

    def of_table(self, cells: Pointer) -> list[Value]:
        """Load a matrix that nobody has checked. One with a bad entry puts every pixel far away."""
        entries, width = [cells[i] for i in range(self.count)], len(self.order) + 1
        if self.kind != "fixed":
            return entries
        is_bad = functools.reduce(operator.or_, (each.equals(_NO_ENTRY) for each in entries))
        far = [0] * (width - 1) + [FARTHEST << FRACTION]
        return [select(is_bad, far[i % width], each) for i, each in enumerate(entries)]

    def positions(
        self,
        index: Sequence[Value],
        steps: Sequence[Value | None],
        entries: Sequence[Value],
        real: Type,
        *,
        rounds: bool,
    ) -> tuple[list[Position], Value | None]:
        """Return a pixel's position along each axis, and whether it has none, as NaN has not.

        Each lane lies so many `steps` on from the index. Unless it `rounds`, a pixel is the floor.
        """
        if self.kind == "fixed":
            return self.of_totals(self.totals(index, steps, entries, rounds=rounds), real), None
        index, steps = ([each[axis] for axis in self.order] for each in (index, steps))  # type: ignore[assignment]
        width = len(index) + 1
        rows = [entries[start : start + width] for start in range(0, len(entries), width)]
        own = [i if step is None else i + step for i, step in zip(index, steps, strict=True)]
        places = [_row_times(row, own) for row in rows] if self.is_matrix else [*entries]
        if self.kind == "perspective":
            places = [each / places[-1] for each in places[:-1]]
        is_lost = functools.reduce(operator.or_, (~each.equals(each) for each in places))
        found = [_of_float(each, real, rounds=rounds) for each in places]
        if self.kind == "displacement":
            found = [Position(p.pixel + i, p.fraction) for p, i in zip(found, own, strict=True)]
        return self._in_order(found), is_lost

    def _in_order(self, found: Sequence[Position]) -> list[Position]:
        ordered = (found[self.order.index(axis)] for axis in range(len(found)))
        return [Position(pixel + self.lead, fraction) for pixel, fraction in ordered]

    def totals(
        self,
        index: Sequence[Value],
        steps: Sequence[Value | None],
        entries: Sequence[Value],
        *,
        rounds: bool,
    ) -> list[Value]:
        """Return each row's position in unsigned fixed point, which may wrap on the way."""
        totals, width = [], len(self.order) + 1
        for start in range(0, len(entries), width):
            *factors, total = entries[start : start + width]
            total += rounds << FRACTION - 1
            for factor, axis in zip(factors, self.order, strict=True):
                total += factor * index[axis].cast(I64).cast(U64)
            for factor, step in zip(factors, (steps[axis] for axis in self.order), strict=True):
                total = total if step is None else total + factor * step.cast(U64)
            totals.append(total)
        return totals

    def of_totals(self, totals: Sequence[Value], real: Type) -> list[Position]:
        def split(total: Value) -> Position:
            fraction = (total.cast(U32) >> 8).cast(I32).cast(real) * 2.0**-24
            return Position((total >> FRACTION).cast(U32).bitcast(I32), fraction)

        return self._in_order([*map(split, totals)])


def _row_times(row: Sequence[Value], index: Sequence[Value]) -> Value:
    total = row[-1]
    for factor, each in zip(row, index, strict=False):
        total = fma(factor, each.cast(factor.type), total)
    return total


def _of_float(place: Value, real: Type, *, rounds: bool) -> Position:
    place = select(place > -FARTHEST, place, -FARTHEST)  # which NaN fails
    nearest = rint(place := select(place < FARTHEST, place, FARTHEST))
    floor = select(nearest > place, nearest - 1.0, nearest)
    fraction = place - floor
    if rounds:
        is_up = fraction >= 0.5
        floor, fraction = (
            select(is_up, floor + 1.0, floor),
            fraction + select(is_up, constant(-0.5, floor.type), 0.5),
        )
    return Position(floor.cast(I32), fraction.cast(real))


@frozen
class ToFixed:
    """An entry of a matrix in fixed point, or a mark if it is NaN or out of range."""

    source: Type
    result: Type = U64

    def __call__(self, *values: Value) -> Value:
        entry = decode(values[0], self.source)
        fixed = encode(entry * 2.0**FRACTION, I64).bitcast(U64)
        return select((entry > -FARTHEST) & (entry < FARTHEST), fixed, _NO_ENTRY)


def in_fixed_point(matrix: NDArray[np.float64]) -> NDArray[np.uint64]:
    return np.rint(matrix.ravel() * 2.0**FRACTION).astype(I64).view(U64)


def bounds_of(
    matrix: NDArray[np.float64], box: Box
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the least and the greatest position that a matrix gives in a box, along each axis."""
    corners = np.array([*itertools.product(*((span[0], span[-1]) for span in box), [1])])
    places = corners @ matrix.T
    if len(matrix) > len(box):
        if not ((places[:, -1] > 0).all() or (places[:, -1] < 0).all()):  # the horizon crosses it
            return np.full(len(box), -FARTHEST, F64), np.full(len(box), FARTHEST, F64)
        places = places[:, :-1] / places[:, -1:]
    return places.min(axis=0), places.max(axis=0)
