"""The gradients of means that leave pixels out, and of statistics, from their plain formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, F64
from vicinal._kernels.pointwise.validity import Premultiply
from vicinal._ops.arithmetic import add, applied, divide, multiply, scaled, subtract, where
from vicinal._ops.boxes import BoxMean, BoxOp, BoxSum
from vicinal._ops.correlation import Correlation
from vicinal._ops.elementwise import both, converted, everywhere, indicator, mapped, substituted
from vicinal._ops.gradients.reverse import BackwardStep, Gradients, NoGradientError, working_type
from vicinal._ops.graph import Exactly, Expr, Masked
from vicinal._ops.indexing import broadcast
from vicinal._ops.numbers import Cval
from vicinal._ops.statistics import StatisticOp, extreme, statistic
from vicinal._ops.valid_cells import OverValid, ValidCellsOp
from vicinal._ops.variance import LocalStatistic


def of_inside(step: BackwardStep[Any]) -> Gradients:
    """Return the gradients of a mean that leaves out what lies past the edge."""
    return step.through(lambda x: _over_valid(step.op, step.parameters, 1, x, everywhere(x)))


def of_valid_cells(step: BackwardStep[OverValid]) -> Gradients:
    op = step.op
    return step.through(functools.partial(_over_valid, op.op, step.parameters, op.full_weight))


def _over_valid(
    op: ValidCellsOp, parameters: Sequence[Any], full: float, image: Expr, valid: Expr
) -> Expr:
    """The sum of the valid pixels. For a mean, it is scaled up by the weight that they lack."""
    assert isinstance(op, Correlation | BoxOp)
    type, outside = (
        working_type(op.dtype),
        op.cval if isinstance(op, Correlation) else op.element.cval,
    )
    cval, image = outside.value if outside else 0, converted(image, type)
    if valid.dtype == BOOL:
        border, weight = float(outside is not None), indicator(valid, type)
        pixels = substituted(image, valid, 0)
    else:
        border, weight = cval / full, converted(valid, type)
        pixels = mapped(Premultiply(type), image, weight)

    def summed(x: Expr, outside: float) -> Expr:
        if isinstance(op, Correlation):
            return replace(op, dtype=type, cval=Cval(outside))(x, parameters=parameters)
        return BoxSum(type, op.window, Cval(outside), inside_only=False, cells=op.cells)(x)

    total = summed(pixels, cval * border)
    if not op.is_mean:
        return total
    mean = divide(total, summed(weight, border))
    if isinstance(op, BoxOp):
        return mean
    shape = [-1 if axis == op.channel_axis else 1 for axis in range(len(image.shape))]
    return multiply(mean, op.totals(parameters).reshape(shape).astype(type))


def of_exact_value(step: BackwardStep[Exactly]) -> Gradients:
    return None, step.gradient


def of_local_statistic(step: BackwardStep[LocalStatistic | OverValid]) -> Gradients:
    op = step.op.op if isinstance(step.op, OverValid) else step.op
    assert isinstance(op, LocalStatistic)

    def formula(image: Expr, *valid: Expr) -> Expr:
        def applied_to(box: BoxOp, x: Expr) -> Expr:
            return OverValid(F64, box, 1)(x, *valid) if valid else box(x)

        x = converted(image, F64)
        box = BoxMean(F64, op.window, op.cval, op.inside_only, False, cells=op.cells)
        mean = applied_to(box, x)
        squares = applied_to(replace(box, cval=Cval(op.cval.value**2)), multiply(x, x))
        exact = applied_to(replace(op, dtype=F64, kind="variance"), image)
        variance = Exactly(F64)(exact, subtract(squares, multiply(mean, mean)))
        if op.kind != "sauvola":
            return variance if op.kind == "variance" else applied("sqrt", variance)
        k, r = step.parameters
        return multiply(mean, add(multiply(applied("sqrt", variance), k / r), 1 - k))

    return step.through(formula)


def of_statistic(step: BackwardStep[StatisticOp]) -> Gradients:
    (name, axes), (value, image, *masks) = (step.op.name, step.op.axes), step.inputs
    valid, type = both(*masks), step.gradient.dtype

    def everywhere_in(x: Expr) -> Expr:
        return broadcast(converted(x, type), image.shape)

    def of(name: str, x: Expr) -> Expr:
        return everywhere_in(statistic(name, Masked(x, valid), axes).pixels)

    g = everywhere_in(step.gradient)
    if name in ("min", "max"):
        holds = both(valid, applied("equal", converted(image, type), everywhere_in(value)))
        places = _places(image, axes)
        first = broadcast(extreme(Masked(places, holds), axes, "min"), image.shape)
        return None, substituted(g, both(holds, applied("equal", places, first)), 0)
    if name == "percentile":
        raise NoGradientError
    if name != "sum":
        count = math.prod(image.shape[axis] for axis in axes)
        g = scaled(g, divide(1, of("sum", indicator(valid, type))) if valid else 1 / count)
    if name == "std":
        spread, x = everywhere_in(step.result), converted(image, type)
        slope = divide(subtract(x, of("mean", x)), spread)
        g = scaled(g, where(applied("equal", spread, 0), 0, slope))
    return None, substituted(g, valid, 0)


def _places(image: Expr, axes: Sequence[int]) -> Expr:
    """Each pixel's place in C order, among those that differ from it only along some axes."""
    places = indicator(everywhere(image), np.dtype(np.int64))
    for axis in axes:
        line = np.arange(image.shape[axis]).reshape(-1, *(1 for _ in image.shape[axis + 1 :]))
        places = add(multiply(places, image.shape[axis]), line)
    return places
