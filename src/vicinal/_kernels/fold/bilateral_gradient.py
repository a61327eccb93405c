"""The sums that the bilateral filter's gradient is made of. Each works out the weights anew.

A window's *share* is the gradient of its mean, over its total weight. A weight's own gradient is
then the share times the step from that mean to its pixel, summed over the channels.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Value, Variable, constant, fma, loop, select
from vicinal._kernels.fold.arithmetic import Cells
from vicinal._kernels.fold.bilateral import Colour, Likeness
from vicinal._records import frozen

_SLOPE = 2 * math.log(2)  # of 2 to the power of −x², over −x times itself


@frozen
class _Sum:
    """A sum whose images are those of its likeness, each channel's means, and its shares."""

    likeness: Likeness

    @property
    def types(self) -> tuple[Type, ...]:
        return self.likeness.types + (self.result,) * (2 * self.likeness.channels)

    @property
    def result(self) -> Type:
        return self.likeness.type

    @property
    def registers(self) -> int:
        return 1 + len(self.types)

    def _windows(self, cells: Cells, cell: Value) -> list[tuple[Sequence[Value], Sequence[Value]]]:
        """Return for each output the means and the shares of the window around a cell."""
        images = range(len(self.likeness.types), len(self.types))
        each = zip(*(cells.read(image, cell) for image in images), strict=True)
        return [(own[: len(own) // 2], own[len(own) // 2 :]) for own in each]

    def _of_weight(self, colour: Colour, means: Sequence[Value], shares: Sequence[Value]) -> Value:
        return _dot(shares, self.likeness.steps(colour, means))


def _dot(a: Sequence[Value], b: Sequence[Value]) -> Value:
    pairs = zip(a[1:], b[1:], strict=True)
    return functools.reduce(lambda total, pair: fma(pair[0], pair[1], total), pairs, a[0] * b[0])


class TotalWeight(_Sum):
    """The total weight of each window, which needs no means or shares."""

    name = "bilateral_weight"

    @property
    def types(self) -> tuple[Type, ...]:
        return self.likeness.types

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        like, one = self.likeness, constant(1, self.result, lanes)
        centres = like.colours(cells, constant(0, cells.counter))
        scales = [like.if_valid(own, like.scale(cells)) for own in centres]
        totals = [Variable("weight", like.if_valid(own, one)) for own in centres]
        for cell in loop(1, cells.size, name="cell"):
            spatial = like.spatial(cells, cell)
            for i, colour in enumerate(like.colours(cells, cell)):
                weight = like.weight(like.steps(colour, centres[i]), scales[i], spatial)
                totals[i].value += like.if_valid(colour, weight)
        return [total.value for total in totals]


@frozen
class OfPixels(_Sum):
    """The gradient of one channel. Two pixels weigh each other alike, so one weight serves both."""

    channel: int
    name = "bilateral_gradient"

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        like, first, n = self.likeness, constant(0, cells.counter), self.channel
        centres, own, scale = (
            like.colours(cells, first),
            self._windows(cells, first),
            like.scale(cells),
        )
        totals = [Variable("total", shares[n]) for _, shares in own]
        for cell in loop(1, cells.size, name="cell"):
            spatial, others = like.spatial(cells, cell), self._windows(cells, cell)
            for i, colour in enumerate(like.colours(cells, cell)):
                steps = like.steps(colour, centres[i])
                both = self._of_weight(colour, *own[i]) + self._of_weight(centres[i], *others[i])
                slope = like.if_valid(colour, (self._side(steps) * scale) * (both * scale))
                weight = like.weight(steps, like.if_valid(colour, scale), spatial)
                term = select(weight > 0, fma(slope, _SLOPE, others[i][1][n]), 0.0)
                totals[i].value = fma(weight, term, totals[i].value)
        return [
            like.if_valid(*each) for each in zip(centres, (t.value for t in totals), strict=True)
        ]

    def _side(self, steps: Sequence[Value]) -> Value:
        """Half the derivative of the squared distance, by the channel's step."""
        step = steps[self.channel]
        if not self.likeness.is_taxicab:
            return step
        (distance,) = self.likeness.sides(steps)
        return select(step < 0, -distance, select(step > 0, distance, 0.0))


@frozen
class OfScale(_Sum):
    """Each window's part of the gradient of the scale in one table, over that scale."""

    table: int
    name = "bilateral_moment"

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        like, first = self.likeness, constant(0, cells.counter)
        centres, own = like.colours(cells, first), self._windows(cells, first)
        scales = [like.if_valid(each, like.scale(cells)) for each in centres]
        totals = [Variable("total", constant(0, self.result, lanes)) for _ in centres]
        for cell in loop(1, cells.size, name="cell"):
            spatial = like.spatial(cells, cell)
            for i, colour in enumerate(like.colours(cells, cell)):
                sides = like.sides(steps := like.steps(colour, centres[i]))
                if self.table:
                    square = (offset := like.offset(cell, self.table - 1)) * offset
                else:
                    square = like.if_valid(centres[i], _dot(sides, sides))
                weight = like.if_valid(colour, like.weight(steps, scales[i], spatial))
                term = self._of_weight(colour, *own[i])
                totals[i].value = fma(weight * square, term, totals[i].value)
        return [total.value * -_SLOPE for total in totals]
