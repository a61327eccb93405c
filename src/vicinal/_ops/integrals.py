"""Summed-area tables, and the sums of boxes from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from vicinal._compiler.ir import F64, U32, Type
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._kernels.gather import CornerSums
from vicinal._kernels.integral.node import RunningSum
from vicinal._kernels.numbers import is_float, register_type
from vicinal._kernels.pointwise.functions import convert
from vicinal._ops import sums
from vicinal._ops.elementwise import substituted
from vicinal._ops.graph import Expr, Masked, Op
from vicinal._records import frozen


def summed_pixels(shape: tuple[int, ...], axes: tuple[int, ...]) -> int:
    """The most pixels in one sum of an integral."""
    return max(math.prod(shape[axis] for axis in axes), 1)


@frozen
class Integral(Op):
    """The sum of all pixels up to each one, after `lead` zeros along each axis."""

    axes: tuple[int, ...]
    lead: int

    def shape(self, *inputs: Expr | Node) -> tuple[int, ...]:
        return tuple(n + self.lead * (axis in self.axes) for axis, n in enumerate(inputs[0].shape))

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return dict.fromkeys(self.axes, (math.inf, -self.lead))

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        """Missing pixels add nothing. The table has no holes, since boxes need all its corners."""
        return Masked(self(substituted(inputs[0].pixels, inputs[0].valid, 0)))

    def lower(self, *operands: Any) -> Node:
        (image,), count = operands, len(self.axes)
        window = Window(self.axes, (1,) * count, (-self.lead,) * count, "constant")

        def add(pixels: Node, cval: int, type: Type) -> Node:
            return RunningSum(self.shape(image), register_type(type), (pixels,), window, cval)

        if is_float(image.dtype):
            return convert(add(convert(image, F64), 0, F64), self.dtype)
        if self.dtype == U32:
            return sums.wrapping_sum(add, image, 0, U32)
        return sums.exact_sum(add, image, 0, summed_pixels(image.shape, self.axes), self.dtype)


@frozen
class RectSums(Op):
    """The sums of `count` boxes of a table. Its parameter is indexed by box, corner and axis."""

    axes: tuple[int, ...]
    count: int

    def shape(self, *inputs: Expr | Node) -> tuple[int, ...]:
        return self.count, *(n for axis, n in enumerate(inputs[0].shape) if axis not in self.axes)

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return dict.fromkeys(self.axes, (math.inf, math.inf))

    def lower(self, *operands: Any) -> Node:
        table, corners = operands
        return CornerSums(self.shape(table), self.dtype, (table,), self.axes, corners)
