"""The adjoints of linear filters. They are linear filters too, and so have gradients themselves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node, Slice
from vicinal._ir.regions import Window
from vicinal._ir.tracing import static
from vicinal._kernels.correlation.weight_sums import WeightSums
from vicinal._kernels.global_node import KernelGlobal
from vicinal._kernels.integral.corners import SpreadCorners
from vicinal._kernels.remap import Sampling
from vicinal._ops.boxes import BoxMean, BoxSum
from vicinal._ops.correlation import Correlation
from vicinal._ops.elementwise import converted
from vicinal._ops.global_op import over_images
from vicinal._ops.gradients import means
from vicinal._ops.gradients.borders import adjoint, is_centred, remapped
from vicinal._ops.gradients.reverse import BackwardStep, Gradients
from vicinal._ops.graph import Expr, Op, Program, WindowOp, leaf_like
from vicinal._ops.indexing import cropped, flipped
from vicinal._ops.integrals import Integral, RectSums
from vicinal._ops.numbers import Cval
from vicinal._ops.ordered import OrderedCorrelation
from vicinal._ops.varying import VaryingCorrelation
from vicinal._records import frozen


def of_correlation(step: BackwardStep[Correlation]) -> Gradients:
    if (op := step.op).cval is None:
        return means.of_inside(step)
    own = Correlation(step.gradient.dtype, op.window, Cval(0), op.channel_axis, by_fft=op.by_fft)
    return [_convolved(own, step.gradient, op.factors(step.parameters))]


def of_ordered_correlation(step: BackwardStep[OrderedCorrelation]) -> Gradients:
    own = Correlation(step.gradient.dtype, step.op.window, Cval(0))
    return [_convolved(own, step.gradient, step.parameters)]


def _convolved(op: Correlation, g: Expr, factors: Sequence[NDArray[Any]]) -> Expr:
    window, axes = op.window, tuple(range(len(op.window.axes) if len(factors) == 1 else 1))

    def gather(reflected: Window, g: Expr) -> Expr:
        return replace(op, window=reflected)(g, parameters=[np.flip(f, axes) for f in factors])

    are_even = all(np.array_equal(each, np.flip(each, a)) for each in factors for a in axes)
    return adjoint(gather, window, [g], is_symmetric=are_even and is_centred(window))


def of_varying_correlation(step: BackwardStep[VaryingCorrelation]) -> Gradients:
    op, g, (image, *tables) = step.op, step.gradient, step.inputs
    if not op.is_direct(len(tables)):
        return step.through(op.expanded)
    op, axes, cval = replace(op, dtype=g.dtype), op.window.axes, op.cval or Cval(0)

    def of_table(index: int) -> Expr:
        pixels, window = converted(image, g.dtype), op.window
        if others := tables[:index] + tables[index + 1 :]:
            across = window.along(axes[:index] + axes[index + 1 :])
            pixels, window = (
                replace(op, window=across)(pixels, *others),
                window.along([axes[index]]),
            )
        return WeightGradient(g.dtype, window, cval, _shared_axes(tables[index]))(g, pixels)

    return _varying_adjoint(op, g, tables), *map(of_table, range(len(tables)))


def _shared_axes(table: Expr) -> tuple[int, ...]:
    return tuple(axis for axis, length in enumerate(table.shape) if length == 1)


def _varying_adjoint(op: VaryingCorrelation, g: Expr, tables: Sequence[Expr]) -> Expr:
    def gather(reflected: Window, g: Expr) -> Expr:
        turned = tables if op.is_blur else [flipped(each, reflected.axes) for each in tables]
        return replace(op, window=reflected, cval=Cval(0))(g, *turned)

    return adjoint(gather, op.window, [g], is_symmetric=op.is_blur)


@frozen
class WeightGradient(WindowOp):
    """The gradient of a correlation's table, from that of its result and from its image."""

    cval: Cval
    shared_axes: tuple[int, ...]  # along which the images have the same weights

    def _sides(self) -> dict[int, int]:
        own = zip(self.window.axes, self.window.shape, strict=True)
        return dict(sorted((dict.fromkeys(self.shared_axes, 1) | dict(own)).items()))

    def shape(self, *inputs: Expr) -> tuple[int, ...]:
        return tuple(self._sides().get(axis, n) for axis, n in enumerate(inputs[0].shape))

    def lower(self, *operands: Any) -> Node:
        """Pad both images alike, so that a cell lies equally far from every pixel in memory."""
        (g, image), window = (leaves := tuple(map(leaf_like, operands))), self.window
        reads = {
            axis: Sampling(g.shape[axis], g.shape[axis] + side - 1, offset, 1, window.border)
            for axis, side, offset in zip(window.axes, window.shape, window.offsets, strict=True)
        }
        own = {axis: Sampling(each.length, each.count) for axis, each in reads.items()}
        inputs, sides = (remapped(g, own), remapped(image, reads, self.cval.value)), self._sides()
        sums = over_images(WeightSums(self.dtype, (*sides.values(),)), (*sides,), *inputs)
        return Program((sums,), leaves).lower_over(operands)[0]


def of_weight_gradient(step: BackwardStep[WeightGradient]) -> Gradients:
    op, (g, image) = VaryingCorrelation(step.op.dtype, step.op.window, step.op.cval), step.inputs
    return op(image, step.gradient), _varying_adjoint(op, g, [step.gradient])


def of_box(step: BackwardStep[BoxSum | BoxMean]) -> Gradients:
    if (op := step.op).inside_only and isinstance(op, BoxMean):
        return means.of_inside(step)

    def gather(reflected: Window, g: Expr) -> Expr:
        cells = op.cells and op.element.reflected().footprint
        return replace(op, dtype=g.dtype, window=reflected, cval=Cval(0), cells=cells)(g)

    is_symmetric = is_centred(op.window) and not op.cells
    return [adjoint(gather, op.window, [step.gradient], is_symmetric=is_symmetric)]


def of_integral(step: BackwardStep[Integral]) -> Gradients:
    g, axes = step.gradient, step.op.axes
    g = cropped(g, tuple(range(step.op.lead * (a in axes), n) for a, n in enumerate(g.shape)))
    return [flipped(Integral(g.dtype, axes, 0)(flipped(g, axes)), axes)]


@frozen
class CornerSpread(Op):
    """The adjoint of `RectSums`, whose parameter it has: a table from a number for each box."""

    sums: RectSums
    lengths: tuple[int, ...]  # of the table, along the summed axes

    def shape(self, *inputs: Expr | Node) -> tuple[int, ...]:
        shape = [*inputs[0].shape[1:]]
        for axis, length in sorted(zip(self.sums.axes, self.lengths, strict=True)):
            shape.insert(axis, length)
        return tuple(shape)

    def lower(self, *operands: Any) -> Node:
        (g, corners), axes, shape = operands, self.sums.axes, self.shape(operands[0])
        listed = tuple(
            g.shape[0] if a == axes[-1] else 1 if a in axes else n for a, n in enumerate(shape)
        )
        picks = Pick(axes[-1]), *(Pick(a) for a in range(len(shape)) if a not in axes)
        order = np.argsort(axes)
        algorithm = SpreadCorners(self.dtype, tuple(self.lengths[i] for i in order))
        inputs, values = (Slice(listed, g.dtype, (g,), picks),), (static(corners)[..., order],)
        return KernelGlobal(shape, self.dtype, inputs, tuple(sorted(axes)), algorithm, values)


def of_rect_sums(step: BackwardStep[RectSums]) -> Gradients:
    g, lengths = step.gradient, tuple(step.inputs[0].shape[axis] for axis in step.op.axes)
    spread = CornerSpread(g.dtype, replace(step.op, dtype=g.dtype), lengths)
    return [spread(g, parameters=step.parameters)]


def of_corner_spread(step: BackwardStep[CornerSpread]) -> Gradients:
    return [step.op.sums(step.gradient, parameters=step.parameters)]
