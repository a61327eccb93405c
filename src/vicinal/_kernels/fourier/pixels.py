"""Brings pixels and weights into blocks, and the results out of them.

A NaN or an infinity would reach its whole block. It goes in as 0 instead, and each row notes the
span that has any. On the way out, a window that meets such a span adds those terms itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from vicinal._compiler.ir import U32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    clamp,
    constant,
    fabs,
    loop,
    maximum,
    minimum,
    otherwise,
    parameter,
    repeating,
    select,
    when,
)
from vicinal._kernels.access import ROWS_AHEAD, Layer, Target, table
from vicinal._kernels.fourier.blocks import CHUNK
from vicinal._kernels.fourier.stages import chunk_lanes, items_by_lane
from vicinal._kernels.job import Fusion
from vicinal._kernels.parallel import Workers, any_lane, array, divide, kernel


def _sizes(workers: Workers, name: str) -> list[Value]:
    return [workers.size(f"{axis}_{name}") for axis in "zyx"]


def _unravelled(index: Value, *lengths: Value | int) -> Iterator[Value]:
    """The last first. The first axis needs no length."""
    for length in lengths:
        index, rest = divide(index, length)
        yield rest
    yield index


def _place(row: Pointer, x: Value) -> Pointer:
    return row + (x + (x & -CHUNK))


class _Plane:
    """One channel of a plane, of a row, or of the whole volume."""

    def __init__(self, workers: Workers, type: Type, index: Value) -> None:
        self.channels, self._type, self._period = (
            workers.size("channels"),
            type,
            workers.size("period"),
        )
        self.channel, self.row, self.plane = _unravelled(
            index, self.channels, workers.size("signals")
        )

    def weight(self, cell: Value) -> Value:
        own = divide(self.channel, self._period)[1]
        return table(0, self._type, self.plane)[cell * self._period + own]


class _FftRow:
    """One of a block, whose rows are counted along these sides."""

    def __init__(
        self, workers: Workers, fusion: Fusion, type: Type, index: Value, sides: str
    ) -> None:
        self._fusion, self._type = fusion, type
        self.y, self.z, part, pair = _unravelled(index, *_sizes(workers, sides)[1::-1], 2)
        own, image = _unravelled(pair + workers.size("first_pair"), workers.size("pairs"))
        self.image, counts = _Plane(workers, type, image), _sizes(workers, "count")
        x, y, z = _unravelled(2 * own + part, counts[2], counts[1])
        self.exists = z < counts[0]  # an odd block has no partner
        self.corner = [*map(Value.__mul__, (z, y, x), _sizes(workers, "step"))]
        depth, self._height, self.width = _sizes(workers, "length")
        self._index, rows = self.z * self._height + self.y, depth * self._height
        self._start, self._marks = (
            (pair * rows + self._index) * 2 * self.width + part * CHUNK,
            (2 * pair + part) * (1 + 2 * rows),
        )

    def points(self, *, writable: bool) -> Pointer:
        return array("points", self._type, writable=writable) + self._start

    def marks(self, *, writable: bool) -> Pointer:
        """The flag that the row's block has a pixel which is not finite."""
        return array("marks", U32, writable=writable) + self._marks

    def span(self, marks: Pointer, dz: Value | int = 0, dy: Value | int = 0) -> Pointer:
        """Where such pixels lie in a row: the start, counted from the row's end, and the stop."""
        return marks + (1 + 2 * (self._index + self._height * dz + dy))

    def position(self, dz: Value | int = 0, dy: Value | int = 0) -> tuple[Value, Value]:
        plane = self.image.plane + self.corner[0] + self.z + dz
        return plane, self.image.row + self.corner[1] + self.y + dy

    def element(self, x: Value) -> Value:
        return (self.corner[2] + x) * self.image.channels + self.image.channel

    def layer(self, dz: Value | int = 0) -> Layer:
        return Layer(self._fusion, self.position(dz)[0], self._type)


def _is_finite(value: Value) -> Value:
    return fabs(value) < math.inf


@kernel
def load_pixels(workers: Workers, fusion: Fusion, type: Type) -> None:
    for index, first in items_by_lane(workers):
        _load_row(
            _FftRow(workers, fusion, type, index, "length"), first, chunk_lanes(workers, type)
        )


def _load_row(row: _FftRow, first: Value, lanes: int) -> None:
    source, marks = row.layer(), row.marks(writable=True)
    y, is_outside = source.locate_row(row.position()[1])

    def store(x: Value, pixels: Value) -> None:
        is_kept, scaled = _is_finite(pixels), pixels * parameter("scale", pixels.type)
        _place(row.points(writable=True), x).store(select(is_kept, scaled, 0.0))
        with when(any_lane(~is_kept)):
            marks.atomic("max", 1)
            row.span(marks).atomic("max", (row.width - x).cast(U32))
            (row.span(marks) + 1).atomic("max", (x + pixels.lanes).cast(U32))

    def store_one(x: Value) -> None:
        place, is_beyond = source.columns.locate(element := row.element(x))
        is_needed = row.exists & (element <= source.columns.last)  # or it is another channel's
        pixel = source.finish(source.row(y)[place], is_outside | is_beyond)
        store(x, select(is_needed, pixel, 0.0))

    if lanes == 1:
        for x in loop(first, row.width, CHUNK):
            store_one(x)
        return
    is_run = row.image.channels.equals(1) & row.exists & ~is_outside
    line, below = source.row(y), source.row(y + ROWS_AHEAD)
    # The whole vectors that lie inside the image.
    start = select(
        is_run,
        clamp((source.columns.start - row.element(first) + lanes - 1) & -lanes, 0, row.width),
        0,
    )
    stop = select(
        is_run, clamp((source.columns.stop - row.element(first)) & -lanes, start, row.width), 0
    )
    for x in loop(first, start):
        store_one(x)
    for x in loop(start, stop, lanes):
        (below + row.element(x)).prefetch()
        store(x, source.finish((line + row.element(x)).load(lanes)))
    for x in loop(stop, row.width, lanes):
        with when(row.exists & (row.element(x) <= source.columns.last)):
            for single in loop(x, x + lanes):
                store_one(single)
        with otherwise():
            _place(row.points(writable=True), x).store(constant(0, source.fill.type, lanes))


@kernel
def load_weights(workers: Workers, type: Type) -> None:
    """Load each image's weights as the real part of a block."""
    (depth, height, width), sides = _sizes(workers, "length"), _sizes(workers, "side")
    lanes = chunk_lanes(workers, type)
    for index, first in items_by_lane(workers):
        y, z, own = _unravelled(index, height, depth)
        image = _Plane(workers, type, own + workers.size("first_image"))
        row = array("points", type, writable=True) + index * 2 * width
        for x in loop(first, 2 * width, CHUNK if workers.threads else lanes):
            row[x] = constant(0, type, lanes)
        with when((z < sides[0]) & (y < sides[1])):
            for x in loop(first, sides[2], CHUNK if workers.threads else 1):
                weight = image.weight((z * sides[1] + y) * sides[2] + x)
                _place(row, x).store(weight * parameter("gain", type))


@kernel
def store_results(workers: Workers, fusion: Fusion, type: Type) -> None:
    lanes, outputs = chunk_lanes(workers, type), _sizes(workers, "outputs")
    for index, first in items_by_lane(workers):
        row = _FftRow(workers, fusion, type, index, "step")
        with when((row.corner[0] + row.z < outputs[0]) & (row.corner[1] + row.y < outputs[1])):
            stop = minimum(workers.size("x_step"), outputs[2] - row.corner[2])
            target, points = Target(fusion, *row.position(), type), row.points(writable=False)
            is_clean = row.marks(writable=False).load().equals(0)
            if lanes > 1:
                first = select(is_clean & row.image.channels.equals(1), stop & -lanes, 0)
                for x in loop(0, first, lanes):
                    target.prefetch(row.element(x), lanes)
                    target.store(row.element(x), _place(points, x).load(lanes))
            for x in loop(first, stop, CHUNK if workers.threads else 1):
                total = Variable("total", _place(points, x).load())
                with when(~is_clean):
                    _add_what_is_not_finite(workers, row, x, total)
                target.store(row.element(x), total.value)


def _add_what_is_not_finite(workers: Workers, row: _FftRow, x: Value, total: Variable) -> None:
    """The first NaN settles it."""
    depth, height, width = _sizes(workers, "side")
    line, marks = Variable("line", workers.number(0)), row.marks(writable=False)
    with repeating(lambda: (line.value < depth * height) & total.value.equals(total.value)):
        dy, dz = _unravelled(line.value, height)
        start, stop = (workers.number(row.span(marks, dz, dy)[i]) for i in (0, 1))
        at, stop = Variable("at", maximum(row.width - start, x)), minimum(stop, x + width)
        with repeating(lambda: (at.value < stop) & total.value.equals(total.value)):
            (pixel,) = row.layer(dz).gather([row.position(dz, dy)[1]], [row.element(at.value)])
            weight = row.image.weight(line.value * width + at.value - x)
            with when(weight.differs(0) & ~_is_finite(pixel)):
                total.value += weight * pixel
            at.value += 1
        line.value += 1
