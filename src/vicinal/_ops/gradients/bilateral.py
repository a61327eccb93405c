"""The gradient of the bilateral filter, which keeps no weights from the forward pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._kernels.fold.arithmetic import Arithmetic
from vicinal._kernels.fold.bilateral import Likeness
from vicinal._kernels.fold.bilateral_gradient import OfPixels, OfScale, TotalWeight
from vicinal._kernels.numbers import float_accumulator
from vicinal._ops.arithmetic import divide, multiply, scaled, where
from vicinal._ops.elementwise import converted, everywhere
from vicinal._ops.folds import Bilateral
from vicinal._ops.gradients.borders import adjoint
from vicinal._ops.gradients.reverse import BackwardStep, Gradients
from vicinal._ops.gradients.shapes import summed_to
from vicinal._ops.graph import Expr, Op
from vicinal._ops.indexing import first_along
from vicinal._ops.valid_cells import OverValid, Weighting
from vicinal._records import frozen


@frozen
class _Sums(Op):
    """The total weight of each window, which all its channels share.

    Its inputs are the image, any validity, the other images that it reads, and the filter's tables.
    """

    filter: Bilateral
    has_validity: bool
    others = 0

    def lower(self, *operands: Any) -> Node:
        image, *rest = operands
        valid = Weighting(rest.pop(0)) if self.has_validity else None
        likeness, fold = self.filter.folds(image, valid, rest[self.others :], *rest[: self.others])
        return self.filter.joined([*map(fold, self.sums(likeness))], image.shape)

    def sums(self, likeness: Likeness) -> Sequence[Arithmetic]:
        return [TotalWeight(likeness)]


class _PixelSums(_Sums):
    others = 2

    def sums(self, likeness: Likeness) -> Sequence[Arithmetic]:
        return [OfPixels(likeness, channel) for channel in range(likeness.channels)]


@frozen
class _ScaleSums(_Sums):
    table: int
    others = 2

    def sums(self, likeness: Likeness) -> Sequence[Arithmetic]:
        return [OfScale(likeness, self.table)]


def of_bilateral(step: BackwardStep[Bilateral | OverValid]) -> Gradients:
    op = step.op.op if isinstance(step.op, OverValid) else step.op
    (image, *tables), sigmas = step.inputs, step.parameters
    masks = [] if op is step.op else [tables.pop(0)]
    assert isinstance(op, Bilateral)
    op, means = replace(op, dtype=(type := float_accumulator(image.dtype, op.dtype))), step.result
    if means.dtype != type:
        means = (OverValid(type, op, 1) if masks else op)(*step.inputs, parameters=sigmas)
    valid = masks or ([] if op.element.cval else [everywhere(image)])
    total = _Sums(type, op, bool(valid))(image, *valid, *tables, parameters=sigmas)
    shares = scaled(converted(step.gradient, type), divide(1, total))
    means = where(shares, means, 0) if masks else means  # a window of no pixels has NaN

    def gather(window: Window, shares: Expr, means: Expr, *images: Expr) -> Expr:
        sums = _PixelSums(
            type, replace(op, element=op.element._replace(window=window)), bool(valid)
        )
        return sums(*images, means, shares, *tables, parameters=sigmas)

    def of_table(index: int) -> Expr:
        sums = _ScaleSums(type, op, bool(valid), index)(image, *valid, means, shares, *tables)
        sums = sums if op.channel_axis is None else first_along(sums, [op.channel_axis])
        return multiply(summed_to(sums, tables[index].shape), tables[index])

    images = means, image, *valid
    of_image = adjoint(gather, op.element.window, [shares], images, is_symmetric=True)
    return of_image, *(None for _ in masks), *map(of_table, range(len(tables)))
