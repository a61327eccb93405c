"""The convex hull of each object of a plane, from the ends of its rows (Andrew 1979).

As in scikit-image, a pixel stands for the middles of its four sides. The convex image has the
pixels whose centres that hull holds, and Feret's diameters are those of its own hull. Coordinates
are doubled, so that they stay whole.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vicinal._compiler.ir import F64, I64
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    fabs,
    loop,
    maximum,
    minimum,
    repeating,
    scratch,
    select,
    sqrt,
    when,
)
from vicinal._kernels.parallel import (
    Workers,
    array,
    kernel,
)

RESULTS = 3  # for each object: the pixels of its convex image, its greatest and its least diameter


def scratch_for(height: int) -> int:
    """Return the bytes of four chains, for objects of up to so many rows."""
    return 4 * 16 * (2 * height + 2)


class _ConvexChain:
    """One side of a hull, which bulges towards greater x. Points come in the order of y."""

    def __init__(self, index: int) -> None:
        self._cells = scratch(I64) + (4 * array("sides", I64)[0] + 4) * index
        self.count = Variable("count", constant(0, I64))

    def __getitem__(self, index: Value) -> tuple[Value, Value]:
        return self._cells[2 * index], self._cells[2 * index + 1]

    def _push(self, y: Value, x: Value) -> None:
        def is_covered() -> Value:
            count = self.count.value
            (y0, x0), (y1, x1) = (self[maximum(count - back, 0)] for back in (2, 1))
            return (count > 1) & ((x1 - x0) * (y - y0) <= (x - x0) * (y1 - y0))

        last_y, last_x = self[maximum(self.count.value - 1, 0)]
        with when(self.count.value.equals(0) | (y > last_y) | (x > last_x)):
            with repeating(is_covered):
                self.count.value -= 1
            top = self.count.value
            self._cells[2 * top], self._cells[2 * top + 1], self.count.value = y, x, top + 1

    def surround(self, pixels: Iterable[tuple[Value, Value]]) -> None:
        """Become the side of some pixels. Most are ruled out by their centres alone."""
        centres = _ConvexChain(3)
        for y, x in pixels:
            centres._push(y, x)
        for corner in loop(constant(0, I64), centres.count.value, name="corner"):
            y, x = centres[corner]
            for step in loop(constant(-1, I64), 2, name="step", is_short=True):
                self._push(2 * y + step, 2 * x + step.equals(0).cast(I64))

    def rows(self) -> Iterator[tuple[Value, Value]]:
        """Yield each row, and the last pixel in it whose centre lies inside."""
        for edge in loop(constant(1, I64), self.count.value, name="edge"):
            (y0, x0), (y1, x1) = self[edge - 1], self[edge]
            for y in loop((y0 + 2) >> 1, (y1 + 2) >> 1, name="y"):
                yield y, (x0 * (y1 - y0) + (2 * y - y0) * (x1 - x0)) // (2 * (y1 - y0))


@kernel
def hulls(workers: Workers) -> None:
    """Measure each object's rows, which lie from its entry in `firsts` up to the next."""
    width, firsts = array("sides", I64)[1], array("firsts", I64)
    for item in workers.items():
        area, sides = Variable("area", constant(0, I64)), [_ConvexChain(i) for i in (0, 1)]
        for side, name in zip(sides, ("rights", "lefts"), strict=True):
            given, is_left = _ConvexChain(2), name == "lefts"  # that side is mirrored
            rows = loop(firsts[item], firsts[item + 1], name="row")
            ends = ((array("ys", I64)[row], array(name, I64)[row]) for row in rows)
            given.surround((y, width - x if is_left else x) for y, x in ends)
            side.surround(_counted(given.rows(), area, 1 - width if is_left else 0))
        results = array("target", F64, writable=True) + item * RESULTS
        results[0] = area.value.cast(F64)
        results[1], results[2] = _diameters(sides[0], sides[1], width)


def _counted(
    ends: Iterable[tuple[Value, Value]], area: Variable, more: Value | int
) -> Iterator[tuple[Value, Value]]:
    for y, x in ends:
        area.value += x + more
        yield y, x


def _diameters(right: _ConvexChain, left: _ConvexChain, width: Value) -> tuple[Value, Value]:
    """Return the greatest distance between two corners, and the least width across an edge."""
    own, count = right.count.value, right.count.value + left.count.value

    def corner(index: Value) -> list[Value]:
        is_right = index < own
        (y, x), (y1, x1) = right[minimum(index, own - 1)], left[count - 1 - maximum(index, own)]
        return [select(is_right, y, y1), select(is_right, x, 2 * width - x1)]

    def between(start: Sequence[Value], end: Sequence[Value]) -> list[Value]:
        pairs = enumerate(zip(start, end, strict=True))
        return [(b - a).cast(F64) * (array("spacing", F64)[i] * 0.5) for i, (a, b) in pairs]

    longest, least = Variable("longest", constant(0, F64)), Variable("least", constant(np.inf, F64))
    for index in loop(constant(0, I64), count, name="corner"):
        start, farthest = corner(index), Variable("farthest", constant(0, F64))
        along_y, along_x = between(start, corner(select(index + 1 < count, index + 1, 0)))
        for other in loop(constant(0, I64), count, name="other"):
            y, x = between(start, corner(other))
            for most, new in (longest, y * y + x * x), (farthest, fabs(y * along_x - x * along_y)):
                most.value = select(new > most.value, new, most.value)
        across = farthest.value / sqrt(along_y * along_y + along_x * along_x)  # NaN without an edge
        least.value = select(across < least.value, across, least.value)
    return sqrt(longest.value), least.value
