"""The bilateral filter's direct sum (Tomasi and Manduchi 1998).

It sums each neighbour's difference from the centre, so a flat window keeps its value exactly. Both
Gaussians are one power of two. A kernel has one result, so the channels of a colour, which share
their weights, come out side by side in a word.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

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
from vicinal._kernels.fold.arithmetic import Cells
from vicinal._kernels.numbers import encode, integer, storage
from vicinal._kernels.pointwise.elementary import decay

WORD_BYTES = 8


@dataclass(frozen=True)
class BilateralSum:
    """Its images are the channels, and then any validity. The first cell is the centre.

    A missing pixel holds 0, and is equally like all its neighbours.
    """

    type: Type  # that it computes in
    channels: int
    wanted: range  # the channels that it gives
    dtype: Type  # of each of those
    has_validity: bool
    is_taxicab: bool  # as OpenCV's distance between colours is
    name = "bilateral"

    @property
    def types(self) -> tuple[Type, ...]:
        return (self.type,) * self.channels + (U8,) * self.has_validity

    @property
    def result(self) -> Type:
        return integer("u", self.dtype.itemsize << (len(self.wanted) - 1).bit_length())

    @property
    def registers(self) -> int:
        return 1 + len(self.wanted) + len(self.types)

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        def read(cell: Value) -> list[tuple[Value, ...]]:
            return [*zip(*(cells.read(i, cell) for i in range(len(self.types))), strict=True)]

        centres, zero = read(constant(0, cells.counter)), constant(0, self.type, lanes)
        scales = [self._if_valid(own, parameter("scale", self.type)) for own in centres]
        totals = [{n: Variable("total", zero) for n in self.wanted} for _ in centres]
        weights = [Variable("weight", self._if_valid(own, zero + 1.0)) for own in centres]
        for cell in loop(1, cells.size, name="cell"):
            spatial = buffer("exponents", self.type)[cell]
            for i, pixel in enumerate(read(cell)):
                steps = [pixel[n] - centres[i][n] for n in range(self.channels)]
                weight = self._if_valid(pixel, decay(self._exponent(steps, scales[i], spatial)))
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

    def _if_valid(self, pixel: Sequence[Value], value: Value) -> Value:
        return select(pixel[-1].differs(0), value, 0.0) if self.has_validity else value

    def _exponent(self, steps: Sequence[Value], scale: Value, exponent: Value) -> Value:
        if self.is_taxicab:
            steps = [functools.reduce(operator.add, map(fabs, steps))]
        for step in steps:
            exponent = fma(step * scale, -(step * scale), exponent)
        return exponent


@dataclass(frozen=True)
class Channel:
    """One of those in a word that `BilateralSum` has made."""

    result: Type
    index: int

    def __call__(self, *values: Value) -> Value:
        size = self.result.itemsize
        bits = (values[0] >> 8 * size * self.index).cast(integer("u", size))
        return bits.bitcast(storage(self.result))
