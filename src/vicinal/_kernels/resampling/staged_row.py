"""A row of a warp on the CPU, in two loops: first all its offsets, and then all its pixels.

A gather instruction takes one element for each lane, and is slow on most processors. With the
offsets in memory, each lane loads all its taps along a row at once, and a transposition follows.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from vicinal._compiler.ir import I32, U32, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    constant,
    loop,
    minimum,
    otherwise,
    scratch,
    select,
    shuffle,
    when,
)
from vicinal._kernels.job import ceil_div
from vicinal._kernels.parallel import any_lane
from vicinal._kernels.resampling.plane import WarpedPlane
from vicinal._kernels.resampling.positions import Position

LONGEST_ROW = 64  # pixels
_SECTION = 16 * LONGEST_ROW  # bytes of scratch for one number of each pixel
_GROUP = 16  # bytes of a vector, within which shuffles are cheap


def scratch_bytes(inputs: int) -> int:
    return _SECTION * (4 + inputs)


class StagedRow:
    def __init__(self, plane: WarpedPlane, lanes: int) -> None:
        self._plane, self._lanes, shape = plane, lanes, plane.shape
        self._are_outside = scratch(I32)
        self._fractions = [scratch(shape.real, _SECTION * (1 + i)) for i in range(len(shape.axes))]
        self._offsets = [scratch(shape.index, _SECTION * (4 + i)) for i in range(len(plane.inputs))]

    def run(self, y: Value, left: Value, right: Value) -> None:
        plane, lanes = self._plane, self._lanes
        left = minimum(left, last := right - lanes)  # the last vector overlaps the one before
        if (move := plane.shape.move).kind == "fixed":
            totals = [Variable("total", each) for each in plane.totals(y, left, lanes)]
            pairs = zip(plane.totals(y, left), plane.totals(y, left + lanes), strict=True)
            strides = [(after - before).splat(lanes) for before, after in pairs]
            for x in loop(left, right, lanes, name="x"):
                now = [total.value for total in totals]
                self._locate(y, x, x - left, move.of_totals(now, plane.shape.real))
                assign(totals, [*map(operator.add, now, strides)])
        else:
            for each in loop(left, right, lanes, name="x"):
                x = minimum(each, last)
                self._locate(y, x, x - left, plane.positions(y, x, lanes)[0])
        plane.target(y)  # so that its address is worked out before the loop
        for each in loop(left, right, lanes, name="x"):
            slot = (x := minimum(each, last)) - left
            with when(~any_lane((self._are_outside + slot).load(lanes) < 0)):
                plane.store(y, x, self._interpolated(slot))
            with otherwise():
                plane.store_at_border(y, x, lanes)

    def _locate(self, y: Value, x: Value, slot: Value, places: Sequence[Position]) -> None:
        plane, side = self._plane, self._plane.shape.sampler.interpolant.side
        way, count = plane.interpolation(y, x, self._lanes), side * plane.channels
        taken = max(sum(_pieces(each.type, count)) // each.type.itemsize for each in plane.inputs)
        is_inside = way.is_inside(places, ceil_div(taken - count, plane.channels))
        self._are_outside[slot] = select(is_inside, constant(0, I32), -1)
        for kept, position in zip(self._fractions, places if side > 1 else (), strict=False):
            kept[slot] = position.fraction
        for kept, offsets in zip(
            self._offsets, plane.offsets(y, x, way.firsts(places)), strict=True
        ):
            kept[slot] = offsets

    def _interpolated(self, slot: Value) -> list[Value]:
        plane, lanes, zero = self._plane, self._lanes, constant(0, I32)
        firsts = [[(kept + slot)[i] for i in range(lanes)] for kept in self._offsets]

        def read(steps: Sequence[Value], count: int) -> list[list[Value]]:
            inputs = zip(plane.inputs, plane.offsets(zero, zero, steps), firsts, strict=True)
            return plane.by_pixel(
                [_runs(start + step, own, count * plane.channels) for start, step, own in inputs]
            )

        before = plane.shape.sampler.interpolant.before
        pairs = zip(plane.axes, self._fractions, strict=True)
        places = [Position(axis.start + before, (kept + slot).load(lanes)) for axis, kept in pairs]
        return plane.reading(read, lanes).inside(places, plane.channels)


def _pieces(type: Type, count: int) -> list[int]:
    """Return the sizes of the loads that take a run of elements, and perhaps a few bytes more."""
    whole, rest = divmod(count * type.itemsize, _GROUP)
    return [_GROUP] * whole + [max(1 << (rest - 1).bit_length(), 4)] * bool(rest)


def _runs(start: Pointer, offsets: Sequence[Value], count: int) -> list[Value]:
    """Return so many elements in a row from each offset on, as a vector for each."""
    size, elements = start.type.itemsize, list[Value]()
    word, unsigned = U64 if size == 8 else U32, np.dtype(f"u{size}")
    for piece in _pieces(start.type, count):
        first = start + len(elements)
        loads = [(first + each).as_words(word).load(piece // word.itemsize) for each in offsets]
        for words in _transposed(loads):
            shifts = range(0, 8 * word.itemsize, 8 * size)
            elements += [(words >> shift).cast(unsigned).bitcast(start.type) for shift in shifts]
    return elements[:count]


def _transposed(loads: Sequence[Value]) -> list[Value]:
    """Return a vector of all the loads' first words, one of their second words, and so on."""
    count, lanes = loads[0].lanes, len(loads)
    group = min(_GROUP // loads[0].type.itemsize, lanes)
    share = max(group // count, 1)
    vectors = [
        _joined([loads[g + i * share + k] for g in range(0, lanes, group) for k in range(share)])
        for i in range(count)
    ]
    evens = [
        g + side * lanes + k
        for g in range(0, lanes, group)
        for side in (0, 1)
        for k in range(0, group, 2)
    ]
    for _ in range(count.bit_length() - 1):
        pairs = [*zip(vectors[::2], vectors[1::2], strict=True)]
        vectors = [shuffle(a, b, [i + odd for i in evens]) for odd in (0, 1) for a, b in pairs]
    return vectors


def _joined(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    first, second = _joined(parts[: len(parts) // 2]), _joined(parts[len(parts) // 2 :])
    if first.lanes == 1:
        return shuffle(first.splat(2), second.splat(2), (0, 3))
    return shuffle(first, second, range(2 * first.lanes))
