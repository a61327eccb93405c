"""A formula of a window of several images, which is what a user's stencil becomes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.graph import in_order
from vicinal._ir.nodes import Node
from vicinal._ir.tracing import apply
from vicinal._kernels.formula.node import Evaluate
from vicinal._kernels.formula.steps import Cell, Formula, Inlined, NumberStep, Step
from vicinal._kernels.job import FusedCall
from vicinal._kernels.numbers import storage
from vicinal._kernels.pointwise.functions import instructions
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops.elementwise import Elementwise, both, converted
from vicinal._ops.graph import Expr, Masked, WindowOp
from vicinal._ops.morphology import Element
from vicinal._ops.numbers import Cval
from vicinal._records import frozen

# A formula of one pixel is a map, which fuses with its neighbours, up to these sizes.
_MOST_INLINED, _LONGEST_INLINED = 8, 400  # images and numbers; instructions


@frozen
class Evaluation(WindowOp):
    """A formula of images, widened to its types. The parameters are its arrays of numbers."""

    formula: Formula
    cvals: tuple[Cval, ...]

    def of(self, images: Sequence[Masked], parameters: Sequence[Any]) -> Masked:
        """The result is missing wherever the formula reads a missing pixel."""
        pixels = [*map(converted, (image.pixels for image in images), self.formula.images)]
        reads = (self._all_valid(image.valid, i) for i, image in enumerate(images) if image.valid)
        return Masked(self(*pixels, parameters=parameters), both(*reads))

    def _all_valid(self, valid: Expr, image: int) -> Expr:
        if self.formula.is_pointwise(image, self.window):
            return valid
        footprint = Footprint.of(self.formula.footprint(image, self.window))
        return Element(self.window, footprint, Cval(0)).over_validity(valid, "min")

    def lower(self, *operands: Any) -> Node:
        images, numbers = operands[: len(self.cvals)], operands[len(self.cvals) :]
        counts = [count for _, count in self.formula.arrays]
        is_pointwise = not any(map(any, self.window.halo.values()))
        if (
            is_pointwise
            and len(images) + sum(counts) <= _MOST_INLINED
            and self.formula.length <= _LONGEST_INLINED
        ):
            first: Node = images[0]
            constants = (
                first.constant(apply(_item, array, index))
                for array, count in zip(numbers, counts, strict=True)
                for index in range(count)
            )
            return first.map(Inlined(self.formula), *images[1:], *constants)
        fill, *others = (
            np.array(cval.value, type).view(storage(type)).item()
            for cval, type in zip(self.cvals, self.formula.images, strict=True)
        )
        common = images[0].shape, self.dtype, images, self.window, fill
        return Evaluate(*common, tuple(others), self.formula, numbers)


def _item(array: NDArray[Any], index: int) -> NDArray[Any]:
    return array[index, ...]


class Read(NamedTuple):
    """What a leaf holds that stands for a pixel. An image of no axes has no offsets."""

    image: int
    offsets: tuple[int, ...]


class Written(NamedTuple):
    """A formula, which has no arrays of numbers yet, and what it reads."""

    formula: Formula
    images: Sequence[int]  # as its reads name them
    shape: tuple[int, ...]  # of its window
    offsets: tuple[int, ...]


def written(
    output: Expr, reads: Mapping[Expr, Read], constant_of: Callable[[Expr], NumberStep | Pixel]
) -> Written:
    """The formula of an expression of single pixels. Equal steps are taken only once."""
    places = np.array([read.offsets for read in reads.values()])
    corner, shape = places.min(0), tuple((np.ptp(places, axis=0) + 1).tolist())
    types = {read.image: expr.dtype for expr, read in reads.items()}
    images, steps, index, length = sorted(types), dict[Step, int](), dict[Expr, int](), 0

    def step_of(expr: Expr) -> Step:
        if read := reads.get(expr):
            place = np.ravel_multi_index(tuple(read.offsets - corner), shape)
            return Cell(images.index(read.image), int(place))
        if isinstance(expr.op, Elementwise):
            return FusedCall(expr.op.function, tuple(index[each] for each in expr.inputs))
        return Pixel(expr.dtype, expr.parameters[0].tobytes()) if expr.op else constant_of(expr)

    for expr in in_order([output]):
        if isinstance(step := step_of(expr), FusedCall) and step not in steps:
            length += instructions(step.function, tuple(i.dtype for i in expr.inputs)) - 1
        index[expr] = steps.setdefault(step, len(steps))
    own = tuple(types[image] for image in images), (), tuple(steps), output.dtype
    formula = Formula(*own, max(length, len(steps) // 2, 1))
    return Written(formula, images, shape, tuple(corner.tolist()))
