"""The gradients of operations that only move pixels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from vicinal._ir.access import Pick
from vicinal._ir.regions import whole
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._kernels.remap import Remap, Sampling
from vicinal._ops.global_op import GlobalOp, over_images
from vicinal._ops.gradients.borders import remapped
from vicinal._ops.gradients.reverse import BackwardStep, Gradients
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.indexing import Index, Joining, Stacking, cropped, flipped
from vicinal._ops.statistics import statistic


def summed_to(gradient: Expr, shape: Sequence[int]) -> Expr:
    """The gradient of an image of this shape, which was broadcast along its axes of length 1."""
    axes = tuple(axis for axis, n in enumerate(shape) if n != gradient.shape[axis])
    return statistic("sum", Masked(gradient), axes).pixels if axes else gradient


def of_index(step: BackwardStep[Index]) -> Gradients:
    (image,), picks, g = step.inputs, step.op.picks, step.gradient
    own = {pick.axis: axis for axis, pick in enumerate(picks) if pick.axis is not None}
    g = summed_to(g, [n if axis in own else 1 for axis, n in enumerate(g.shape)])
    counts = tuple(1 if pick.axis is None else g.shape[pick.axis] for pick in picks)
    g = Index(g.dtype, counts, tuple(Pick(own.get(axis)) for axis in range(len(g.shape))))(g)
    each = [*enumerate(zip(image.shape, counts, picks, strict=True))]
    if turned := [axis for axis, (n, count, pick) in each if n == count and pick.step < 0]:
        g = flipped(g, turned)
    parts = {a: Sampling(n, count, p.start, p.step) for a, (n, count, p) in each if n != count}
    return [remapped(g, parts, is_transposed=True)]


def of_stack(step: BackwardStep[Stacking]) -> Gradients:
    g, others = step.gradient, [*map(Pick, range(len(step.inputs[0].shape)))]
    return [Index(g.dtype, g.shape[1:], (Pick(None, i), *others))(g) for i in range(g.shape[0])]


def of_join(step: BackwardStep[Joining]) -> Gradients:
    g, axis = step.gradient, step.op.axis
    ends = itertools.accumulate((each.shape[axis] for each in step.inputs), initial=0)
    box = whole(g.shape)
    return [
        cropped(g, (*box[:axis], range(*e), *box[axis + 1 :])) for e in itertools.pairwise(ends)
    ]


def of_remap(step: BackwardStep[GlobalOp]) -> Gradients:
    g, remap = step.gradient, step.op.algorithm
    assert isinstance(remap, Remap)
    zero, is_transposed = Pixel.of(0, g.dtype), not remap.is_transposed
    back = replace(remap, result=g.dtype, fill=zero, is_transposed=is_transposed)
    return [over_images(back, step.op.axes, g)]
