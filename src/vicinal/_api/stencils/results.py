"""Turns what a traced stencil has returned into formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.stencils import numbers
from vicinal._compiler.ir import Type
from vicinal._ir.graph import in_order
from vicinal._ir.tracing import apply
from vicinal._kernels.formula.steps import Formula, NumberStep
from vicinal._kernels.pointwise.functions import Convert, Wrap
from vicinal._ops.elementwise import Elementwise
from vicinal._ops.formulas import Read, written
from vicinal._ops.graph import Expr, Span
from vicinal._records import frozen

LARGEST_WINDOW = 2**18  # cells of the box around all offsets


@frozen
class Result:
    """One image that a stencil gives. Its window's axes are in the image's order."""

    formula: Formula
    images: Sequence[int]  # the arguments that it reads
    shape: tuple[int, ...]
    offsets: tuple[int, ...]
    numbers: Sequence[Sequence[numbers.Number]]  # for each of the formula's arrays
    span: Span | None

    @classmethod
    def of(cls, output: Expr, order: Sequence[int]) -> Result:
        """`order` has the place in an index of each axis."""
        exprs = in_order([output])
        reads = {
            expr: Read(read.image, tuple(read.offsets[i] if read.offsets else 0 for i in order))
            for expr in exprs
            if isinstance(read := expr.image, Read)
        }
        if not reads:
            raise TypeError("every result of a stencil must depend on a pixel")
        arrays = dict[Type, dict[int, numbers.Number]]()

        def number_of(leaf: Expr) -> NumberStep:
            (array := arrays.setdefault(leaf.dtype, {}))[leaf.image.index] = leaf.image
            return NumberStep([*arrays].index(leaf.dtype), [*array].index(leaf.image.index))

        formula, images, shape, offsets = written(output, reads | _widened(exprs, reads), number_of)
        if math.prod(shape) > LARGEST_WINDOW:
            raise ValueError(f"a stencil's offsets may span {LARGEST_WINDOW:,} cells, not {shape}")
        formula = replace(formula, arrays=tuple((type, len(own)) for type, own in arrays.items()))
        taken = [[*own.values()] for own in arrays.values()]
        return cls(formula, images, shape, offsets, taken, output.span)

    def arrays(self, values: Sequence[Any]) -> list[NDArray[Any]]:
        """The formula's parameters, from the value of each number at one call."""
        pairs = zip(self.numbers, self.formula.arrays, strict=True)
        return [apply(_array, [n.index for n in own], values, type) for own, (type, _) in pairs]


def _array(own: Sequence[int], values: Sequence[Any], dtype: Type) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            return np.array([values[index] for index in own], dtype)
    except OverflowError as error:
        raise ValueError(f"{error}: convert the pixels with astype") from None


def _widened(exprs: Sequence[Expr], reads: dict[Expr, Read]) -> dict[Expr, Read]:
    """Find the images whose pixels are all first widened alike, to widen them on loading."""
    readers: dict[int, list[Expr]] = {read.image: [] for read in reads.values()}
    for expr in exprs:
        for each in expr.inputs if isinstance(expr.op, Elementwise) else ():
            if each in reads:
                readers[reads[each].image].append(expr)

    def widens(expr: Expr) -> bool:
        function = expr.op.function if isinstance(expr.op, Elementwise) else None
        return isinstance(function, Convert | Wrap) and np.can_cast(
            expr.inputs[0].dtype, expr.dtype
        )

    return {
        expr: reads[expr.inputs[0]]
        for own in readers.values()
        if all(widens(expr) and expr.dtype == own[0].dtype for expr in own)
        for expr in own
    }
