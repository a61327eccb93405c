"""Operations on single pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._ir.nodes import Node, Pointwise
from vicinal._kernels.pointwise.functions import Convert
from vicinal._ops.graph import Expr, Op


@dataclass(frozen=True)
class Elementwise(Op):
    """A function of the pixels at one place in several images of one shape."""

    function: Pointwise

    def lower(self, *operands: Any) -> Node:
        first: Node = operands[0]
        return first.map(self.function, *operands[1:])


class Fill(Op):
    """Its parameter, broadcast to the shape of its input, whose pixels it does not read."""

    def lower(self, *operands: Any) -> Node:
        like: Node = operands[0]
        return like.constant(operands[1])


def mapped(function: Pointwise, *images: Expr) -> Expr:
    return Elementwise(function.result, function)(*images)


def converted(image: Expr, dtype: Type, *, truncate: bool = False) -> Expr:
    """To another type: rounded to nearest unless it is to `truncate`, and saturated."""
    truncate = truncate and dtype.kind in "iu"
    return image if dtype == image.dtype else mapped(Convert(image.dtype, dtype, truncate), image)


def filled(like: Expr, values: NDArray[Any]) -> Expr:
    """`values` has no axes, or as many as `like`."""
    return Fill(values.dtype)(like, parameters=[values])
