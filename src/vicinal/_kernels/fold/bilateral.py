"""The bilateral filter's direct sum (Tomasi and Manduchi 1998).

It sums each neighbour's difference from the centre, so a flat window keeps its value exactly. Both
Gaussians are one power of two. A kernel has one result, so the channels of a colour, which share
their weights, come out side by side in a word.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TypeAlias

from vicinal._compiler.ir import U8, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    constant,
    fabs,
    fma,
    loop,
    parameter,
    select,
)
from vicinal._kernels.access import table
from vicinal._kernels.fold.arithmetic import Cells
from vicinal._kernels.numbers import encode, integer, storage
from vicinal._kernels.pointwise.elementary import decay
from vicinal._records import frozen

WORD_BYTES = 8


Colour: TypeAlias = Sequence[Value]  # a pixel's channels, and then its validity if it has one


@frozen
class Likeness:
    """The weight of a cell, in a fold whose first images are the channels and any validity.

    The first cell is the centre. A missing pixel holds 0, and is equally like all its neighbours.
    """

    type: Type  # that it computes in
    channels: int
    has_validity: bool
    is_taxicab: bool  # as OpenCV's distance between colours is
    table_count: int  # if tables have the scales: that of the values, and then one for each axis

    @property
    def types(self) -> tuple[Type, ...]:
        return (self.type,) * self.channels + (U8,) * self.has_validity

    def colours(self, cells: Cells, cell: Value) -> list[Colour]:
        """One for each output."""
        return [*zip(*(cells.read(i, cell) for i in range(len(self.types))), strict=True)]

    def scale(self, cells: Cells) -> Value:
        """What the differences of values are multiplied by."""
        if self.table_count:
            return table(0, self.type, cells.plane)[0]
        return parameter("scale", self.type)

    def offset(self, cell: Value, axis: int) -> Value:
        """Return a cell's offset from the centre, where the scales are in tables."""
        return buffer("steps", self.type)[cell * (self.table_count - 1) + axis]

    def spatial(self, cells: Cells, cell: Value) -> Value:
        """The part of the exponent that a cell's distance makes."""
        if not self.table_count:
            return buffer("exponents", self.type)[cell]
        exponent = constant(0, self.type)
        for axis in range(self.table_count - 1):
            step = self.offset(cell, axis) * table(1 + axis, self.type, cells.plane)[0]
            exponent = fma(step, -step, exponent)
        return exponent

    def steps(self, colour: Colour, centre: Colour) -> list[Value]:
        return [colour[n] - centre[n] for n in range(self.channels)]

    def sides(self, steps: Sequence[Value]) -> Sequence[Value]:
        """What has squares that add up to that of the distance between two colours."""
        return [functools.reduce(operator.add, map(fabs, steps))] if self.is_taxicab else steps

    def weight(self, steps: Sequence[Value], scale: Value, exponent: Value) -> Value:
        for step in self.sides(steps):
            exponent = fma(step * scale, -(step * scale), exponent)
        return decay(exponent)

    def if_valid(self, colour: Colour, value: Value) -> Value:
        return select(colour[-1].differs(0), value, 0.0) if self.has_validity else value


@frozen
class BilateralSum:
    """The means of some channels."""

    likeness: Likeness
    wanted: range  # the channels that it gives
    dtype: Type  # of each of those
    name = "bilateral"

    @property
    def types(self) -> tuple[Type, ...]:
        return self.likeness.types

    @property
    def result(self) -> Type:
        return integer("u", self.dtype.itemsize << (len(self.wanted) - 1).bit_length())

    @property
    def registers(self) -> int:
        return 1 + len(self.wanted) + len(self.types)

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        like, zero = self.likeness, constant(0, self.likeness.type, lanes)
        centres = like.colours(cells, constant(0, cells.counter))
        scales = [like.if_valid(own, like.scale(cells)) for own in centres]
        totals = [{n: Variable("total", zero) for n in self.wanted} for _ in centres]
        weights = [Variable("weight", like.if_valid(own, zero + 1.0)) for own in centres]
        for cell in loop(1, cells.size, name="cell"):
            spatial = like.spatial(cells, cell)
            for i, colour in enumerate(like.colours(cells, cell)):
                steps = like.steps(colour, centres[i])
                weight = like.if_valid(colour, like.weight(steps, scales[i], spatial))
                weights[i].value += weight
                for n, total in totals[i].items():
                    total.value = fma(weight, steps[n], total.value)
        return [
            self._word([centre[n] + total.value / weight.value for n, total in own.items()])
            for centre, own, weight in zip(centres, totals, weights, strict=True)
        ]

    def _word(self, means: Sequence[Value]) -> Value:
        size = self.dtype.itemsize
        parts = (encode(mean, self.dtype).bitcast(integer("u", size)) for mean in means)
        shifted = (part.cast(self.result) << 8 * size * i for i, part in enumerate(parts))
        return functools.reduce(operator.or_, shifted)


@frozen
class Channel:
    """One channel of a word that `BilateralSum` has made."""

    result: Type
    index: int

    def __call__(self, *values: Value) -> Value:
        size = self.result.itemsize
        bits = (values[0] >> 8 * size * self.index).cast(integer("u", size))
        return bits.bitcast(storage(self.result))
