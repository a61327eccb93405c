"""Keeps the results of global steps while a viewer asks for one plane after another."""

from __future__ import annotations

import math
import threading
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api import evaluation
from vicinal._io import File
from vicinal._ir.regions import Box, cut_at, region_of, slices
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import Index, parse_index
from vicinal._runtime.budget import Budget
from vicinal._runtime.storage import RegionSource

_LEAST_PIXELS = 1 << 18  # of a batch that are computed together

_KEPT = weakref.WeakKeyDictionary[Expr, "_Kept"]()


def is_plane(expr: Expr) -> bool:
    """Whether a step picks one plane of several, perhaps with its colours."""
    if not isinstance(expr.op, Index):
        return False
    own, all = ([n for n in each.shape if n > 1] for each in (expr, *expr.inputs))
    return len(own) < len(all) and len(own) == 2 + (len(own) == 3 and own[-1] <= 4)


def remembering(program: Program, asked: str | None, budget: Budget) -> Program:
    """Return a program whose last global steps are kept for as long as their lazy image is."""
    if budget.is_firm or not all(isinstance(i, np.ndarray | File) for i in program.images):
        return program
    changes, reached = {}, {*program.outputs}
    for expr in (each for each in reversed(program.exprs) if each in reached):
        if not (axes := _global_axes(expr)):
            reached.update(expr.inputs)
            continue
        state = asked, *map(_fingerprint, Program((expr,)).images)
        if (kept := _KEPT.get(expr)) is None or kept.state != state:
            kept = _KEPT[expr] = _Kept(expr, axes, state, asked, budget)
        changes[expr] = Expr(expr.shape, expr.dtype, image=kept)
    return Program((*program.replaced(changes),)) if changes else program


def _global_axes(expr: Expr) -> set[int]:
    is_alike = expr.inputs and len(expr.shape) == len(expr.inputs[0].shape) and all(expr.shape)
    halo = expr.op.halo if expr.op and is_alike else {}
    return {axis for axis, reach in halo.items() if math.inf in reach}


def _fingerprint(image: NDArray[Any] | File) -> int:
    """An array may have been edited since the last plane, but a file may not."""
    if isinstance(image, File):
        image.check_unchanged()
        return 0
    checksum = 0
    for part in np.nditer(image, ["external_loop", "buffered", "zerosize_ok"], buffersize=1 << 18):
        checksum = zlib.crc32(np.asarray(part).tobytes(), checksum)
    return checksum


class _Kept(RegionSource):
    """The result of a global step. Each image of its batch is computed when it is first read."""

    memory = 0

    def __init__(
        self, expr: Expr, axes: set[int], state: Hashable, asked: str | None, budget: Budget
    ) -> None:
        self.shape, self.dtype, self.chunk_shape = expr.shape, expr.dtype, (1,) * len(expr.shape)
        # A copy, as the step itself is the weak key to all this.
        self._expr = Expr(expr.shape, expr.dtype, expr.op, expr.inputs, expr.parameters)
        self.state, self._asked, self._budget = state, asked, budget
        self._results, self._lock = OrderedDict[Box, Expr](), threading.Lock()
        self._sides = [n if axis in axes else 1 for axis, n in enumerate(expr.shape)]
        size = math.prod(expr.inputs[0].shape[axis] for axis in axes)
        if batch := [axis for axis in range(len(expr.shape)) if axis not in axes]:
            self._sides[batch[-1]] = max(_LEAST_PIXELS // max(size, 1), 1)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        for part in cut_at(box, dict(enumerate(self._sides))):
            starts = (
                span.start // side * side for span, side in zip(part, self._sides, strict=True)
            )
            cell = tuple(
                range(start, min(start + side, length))
                for start, side, length in zip(starts, self._sides, self.shape, strict=True)
            )
            with self._lock:
                wanted = _cut(self._result(cell), slices(part, region_of(cell)))
            (into[slices(part, region_of(box))],) = evaluation.compute(wanted, "cpu", self._budget)

    def _result(self, cell: Box) -> Expr:
        if (result := self._results.pop(cell, None)) is None:
            size = math.prod(self._sides) * self.dtype.itemsize
            while self._results and 2 * size * (len(self._results) + 1) > self._budget.bytes:
                self._results.popitem(last=False)
            program = _cut(self._expr, slices(cell))
            (pixels,) = evaluation.persisted(program, self._asked, self._budget)
            result = Expr(program.outputs[0].shape, self.dtype, image=pixels)
        self._results[cell] = result
        return result


def _cut(expr: Expr, index: Any) -> Program:
    return Program((Index(expr.dtype, *parse_index(index, expr.shape))(expr),))
