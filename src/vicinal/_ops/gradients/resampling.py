"""The gradients of resizes and warps: for the image, the coordinates and the matrix."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._compiler.ir import I64
from vicinal._kernels.resampling.lines import Line
from vicinal._kernels.resampling.positions import ToFixed, in_fixed_point
from vicinal._kernels.resampling.scatter import Scatter
from vicinal._ops.arithmetic import add, applied, divide, multiply, scaled
from vicinal._ops.elementwise import converted, filled, mapped
from vicinal._ops.global_op import over_images
from vicinal._ops.gradients.reverse import BackwardStep, Gradients, NoGradientError
from vicinal._ops.gradients.shapes import summed_to
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.indexing import Joining, broadcast, cropped, first_along
from vicinal._ops.resampling import Resizing, Warping
from vicinal._ops.statistics import extreme

_ROOM = 60  # bits of a sum in fixed point, which leaves some for weights that add up to over 1


def of_resize(step: BackwardStep[Resizing]) -> Gradients:
    (image,), op, g = step.inputs, step.op, step.gradient

    def transposed(axis: int, line: Line) -> Line:
        was = line.count if line.transposes is None else None
        return replace(line, count=image.shape[axis], transposes=was)

    return [Resizing(g.dtype, op.axes, tuple(map(transposed, op.axes, op.lines)))(g)]


def of_warp(step: BackwardStep[Warping]) -> Gradients:
    move, gradients = step.op.move, [_of_image(step) if step.wanted[0] else None]
    if not any(step.wanted[1:]) or step.op.sampler.interpolant.side == 1:
        return gradients
    if step.op.sampler.slope is not None:
        raise NoGradientError("a warp has no second derivative by its positions")
    slopes = [scaled(step.gradient, _slope(step, axis)) for axis in move.order]
    return [*gradients, *([_of_matrix(step, slopes)] if move.is_matrix else slopes)]


def _of_image(step: BackwardStep[Warping]) -> Expr:
    (image, *entries), op, g = step.inputs, step.op, step.gradient
    largest = broadcast(extreme(Masked(applied("absolute", g)), op.axes, "max"), g.shape)
    unit = 2.0 ** (_ROOM - math.prod(op.lengths).bit_length())
    shares = multiply(divide(g, largest), unit)  # NaN, where all are 0, adds nothing
    values = step.parameters if op.move.is_matrix else ()
    if op.move.kind == "fixed":
        entries, values = (
            [mapped(ToFixed(e.dtype), e) for e in entries],
            (*map(in_fixed_point, values),),
        )
    batch = [n if axis not in op.axes else None for axis, n in enumerate(g.shape)]
    entries = [
        broadcast(e, tuple(n or own for n, own in zip(batch, e.shape, strict=True)))
        for e in entries
    ]
    scatter = Scatter(
        I64, g.dtype, op.move, op.sampler, tuple(image.shape[axis] for axis in op.axes)
    )
    sums = over_images(scatter, op.axes, shares, *entries, parameters=[*map(np.ravel, values)])
    return multiply(multiply(converted(sums, g.dtype), 1 / unit), first_along(largest, op.axes))


def _slope(step: BackwardStep[Warping], axis: int) -> Expr:
    """Return the derivative of the result by its position along one of the sampled axes."""
    op = replace(step.op, sampler=replace(step.op.sampler, slope=axis))
    return op(*step.inputs, parameters=step.parameters)


def _of_matrix(step: BackwardStep[Warping], slopes: Sequence[Expr]) -> Expr:
    """Return a table: for each entry, the sum of its row's slopes times its column's index."""
    op, g, table = step.op, step.gradient, step.inputs[1]
    shape, ndim = g.shape, len(op.axes)

    def ramp(axis: int) -> Expr:
        line = np.arange(shape[axis], dtype=g.dtype)
        return filled(g, line.reshape([-1 if each == axis else 1 for each in range(len(shape))]))

    index: list[Any] = [*(ramp(op.axes[axis]) for axis in op.move.order), 1.0]
    if op.move.kind == "perspective":

        def position(row: int) -> Expr:
            places = (
                {op.axes[-2]: row, op.axes[-1]: j} if ndim > 1 else {op.axes[0]: 2 * row + j}
                for j in range(ndim + 1)
            )
            entries = (
                cropped(
                    table,
                    tuple(
                        range(p[a], p[a] + 1) if a in p else range(n)
                        for a, n in enumerate(table.shape)
                    ),
                )
                for p in places
            )
            wide = (broadcast(converted(each, g.dtype), shape) for each in entries)
            return functools.reduce(add, map(multiply, wide, index))

        slopes = [divide(each, position(ndim)) for each in slopes]
        moves = (multiply(slope, position(row)) for row, slope in enumerate(slopes))
        slopes.append(divide(applied("negative", functools.reduce(add, moves)), position(ndim)))
    single = tuple(1 if axis in op.axes else n for axis, n in enumerate(table.shape))
    rows = [
        Joining(g.dtype, op.axes[-1])(*(summed_to(multiply(slope, each), single) for each in index))
        for slope in slopes
    ]
    return Joining(g.dtype, op.axes[-2 if ndim > 1 else -1])(*rows)
