"""The operation that applies an algorithm to whole images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from vicinal._ir.nodes import Node
from vicinal._ir.regions import Axes
from vicinal._kernels.global_node import Algorithm, KernelGlobal
from vicinal._ops.graph import Expr, Op
from vicinal._records import frozen


@frozen
class GlobalOp(Op):
    """An algorithm along some axes. The others are a batch."""

    algorithm: Algorithm
    axes: Axes

    def shape(self, *inputs: Expr | Node) -> tuple[int, ...]:
        shape = inputs[0].shape
        lengths = iter(self.algorithm.lengths(tuple(shape[axis] for axis in self.axes)))
        return tuple(next(lengths) if axis in self.axes else n for axis, n in enumerate(shape))

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return dict.fromkeys(self.axes, (math.inf, math.inf))

    def lower(self, *operands: Any) -> KernelGlobal:
        inputs = tuple(each for each in operands if isinstance(each, Node))
        values = operands[len(inputs) :]
        return KernelGlobal(
            self.shape(*inputs), self.dtype, inputs, self.axes, self.algorithm, values
        )


def over_images(
    algorithm: Algorithm, axes: Axes, *inputs: Expr | None, parameters: Sequence[Any] = ()
) -> Expr:
    """Inputs that are None are left out."""
    return GlobalOp(algorithm.result, algorithm, axes)(*filter(None, inputs), parameters=parameters)
