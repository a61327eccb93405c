"""Turns what a traced stencil has returned into formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.stencils import numbers
from vicinal._api.stencils.pixels import Read
from vicinal._compiler.ir import Type
from vicinal._ir.graph import in_order
from vicinal._kernels.formula.steps import Cell, Formula, Number, Step
from vicinal._kernels.job import FusedCall
from vicinal._kernels.pointwise.functions import Convert, Wrap, instructions
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._ops.elementwise import Elementwise
from vicinal._ops.graph import Expr

LARGEST_WINDOW = 2**18  # cells of the box around all offsets


@dataclass(frozen=True)
class Result:
    """One image that a stencil gives. Its window's axes are in the image's order."""

    formula: Formula
    images: Sequence[int]  # the arguments that it reads
    shape: tuple[int, ...]
    offsets: tuple[int, ...]
    numbers: Sequence[Sequence[numbers.Number]]  # for each of the formula's arrays

    @classmethod
    def of(cls, output: Expr, order: Sequence[int]) -> Result:
        """`order` has the place in an index of each axis. Equal steps are taken only once."""
        exprs = in_order([output])
        reads = {
            expr: Read(read.image, tuple(read.offsets[i] if read.offsets else 0 for i in order))
            for expr in exprs
            if isinstance(read := expr.image, Read)
        }
        if not reads:
            raise TypeError("every result of a stencil must depend on a pixel")
        places = np.array([read.offsets for read in reads.values()])
        corner, shape = places.min(0), tuple((np.ptp(places, axis=0) + 1).tolist())
        if math.prod(shape) > LARGEST_WINDOW:
            raise ValueError(f"a stencil's offsets may span {LARGEST_WINDOW:,} cells, not {shape}")
        reads |= _widened(exprs, reads)
        types = {read.image: expr.dtype for expr, read in reads.items()}
        images, arrays = sorted(types), dict[Type, dict[int, numbers.Number]]()
        steps, index, length = dict[Step, int](), dict[Expr, int](), 0

        def step_of(expr: Expr) -> Step:
            if read := reads.get(expr):
                place = np.ravel_multi_index(tuple(read.offsets - corner), shape)
                return Cell(images.index(read.image), int(place))
            if isinstance(expr.op, Elementwise):
                return FusedCall(expr.op.function, tuple(index[each] for each in expr.inputs))
            if expr.op:
                return Pixel(expr.dtype, expr.parameters[0].tobytes())
            (array := arrays.setdefault(expr.dtype, {}))[expr.image.index] = expr.image
            return Number([*arrays].index(expr.dtype), [*array].index(expr.image.index))

        for expr in exprs:
            if isinstance(step := step_of(expr), FusedCall) and step not in steps:
                length += instructions(step.function, tuple(i.dtype for i in expr.inputs)) - 1
            index[expr] = steps.setdefault(step, len(steps))
        sizes = tuple((type, len(array)) for type, array in arrays.items())
        own = tuple(types[image] for image in images), sizes, tuple(steps)
        formula = Formula(*own, output.dtype, max(length, len(steps) // 2, 1))
        return cls(
            formula, images, shape, tuple(corner.tolist()), [[*a.values()] for a in arrays.values()]
        )

    def arrays(self, values: Sequence[Any]) -> list[NDArray[Any]]:
        """The formula's parameters, from the value of each number at one call."""
        pairs = zip(self.numbers, self.formula.arrays, strict=True)
        return [_array(own, values, type) for own, (type, _) in pairs]


def _array(own: Sequence[numbers.Number], values: Sequence[Any], dtype: Type) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            return np.array([values[number.index] for number in own], dtype)
    except OverflowError as error:
        raise ValueError(f"{error}: convert the pixels with astype") from None


def _widened(exprs: Sequence[Expr], reads: dict[Expr, Read]) -> dict[Expr, Read]:
    """If every pixel of an image is first widened alike, the image is widened as it is loaded."""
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
