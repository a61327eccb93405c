"""The bilateral filter's direct sum (Tomasi and Manduchi 1998).

It sums each neighbour's difference from the centre, so a flat window keeps its value exactly. Both
Gaussians are one power of two.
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
from vicinal._kernels.pointwise.elementary import decay


@dataclass(frozen=True)
class BilateralSum:
    """Its images are the pixels, each channel of a colour image, and any validity.

    The first cell is the centre. A missing pixel holds 0, and is equally like all its neighbours.
    """

    result: Type
    channels: int  # 0 for a grey image
    has_validity: bool
    is_taxicab: bool  # as OpenCV's distance between colours is
    name = "bilateral"

    @property
    def types(self) -> tuple[Type, ...]:
        return (self.result,) * (1 + self.channels) + (U8,) * self.has_validity

    @property
    def registers(self) -> int:
        return 2 + len(self.types)

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        def read(cell: Value) -> list[tuple[Value, ...]]:
            return [*zip(*(cells.read(i, cell) for i in range(len(self.types))), strict=True)]

        centres, one = read(constant(0, cells.counter)), constant(1, self.result, lanes)
        scales = [self._if_valid(own, parameter("scale", self.result)) for own in centres]
        totals = [Variable("total", constant(0, self.result, lanes)) for _ in centres]
        weights = [Variable("weight", self._if_valid(own, one)) for own in centres]
        for cell in loop(1, cells.size, name="cell"):
            spatial = buffer("exponents", self.result)[cell]
            for i, pixel in enumerate(read(cell)):
                steps = [pixel[n] - centres[i][n] for n in range(1 + self.channels)]
                exponent = self._exponent(steps[1:] or steps, scales[i], spatial)
                weight = self._if_valid(pixel, decay(exponent))
                totals[i].value = fma(weight, steps[0], totals[i].value)
                weights[i].value += weight
        return [centres[i][0] + totals[i].value / weights[i].value for i in range(count)]

    def _if_valid(self, pixel: Sequence[Value], value: Value) -> Value:
        return select(pixel[-1].differs(0), value, 0.0) if self.has_validity else value

    def _exponent(self, steps: Sequence[Value], scale: Value, exponent: Value) -> Value:
        if self.is_taxicab:
            steps = [functools.reduce(operator.add, map(fabs, steps))]
        for step in steps:
            exponent = fma(step * scale, -(step * scale), exponent)
        return exponent
