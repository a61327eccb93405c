"""The padded layout in which values propagate, and the loops into it and out of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from vicinal._compiler.ir import BOOL, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    minimum,
    otherwise,
    repeating,
    select,
    when,
)
from vicinal._forks import cached_property
from vicinal._ir.regions import Offset, neighbours
from vicinal._kernels.global_node import Batch
from vicinal._kernels.job import Launch, Slot, Workspace, ceil_div, round_up
from vicinal._kernels.parallel import Dense, LoopKernel, Workers, divide, fill, vectors, workspace
from vicinal._records import frozen

ALIGNMENT = 32  # elements: the longest vector
_PIECE = 4096
EACH = 4  # cells of a GPU's thread


@frozen
class Neighbourhood:
    ndim: int
    connectivity: int

    @cached_property
    def steps(self) -> list[Offset]:
        """The steps to the neighbours.

        Those along a row come last, so that a CPU can leave the others out of its inner loop.
        """
        return sorted(neighbours(self.ndim, self.connectivity), key=lambda step: step[:2] == (0, 0))

    def distances(self, workers: Workers) -> list[Value]:
        """Return how far away each neighbour lies in memory, within a kernel."""
        plane, pitch = workers.size("plane"), workers.size("pitch")
        return [plane * z + pitch * y + x for z, y, x in self.steps]


@frozen
class Grid:
    """A batch with its sentinels, between two margins of them."""

    batch: Batch

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image. Long rows are whole vectors."""
        *outer, width = (length + 1 for length in self.batch.shape)
        return *outer, round_up(width, ALIGNMENT) if width > 4 * ALIGNMENT else width

    @property
    def strides(self) -> tuple[int, int]:
        """The strides of a plane and of a row. Along an axis that the image lacks they are 0."""
        shape = self.shape
        return math.prod(shape[1:]) * (len(shape) > 2), shape[-1] * (len(shape) > 1)

    @property
    def margin(self) -> int:
        return round_up(sum(self.strides) + 1, ALIGNMENT) + ALIGNMENT

    @property
    def inner(self) -> int:
        """The elements between the margins."""
        return round_up(self.batch.count * math.prod(self.shape), ALIGNMENT)

    @property
    def size(self) -> int:
        return self.inner + 2 * self.margin

    @cached_property
    def workers(self) -> Workers:
        return self.batch.workers(self.size)

    @property
    def arguments(self) -> dict[str, Any]:
        padded = dict(zip(("layers", "rows", "columns"), (1, 1, *self.shape)[-3:], strict=True))
        plane, pitch = self.strides
        sizes = {"margin": self.margin, "inner": self.inner, "size": self.size}
        return {
            "images": self.batch.count,
            "plane": plane,
            "pitch": pitch,
            **padded,
            **sizes,
            **self.batch.sides,
        }

    def workspace(self, name: str, type: Type) -> Workspace:
        return workspace(name, type, self.size)

    def fill_margins(self, slot: Slot, type: Type, value: int) -> Iterator[Launch]:
        for start in (0, self.margin + self.inner):
            yield fill(self.workers, Dense(slot, start), type, self.margin, value)

    def over_cells(self, kernel: LoopKernel, **arguments: Any) -> Launch:
        """The launch of a kernel that loops over `cells`."""
        if self.workers.threads:
            return self.over_inner(kernel, **arguments)
        return kernel.over(ceil_div(self.inner, _PIECE), _PIECE, **self.arguments, **arguments)

    def over_inner(self, kernel: LoopKernel, **arguments: Any) -> Launch:
        """The launch of a kernel that loops over `inner`."""
        if self.workers.threads:
            return kernel.over_several(EACH, self.inner, **self.arguments, **arguments)
        return kernel.over_rows(1, self.inner, **self.arguments, **arguments)


def inner(workers: Workers, array: Pointer, lanes: int) -> Iterator[tuple[Value, Value]]:
    """The place of each vector between the margins, with what an array holds there."""
    margin = workers.size("margin")
    entries = array + margin
    if workers.threads:
        found = workers.several_items(EACH, entries.__getitem__)
    else:
        found = ((x, (entries + x).load(count)) for _, x, count in workers.cells(lanes))
    return ((margin + x, entry) for x, entry in found)


def _locate(workers: Workers, ndim: int, cell: Value) -> tuple[Value, Value, Value]:
    """A cell's pixel, and how many pixels and how many cells its row has from there on."""
    size = workers.size
    rest, x = divide(cell, size("columns"))
    pixel, stride, is_real = x, size("width"), constant(True, BOOL)
    for padded, real in [("rows", "height"), ("layers", "depth")][: ndim - 1]:
        rest, place = divide(rest, size(padded))
        is_real &= place < size(real)
        pixel, stride = pixel + place * stride, stride * size(real)
    is_real &= (rest < size("images")) & (x < size("width"))
    return pixel + rest * stride, select(is_real, size("width") - x, 0), size("columns") - x


def cells(workers: Workers, ndim: int, lanes: int) -> Iterator[tuple[Value, Value | None, int]]:
    """Each vector between the margins: its place, its pixel unless it is a sentinel, its lanes."""
    margin = workers.size("margin")

    def of_thread(cell: Value) -> Iterator[tuple[Value, Value | None, int]]:
        pixel, pixels, _ = _locate(workers, ndim, cell)
        with when(pixels > 0):
            yield margin + cell, pixel, 1
        with otherwise():
            yield margin + cell, None, 1

    def of_task(piece: Value) -> Iterator[tuple[Value, Value | None, int]]:
        cell = Variable("cell", piece * _PIECE)
        stop = minimum(cell.value + _PIECE, workers.size("inner"))
        with repeating(lambda: cell.value < stop):
            pixel, *counts = _locate(workers, ndim, first := cell.value)
            middle, end = (minimum(first + count, stop) for count in counts)
            yield from (
                (margin + x, pixel + (x - first), n) for x, n in vectors(first, middle, lanes)
            )
            yield from ((margin + x, None, n) for x, n in vectors(middle, end, lanes))
            cell.value = end

    if workers.threads:
        for cell, _ in workers.several_items(EACH, lambda _: None):
            yield from of_thread(cell)
    else:
        for piece in workers.items():
            yield from of_task(piece)
