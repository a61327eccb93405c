"""Two narrow pixels in each 32-bit word: one from either half of an image.

A GPU's instructions and its local memory move whole words, so each then does twice the work. The
lower half is read upside down, which puts its border where the upper half has its own. The kernels
know nothing of this: they get half as many rows, a prologue that joins two pixels, and an epilogue
that parts them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, U32, Type
from vicinal._compiler.language import Value, constant, opaque
from vicinal._devices import Limits
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.access import evaluate
from vicinal._kernels.job import (
    OUTSIDE,
    FusedCall,
    Input,
    Job,
    Launch,
    Operand,
    Planes,
    Positions,
    ceil_div,
)
from vicinal._kernels.method import Method, cheapest
from vicinal._kernels.numbers import bounds
from vicinal._records import frozen

_Work = TypeVar("_Work")

_LEAST_ELEMENTS = 1 << 20  # with fewer, half as many work-groups leave a GPU idle


@frozen
class _UnfoldHalves:
    """The prologue of both halves. Signed pixels are shifted up, which keeps their order."""

    prologue: tuple[FusedCall, ...]
    least: int
    result: Type = U32

    def __call__(self, *values: Value) -> Value:
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        upper, lower = (evaluate(self.prologue, half)[0].cast(I32) - self.least for half in halves)
        # A multiply-add is one step, and leaves the unit that compares and shifts free.
        return upper.cast(U32) + lower.cast(U32) * opaque(constant(1 << 16, U32))


@frozen
class _Part:
    """The epilogue of one half."""

    epilogue: tuple[FusedCall, ...]
    is_lower: bool
    type: Type  # that it takes
    result: Type

    def __call__(self, *values: Value) -> Value:
        word, *operands = values
        half = (word >> 16 if self.is_lower else word & 0xFFFF).cast(I32) + bounds(self.type)[0]
        return evaluate(self.epilogue, [half.cast(self.type), *operands])[0]


def _is_symmetric(margins: NDArray[np.int64]) -> bool:
    return np.array_equal(margins[::-1], np.where(margins == OUTSIDE, OUTSIDE, -margins))


def _upside_down(planes: Planes, rows: int) -> Planes:
    return planes._replace(offset=planes.offset + (rows - 1) * planes.pitch, pitch=-planes.pitch)


def _halved(job: Job, type: Type) -> Job | None:
    """Return a job folded in half, if it has one result of `type` and like borders at both ends."""
    fusion, rows, height = job.fusion, job.rows, ceil_div(job.height, 2)
    if fusion.other_prologues or any(operand.stores for operand in fusion.operands):
        return None
    stop = height + job.halo_y
    if rows.length - rows.stop != rows.start or not rows.start <= stop <= rows.stop:
        return None
    if not decide(_is_symmetric, rows.margins):
        return None

    flipped = [_upside_down(planes, rows.length) for planes in (job.source, *job.inputs)]
    types = fusion.source, *(each.type for each in fusion.inputs)
    kinds = [*map(Input, types, map(job.source.common_pack, flipped))]
    least, count = bounds(type)[0], len(fusion.operands)
    join = FusedCall(_UnfoldHalves(fusion.prologue, least), tuple(range(2 * len(kinds))))
    lower, upper = (
        FusedCall(
            _Part(fusion.epilogue, is_lower, type, fusion.target), (0, *range(at, at + count))
        )
        for is_lower, at in ((True, 1 + count), (False, 1))
    )
    fusion = replace(
        fusion,
        prologue=(join,),
        inputs=(*fusion.inputs, *kinds),
        epilogue=(lower, upper),
        operands=(*fusion.operands * 2, Operand(fusion.target, "by pixel", 1 + 2 * count)),
    )
    operands = (
        _upside_down(each, job.height) if isinstance(each, Planes) else each
        for each in (*job.operands, job.target)
    )
    return replace(
        job,
        fusion=fusion,
        height=height,
        rows=Positions(rows.start, stop, apply(_first, rows.margins, rows.start)),
        fill=(int(job.fill) - least) * 0x10001,
        inputs=(*job.inputs, *flipped),
        operands=(*job.operands, *operands),
    )


def _first(margins: NDArray[Any], count: int) -> NDArray[Any]:
    return margins[:count]


def method(
    methods: Sequence[Method[_Work]],
    in_pairs: Callable[[_Work, Job, Limits], tuple[_Work, Type] | None],
    pays: Callable[[_Work, Job, Limits], bool],
) -> Method[_Work]:
    """The cheapest of `methods`, on both halves at once.

    `in_pairs` gives the same work on words, and the type of its result, if that fits in 16 bits
    and its window is the same upside down.
    """

    def launches(work: _Work, job: Job, limits: Limits) -> list[Launch] | None:
        if not (found := in_pairs(work, job, limits)) or not (halved := _halved(job, found[1])):
            return None
        made = cheapest(methods, found[0], halved, limits)
        return [each._replace(method=f"{each.method}, in halves") for each in made]

    def cost(work: _Work, job: Job, limits: Limits) -> float:
        is_large = pays(work, job, limits) and job.size >= _LEAST_ELEMENTS
        return 0 if is_large else math.inf

    return Method("halves", launches, cost, is_general=False)
