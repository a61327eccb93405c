"""The gradients of minima, maxima and ranks.

Each result's goes to one pixel: of those in its window that hold the value, the first in C order of
the image. The forward pass notes nothing, and that pixel is found again from the result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, I64, Type
from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node, Slice
from vicinal._ir.regions import Window
from vicinal._ir.tracing import apply, static
from vicinal._kernels.correlation.weight_sums import WeightSums
from vicinal._kernels.fold.arithmetic import Arithmetic
from vicinal._kernels.fold.node import Fold
from vicinal._kernels.fold.selection import Winner, Winnings
from vicinal._kernels.job import Planes
from vicinal._kernels.numbers import bounds, float_accumulator
from vicinal._kernels.pointwise.derivatives import FlatIndex
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._kernels.stencil import as_tables
from vicinal._ops.arithmetic import applied
from vicinal._ops.elementwise import converted, substituted
from vicinal._ops.global_op import over_images
from vicinal._ops.gradients.reverse import BackwardStep, Gradients, working_type
from vicinal._ops.graph import Expr, Op
from vicinal._ops.morphology import Element, Extremum, NonFlatExtremum
from vicinal._ops.ranks import Rank
from vicinal._ops.valid_cells import OverValid
from vicinal._records import frozen

_STEPS = 4  # instructions for each cell
_LARGEST_WHOLE = 25  # cells of a rectangle; a larger one is taken an axis at a time


def of_rank(step: BackwardStep[Rank | OverValid]) -> Gradients:
    op, (image, *valid) = step.op.op if isinstance(step.op, OverValid) else step.op, step.inputs
    assert isinstance(op, Rank)
    result, exact = step.result, replace(op, dtype=image.dtype)
    if result.dtype != image.dtype:
        result = OverValid(image.dtype, exact, 1)(image, *valid) if valid else exact(image)
    pixels = substituted(image, next(iter(valid), None), math.nan)
    return [_to_winners(op.element, step.gradient, pixels, result)]


def of_valid_extremum(step: BackwardStep[OverValid]) -> Gradients:
    op, parameters = step.op.op, step.parameters
    assert isinstance(op, Extremum)
    losing = math.inf if op.operation == "min" else -math.inf

    def plain(image: Expr, valid: Expr, *heights: Expr) -> Expr:
        pixels = converted(image, float_accumulator(image.dtype, op.dtype))
        return op(substituted(pixels, valid, losing), *heights, parameters=parameters)

    return step.through(plain)


def of_extremum(step: BackwardStep[Extremum]) -> Gradients:
    op, (image, *tables) = step.op, step.inputs
    is_flat = not (tables or step.parameters)
    element, times = op.merged(image.shape) if is_flat else (op.element, op.times)
    once = replace(op, element=element, times=1)

    def repeated(x: Expr, *heights: Expr) -> Expr:
        for dtype in [image.dtype] * (times - 1) + [op.dtype]:
            x = replace(once, dtype=dtype)(x, *heights, parameters=step.parameters)
        return x

    if times > 1:
        return step.through(repeated)
    type = image.dtype if is_flat else float_accumulator(image.dtype, op.dtype)
    once = replace(once, dtype=type)
    result = step.result if op.dtype == type else once(*step.inputs, parameters=step.parameters)
    if not is_flat:
        return _with_heights(step, result)
    if element.footprint.mask is None and math.prod(element.window.shape) > _LARGEST_WHOLE:
        return [_by_axes(once, step.gradient, image, result)]
    return [_to_winners(element, step.gradient, image, result)]


def _to_winners(element: Element, g: Expr, image: Expr, result: Expr) -> Expr:
    type, names_places = (
        working_type(image.dtype),
        element.window.border not in ("constant", "wrap"),
    )
    pixels, results = converted(image, type), converted(result, type)
    winners = _Winners(_name_type(element, image, names_places), element, names_places)
    return _WinningsOp(g.dtype, winners)(g, winners(pixels, results))


def _by_axes(op: Extremum, g: Expr, image: Expr, result: Expr) -> Expr:
    """The first row that holds the value, and then the first pixel in it."""
    window, _, cval = op.element
    lines = [window.along([axis]) for axis in reversed(window.axes)]
    outside = None if window.border == "constant" else cval
    elements, images = [Element(each, Footprint(each.shape), outside) for each in lines], [image]
    for element in elements[:-1]:
        images.append(replace(op, element=element)(images[-1]))
    for element, each in zip(reversed(elements), reversed(images), strict=True):
        g, result = _to_winners(element, g, each, result), each
    return g


def _with_heights(step: BackwardStep[Extremum], result: Expr) -> Gradients:
    op, g, (image, *tables), type = step.op, step.gradient, step.inputs, result.dtype
    is_negated = isinstance(op, NonFlatExtremum) and op.operation == "min"
    terms = [converted(applied("negative", each) if is_negated else each, type) for each in tables]
    fixed = [each.astype(type) * type.type(-1 if is_negated else 1) for each in step.parameters]

    def winners(names_places: bool) -> tuple[_Winners, Expr]:
        own = _Winners(_name_type(op.element, image, names_places), op.element, names_places)
        return own, own(converted(image, type), result, *terms, parameters=fixed)

    kind, names = winners(op.element.window.border not in ("constant", "wrap"))
    of_image = _WinningsOp(g.dtype, kind)(g, names)
    if not tables:
        return [of_image]
    cells, window = op.element.footprint.cells, op.element.window
    axes = tuple(a for a, n in enumerate(tables[0].shape) if n == 1 or a in window.axes)
    numbers = tuple(np.where(cells.ravel(), cells.cumsum(), -1).tolist())
    sums = WeightSums(g.dtype, tuple(tables[0].shape[axis] for axis in axes), numbers)
    total = over_images(sums, axes, g, winners(False)[1] if kind.names_places else names)
    return of_image, applied("negative", total) if is_negated else total


def _name_type(element: Element, image: Expr, names_places: bool) -> Type:
    return _order_type(element.window, image.shape) if names_places else I32


def _order_type(window: Window, shape: Sequence[int]) -> Type:
    return I32 if math.prod(shape[axis] for axis in window.axes) < bounds(I32)[1] - 1 else I64


def _order(image: Node, window: Window) -> Node:
    """Each pixel's place in C order of its image. Earlier batch axes share one such plane."""
    shape, type = static(image.shape), _order_type(window, image.shape)
    picks = tuple(Pick(axis if axis >= window.axes[0] else None) for axis in range(len(shape)))
    lengths = tuple(1 if pick.axis is None else shape[pick.axis] for pick in picks)
    plane, terms, step = Slice(lengths, image.dtype, (image,), picks), [], 1
    for axis in reversed(window.axes):
        line = np.arange(shape[axis], dtype=type) * step
        terms.append(
            plane.constant(line.reshape([-1 if a == axis else 1 for a in range(len(shape))]))
        )
        step *= shape[axis]
    return Slice(image.shape, type, (plane.map(FlatIndex(type), *terms),), picks)


def _fold(
    arithmetic: Arithmetic,
    window: Window,
    offsets: NDArray[np.intp],
    images: Sequence[tuple[Node, float]],
    tables: Sequence[Node] = (),
    **arguments: Any,
) -> Fold:
    """Return a fold over the output's own place and some others. Each image has its fill."""
    offsets = np.vstack([np.zeros_like(offsets[0]), offsets])
    corner, sides = offsets.min(0), tuple((np.ptp(offsets, axis=0) + 1).tolist())
    window = replace(window, shape=sides, offsets=tuple(corner.tolist()))
    listed = np.ravel_multi_index(tuple((offsets - corner).T), sides)
    nodes, (fill, *fills) = [node for node, _ in images], [fill for _, fill in images]
    common = nodes[0].shape, arithmetic.result, (*nodes, *tables), window, fill
    own = arithmetic, arithmetic.name, listed, arguments
    return Fold(*common, *own, other_fills=tuple(fills), steps=_STEPS, table_count=len(tables))


@frozen
class _Winners(Op):
    """Each window's winner, from the pixels, the results and any terms that were added.

    A winner is named by its place in the image, or by its number among the element's cells.
    """

    element: Element
    names_places: bool

    def lower(self, *operands: Any) -> Node:
        (image, results, *terms), (window, footprint, cval) = operands, self.element
        outside = cval.value if cval and terms else math.nan  # its height has a gradient too
        images, order = [(image, outside), (results, 0)], None
        if window.border != "constant" or not math.isnan(outside):
            order = (places := _order(image, window)).dtype
            images.append((places, bounds(order)[1]))
        tables = as_tables(each for each in terms if isinstance(each, Node))
        arguments = {"height_at": np.append(0, np.flatnonzero(footprint.cells)).astype(I32)}
        if terms and not tables:
            arguments |= Planes(apply(np.ascontiguousarray, terms[0]), 0, 0, 0).arguments("table0")
        winner = Winner(image.dtype, order, self.names_places, bool(terms))
        offsets = np.argwhere(footprint.cells) + window.offsets
        return _fold(winner, window, offsets, images, tables, **arguments)


@frozen
class _WinningsOp(Op):
    """What each pixel has won, from the results' gradients and their winners."""

    winners: _Winners

    def lower(self, *operands: Any) -> Node:
        (g, winners), (window, footprint, _) = operands, self.winners.element
        offsets, images = np.argwhere(footprint.cells) + window.offsets, [(g, 0), (winners, -1)]
        if not self.winners.names_places:
            return _fold(Winnings(self.dtype, None), window, -offsets, images)
        # A pixel lies no further from an output than any place outside that it stands in for.
        lengths = [int(g.shape[axis]) - 1 for axis in window.axes]
        reach = np.minimum(np.abs(offsets).max(0), lengths)
        offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
        images.append((_order(g, window), 0))
        inside = replace(window, border="constant")
        return _fold(Winnings(self.dtype, winners.dtype), inside, offsets, images)
