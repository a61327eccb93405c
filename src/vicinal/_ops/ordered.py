"""A correlation whose sums have the bits of SciPy's."""

from __future__ import annotations

from typing import Any

from vicinal._compiler.ir import F64
from vicinal._ir.nodes import Node
from vicinal._kernels.fold.ordered_sum import Order, ordered_sum
from vicinal._kernels.pointwise.functions import convert
from vicinal._ops.graph import WindowOp
from vicinal._ops.numbers import Cval
from vicinal._records import frozen


@frozen
class OrderedCorrelation(WindowOp):
    """A weighted sum in float64, in a given order and with every product rounded, as SciPy's."""

    cval: Cval
    order: Order

    def lower(self, *operands: Any) -> Node:
        image, weights = operands
        return ordered_sum(convert(image, F64), self.window, self.cval.value, weights, self.order)
