"""The gradient of a user's stencil, which is another stencil.

A pixel gathers, from each window that reads it, the gradient of the cell that it is there. Costly
steps that many cells' gradients have in common are computed first, as images.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from vicinal._compiler.ir import Type
from vicinal._ir.graph import in_order
from vicinal._ir.regions import Window
from vicinal._kernels.formula.steps import Cell, NumberStep
from vicinal._kernels.job import FusedCall
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._ops.arithmetic import add
from vicinal._ops.elementwise import Fill, mapped
from vicinal._ops.formulas import Evaluation, Read, written
from vicinal._ops.gradients.borders import adjoint
from vicinal._ops.gradients.reverse import BackwardStep, Gradients, NoGradientError, backpropagate
from vicinal._ops.graph import Expr, Program
from vicinal._ops.numbers import Cval

_Offsets: TypeAlias = tuple[int, ...]

MOST_OPERATIONS = 30_000  # in the gradient of one image

_LONGEST_FORMULA = 2000  # operations
_MOST_SHARED, _LEAST_SAVING = 4, 150  # images; and operations, for each to be worth its pass


class _CellTerms:
    """Expressions of the single pixels around an output, and the images that those belong to."""

    def __init__(self, step: BackwardStep[Evaluation]) -> None:
        self._op, self._numbers, self.images = step.op, step.parameters, [*step.inputs]
        self._leaves, self.origin = dict[Any, Expr](), (0,) * len(step.op.window.axes)

    def leaf(self, what: Read | NumberStep | Pixel, dtype: Type) -> Expr:
        return self._leaves.setdefault(what, Expr((1,), dtype, image=what))

    def added(self, image: Expr) -> Expr:
        """The output's own pixel of a further image."""
        self.images.append(image)
        return self.leaf(Read(len(self.images) - 1, self.origin), image.dtype)

    def of_formula(self) -> Expr:
        formula, window, values = self._op.formula, self._op.window, list[Expr]()
        for step in formula.steps:
            if isinstance(step, FusedCall):
                values.append(mapped(step.function, *(values[each] for each in step.arguments)))
            elif isinstance(step, Cell):
                place = np.add(np.unravel_index(step.index, window.shape), window.offsets)
                values.append(
                    self.leaf(Read(step.image, (*place.tolist(),)), formula.images[step.image])
                )
            else:
                type = formula.arrays[step.array][0] if isinstance(step, NumberStep) else step.type
                values.append(self.leaf(step, type))
        return values[-1]

    def moved(self, terms: Sequence[Expr], by: _Offsets) -> list[Expr]:
        """Return the terms of an output that lies so far back. Constants become leaves."""
        new = dict[Expr, Expr]()
        for expr in in_order(terms):
            if isinstance(read := expr.image, Read):
                offsets = tuple(own - step for own, step in zip(read.offsets, by, strict=True))
                new[expr] = self.leaf(Read(read.image, offsets), expr.dtype)
            elif isinstance(expr.op, Fill):
                new[expr] = self.leaf(Pixel(expr.dtype, expr.parameters[0].tobytes()), expr.dtype)
            else:
                new[expr] = expr.op(*map(new.__getitem__, expr.inputs)) if expr.op else expr
        return [new[term] for term in terms]

    def image(self, term: Expr, window: Window, images: Sequence[Expr]) -> Expr:
        """An expression at every pixel, under the border of a window."""
        reads = {each: each.image for each in in_order([term]) if isinstance(each.image, Read)}
        formula, used, shape, offsets = written(term, reads, lambda leaf: leaf.image)
        cvals = dict(enumerate(self._op.cvals))
        op = Evaluation(
            term.dtype,
            replace(window, shape=shape, offsets=offsets),
            replace(formula, arrays=self._op.formula.arrays),
            tuple(cvals.get(index, Cval(0)) for index in used),
        )
        return op(*(images[index] for index in used), parameters=self._numbers)


def of_formula(step: BackwardStep[Evaluation]) -> Gradients:
    terms, window, count = _CellTerms(step), step.op.window, len(step.inputs)
    value = terms.of_formula()
    cells = [
        e for e in in_order([value]) if isinstance(e.image, Read) and step.wanted[e.image.image]
    ]
    found = backpropagate({value: terms.added(step.gradient)}, cells, step.rule)
    parts = {cell.image: each for cell, each in zip(cells, found, strict=True) if each}
    parts = dict(zip(parts, terms.moved([*parts.values()], terms.origin), strict=True))
    parts = (
        _with_shared_steps(terms, window, parts) if any(map(any, window.halo.values())) else parts
    )

    def of_image(index: int) -> Expr | None:
        own = {read.offsets: part for read, part in parts.items() if read.image == index}
        if {*own} <= {terms.origin}:
            return terms.image(own[terms.origin], window, terms.images) if own else None
        groups = [*_in_groups(terms, own)]

        def gather(reflected: Window, *images: Expr) -> Expr:
            ordered = *images[-count:], *images[:-count]
            return functools.reduce(add, (terms.image(each, reflected, ordered) for each in groups))

        return adjoint(gather, window, terms.images[count:], terms.images[:count])

    return [*map(of_image, range(count))]


def _in_groups(terms: _CellTerms, parts: Mapping[_Offsets, Expr]) -> Iterator[Expr]:
    """The gradients of an image's cells, moved to the one pixel and summed a few at a time."""
    ends = [*itertools.accumulate(len(in_order([part])) for part in parts.values())]
    if ends[-1] > MOST_OPERATIONS:
        raise NoGradientError(
            f"a stencil's gradient may have {MOST_OPERATIONS:,} operations, not {ends[-1]:,}: "
            "split the stencil into smaller ones"
        )
    numbered = zip(ends, parts.items(), strict=True)
    for _, group in itertools.groupby(numbered, lambda each: each[0] // _LONGEST_FORMULA):
        yield functools.reduce(add, (terms.moved([part], by)[0] for _, (by, part) in group))


def _with_shared_steps(
    terms: _CellTerms, window: Window, parts: dict[Read, Expr]
) -> dict[Read, Expr]:
    """Greedily, the step whose repetition costs the most becomes an image."""
    for _ in range(_MOST_SHARED):
        exprs = in_order(parts.values())
        uses = Counter(expr for part in parts.values() for expr in in_order([part]))
        below = dict[Expr, int]()  # as a set of bits
        for bit, expr in enumerate(exprs):
            below[expr] = functools.reduce(
                int.__or__, map(below.__getitem__, expr.inputs), 1 << bit
            )
        savings = {expr: (uses[expr] - 1) * (below[expr].bit_count() - 1) for expr in exprs}
        reads = sum(1 << bit for bit, expr in enumerate(exprs) if isinstance(expr.image, Read))
        best = max((e for e in exprs if below[e] & reads), key=savings.__getitem__, default=None)
        if best is None or savings[best] < _LEAST_SAVING:
            break
        changes = {best: terms.added(terms.image(best, window, terms.images))}
        parts = dict(zip(parts, Program((*parts.values(),)).replaced(changes), strict=True))
    return parts
