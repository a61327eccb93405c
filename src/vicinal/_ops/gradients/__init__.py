"""Gradients. Each operation's is written as other operations, and so is fused and tuned like them.

`reverse` walks a graph backwards, and the tables here are all the rules that it knows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from vicinal._kernels.remap import Remap
from vicinal._ops import boxes, correlation, folds, integrals, morphology
from vicinal._ops.elementwise import Detail, Elementwise
from vicinal._ops.formulas import Evaluation
from vicinal._ops.global_op import GlobalOp
from vicinal._ops.gradients import (
    bilateral,
    linear,
    means,
    pointwise,
    resampling,
    reverse,
    selections,
    shapes,
    stencils,
)
from vicinal._ops.gradients.reverse import BackwardStep, Gradients, NoGradientError, Rule
from vicinal._ops.graph import Exactly, Expr
from vicinal._ops.indexing import Index, Joining, Stacking
from vicinal._ops.ordered import OrderedCorrelation
from vicinal._ops.ranks import Rank
from vicinal._ops.resampling import Resizing, Warping
from vicinal._ops.statistics import StatisticOp
from vicinal._ops.valid_cells import OverValid
from vicinal._ops.variance import LocalStatistic
from vicinal._ops.varying import VaryingCorrelation

__all__ = ["NoGradientError", "backpropagate"]

_RULES: Mapping[type, Rule] = {
    Elementwise: pointwise.of_function,
    Detail: pointwise.of_function,
    Evaluation: stencils.of_formula,
    Index: shapes.of_index,
    Stacking: shapes.of_stack,
    Joining: shapes.of_join,
    Resizing: resampling.of_resize,
    Warping: resampling.of_warp,
    Remap: shapes.of_remap,
    StatisticOp: means.of_statistic,
    correlation.Correlation: linear.of_correlation,
    correlation.Gaussian: linear.of_correlation,
    OrderedCorrelation: linear.of_ordered_correlation,
    VaryingCorrelation: linear.of_varying_correlation,
    linear.WeightGradient: linear.of_weight_gradient,
    integrals.Integral: linear.of_integral,
    integrals.RectSums: linear.of_rect_sums,
    linear.CornerSpread: linear.of_corner_spread,
    boxes.BoxSum: linear.of_box,
    boxes.BoxMean: linear.of_box,
    LocalStatistic: means.of_local_statistic,
    Exactly: means.of_exact_value,
    morphology.Extremum: selections.of_extremum,
    morphology.NonFlatExtremum: selections.of_extremum,
    morphology.ExtremumOfSums: selections.of_extremum,
    Rank: selections.of_rank,
    folds.Bilateral: bilateral.of_bilateral,
}
_OVER_VALID_CELLS: Mapping[type, Rule] = {
    correlation.Correlation: means.of_valid_cells,
    correlation.Gaussian: means.of_valid_cells,
    boxes.BoxSum: means.of_valid_cells,
    boxes.BoxMean: means.of_valid_cells,
    LocalStatistic: means.of_local_statistic,
    morphology.Extremum: selections.of_valid_extremum,
    morphology.NonFlatExtremum: selections.of_valid_extremum,
    Rank: selections.of_rank,
    folds.Bilateral: bilateral.of_bilateral,
}


def backpropagate(seeds: Mapping[Expr, Expr], leaves: Sequence[Expr]) -> Gradients:
    """The gradient of each leaf, from those of some results. None: nothing leads back to it."""
    return reverse.backpropagate(seeds, leaves, _by_its_rule)


def _by_its_rule(step: BackwardStep[Any]) -> Gradients:
    if isinstance(op := step.op, OverValid):
        rule = _OVER_VALID_CELLS.get(type(op.op))
    else:
        rule = _RULES.get(type(op.algorithm if isinstance(op, GlobalOp) else op))
    if rule is None:
        raise NoGradientError
    return rule(step)
