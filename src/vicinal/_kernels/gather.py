"""Strided copies and box sums, whose outputs are a plain list, each read from places of its own."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    Value,
    buffer,
    loop,
    minimum,
    parameter,
)
from vicinal._ir.nodes import Gather
from vicinal._ir.regions import Box, sides, volume
from vicinal._ir.tracing import apply
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.numbers import decode, encode, integer, is_float, storage
from vicinal._kernels.parallel import Workers, divide, kernel
from vicinal._records import frozen

SHORT_RUN = 8  # elements; a CPU copies shorter ones along another axis
_RUN, _BLOCK = (1, 4096), (64, 256)  # rows and columns of a CPU's item: in a copy, a transposition


def _offsets(item: Value, axes: int, names: Sequence[str]) -> list[Value]:
    """Where an item lies in each named array. Axis 0 is the outermost."""
    offsets = [parameter(f"{name}_start", I64) for name in names]
    for axis in reversed(range(axes)):
        outer = item // parameter(f"extent{axis}", I64)
        index = item - outer * parameter(f"extent{axis}", I64) if axis else item
        for i, name in enumerate(names):
            offsets[i] += index * parameter(f"{name}_stride{axis}", I64)
        item = outer
    return offsets


@frozen
class Strided:
    """An array in a slot, in elements."""

    slot: Slot | NDArray[Any]
    offset: int
    strides: Sequence[int]

    def arguments(self, name: str) -> dict[str, Any]:
        strides = {f"{name}_stride{axis}": stride for axis, stride in enumerate(self.strides)}
        return {name: self.slot, f"{name}_start": self.offset, **strides}


def _extents(shape: Sequence[int]) -> dict[str, int]:
    return {f"extent{axis}": extent for axis, extent in enumerate(shape)}


@kernel
def _copy(workers: Workers, type: Type, axes: int, block: tuple[int, int]) -> None:
    """A CPU's item is a block, whose lines stay in the cache until all their pixels are used."""
    names, last = ("source", "target"), axes - 1
    source, target = buffer("source", type), buffer("target", type, writable=True)
    for item in workers.items():
        if workers.threads:
            read, written = _offsets(item, axes, names)
            target[written] = source[read]
            continue
        top, left = map(operator.mul, divide(item, workers.size("across")), block)
        width, (read_step, write_step) = (
            workers.size(f"extent{last}"),
            (workers.size(f"{name}_stride{last}") for name in names),
        )
        for row in loop(top, minimum(top + block[0], workers.size("rows"))):
            read, written = _offsets(row, last, names)
            for x in loop(left, minimum(left + block[1], width)):
                target[written + x * write_step] = source[read + x * read_step]


def copy(
    source: Strided,
    target: Strided,
    shape: Sequence[int],
    size: int,
    workers: Workers,
    block: tuple[int, int] = _RUN,
) -> Launch:
    """Copy pixels of `size` bytes between arrays with any strides."""
    rows, block = math.prod(shape[:-1]), (1, 1) if workers.threads else block
    across, weight = ceil_div(shape[-1], block[1]), block[0] * min(block[1], shape[-1])
    arguments = source.arguments("source") | target.arguments("target") | _extents(shape)
    launch = _copy(workers, integer("u", size), len(shape), block).over(
        ceil_div(rows, block[0]) * across, 8 * weight, rows=rows, across=across, **arguments
    )
    return launch._replace(method="strided")


def transpose(
    source: Strided, target: Strided, shape: Sequence[int], size: int, workers: Workers
) -> Launch:
    """Copy between arrays whose axes nest differently."""
    if shape[-1] < SHORT_RUN and not workers.threads:
        order = sorted(range(len(shape)), key=shape.__getitem__)
        source, target = (
            replace(a, strides=[a.strides[i] for i in order]) for a in (source, target)
        )
        shape = [shape[i] for i in order]
    return copy(source, target, shape, size, workers, _BLOCK)


@kernel
def _rect_sums(workers: Workers, type: Type, count: int, axes: int) -> None:
    """Axis 0 counts the boxes, each of which has `count` corners."""
    stored = storage(type) if is_float(type) else integer("u", type.itemsize)
    for item in workers.items():
        place, box, written = _offsets(item, axes, ("table", "corners", "target"))
        table, corners = buffer("table", stored) + place, buffer("corners", I64) + box
        values = [table[corners[i]] for i in range(count)]
        if is_float(type):
            values = [decode(value, type) for value in values]
        while len(values) > 1:  # unsigned, so a table that has wrapped still gives true sums
            values = [high - low for low, high in zip(values[::2], values[1::2], strict=True)]
        result = encode(values[0], type) if is_float(type) else values[0]
        buffer("target", stored, writable=True)[written] = result


class CornerSums(Gather):
    """The sums of boxes, each from its corners in a summed-area table."""

    title = "sums of boxes from their corners"

    def launch(self, table: Strided, target: Strided, box: Box, workers: Workers) -> Launch:
        """Do a box of the result. `table` starts at its first batch, and has the table's axes."""
        count = self.indices.shape[1]
        offsets = apply(np.dot, self.indices, [table.strides[axis] for axis in self.axes])
        batch = [stride for axis, stride in enumerate(table.strides) if axis not in self.axes]
        corners = Strided(offsets, box[0].start * count, [count, *[0] * len(batch)])
        arguments = replace(table, strides=[0, *batch]).arguments("table")
        arguments |= corners.arguments("corners") | target.arguments("target")
        sums = _rect_sums(workers, self.dtype, count, len(box))
        launch = sums.over(volume(box), 8, **_extents(sides(box)), **arguments)
        return launch._replace(method="strided")
