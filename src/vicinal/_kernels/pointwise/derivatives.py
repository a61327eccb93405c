"""Functions of single pixels that gradients are made of."""

from __future__ import annotations

import functools
import operator

from vicinal._compiler.ir import F64, Type
from vicinal._compiler.language import Value, Variable, constant, loop, select
from vicinal._kernels.pointwise.elementary import exp
from vicinal._records import frozen


@frozen
class ScaleGradient:
    """A gradient times a derivative. Where there is no gradient, even a NaN gives 0."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return select(values[0].differs(0), values[0] * values[1], 0.0)


@frozen
class Moment:
    """Σ kⁿ·exp(a·k²) of a pixel a, for k within a radius. Its derivative is that of n + 2."""

    n: int  # even
    radius: int
    result: Type = F64

    def __call__(self, *values: Value) -> Value:
        total = Variable("total", constant(0, F64, values[0].lanes))
        for i in loop(0, self.radius):
            square = (k := (self.radius - i).cast(F64)) * k
            total.value += functools.reduce(
                operator.mul, [square] * (self.n // 2), exp(values[0] * square)
            )
        return total.value * 2.0 + float(self.n == 0)


@frozen
class FlatIndex:
    """A pixel's place in C order, from a term for each axis. The pixel itself comes first."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return functools.reduce(operator.add, values[1:]).splat(values[0].lanes)
