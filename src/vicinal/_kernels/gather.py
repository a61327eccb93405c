"""Strided copies and box sums, whose outputs are a plain list, each read from places of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    group_id,
    loop,
    minimum,
    parameter,
    repeating,
    task_id,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._ir.nodes import Gather
from vicinal._ir.regions import Box, sides
from vicinal._ir.tracing import apply
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.numbers import decode, encode, integer, is_float, storage
from vicinal._records import frozen

SHORT_RUN = 8  # elements; a CPU copies shorter ones along another axis
_TASK = 4096  # items
_BLOCK = 64, 256  # rows and columns of a CPU's task in a transposition


def _threads(limits: Limits) -> int:
    """The size of a work-group, or 0 on a CPU."""
    return group_size(limits) if limits.group_threads else 0


def _items(threads: int) -> Iterator[Value]:
    count = parameter("count", I64)
    if threads:
        item = group_id(0).cast(I64) * threads + thread_id().cast(I64)
        with when(item < count):
            yield item
    else:
        yield from loop(task_id() * _TASK, minimum(task_id() * _TASK + _TASK, count))


def _offsets(item: Value, axes: int, names: Sequence[str]) -> list[Value]:
    """Where an item lies in each named array. Axis 0 is the outermost."""
    offsets = [parameter(f"{name}_offset", I64) for name in names]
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
        return {name: self.slot, f"{name}_offset": self.offset, **strides}


def _launch(
    kernel: CopyKernel | BoxSumsKernel, shape: Sequence[int], arguments: dict[str, Any]
) -> Launch:
    count = math.prod(shape)
    extents = {f"extent{axis}": extent for axis, extent in enumerate(shape)}
    grid = ceil_div(count, kernel.threads or _TASK), 1, 1
    return Launch(kernel, grid, {"count": count, **extents, **arguments}, method="strided")


@frozen
class CopyKernel:
    type: Type
    axes: int
    threads: int

    @property
    def name(self) -> str:
        return f"copy_{self.axes}d_{self.type.name}"

    def write(self) -> None:
        names, last = ("source", "target"), self.axes - 1
        source, target = buffer("source", self.type), buffer("target", self.type, writable=True)
        if self.threads:
            for item in _items(self.threads):
                read, written = _offsets(item, self.axes, names)
                target[written] = source[read]
            return
        # A CPU divides once for each run along the last axis.
        first, width = Variable("first", task_id() * _TASK), parameter(f"extent{last}", I64)
        stop = minimum(first.value + _TASK, parameter("count", I64))
        with repeating(lambda: first.value < stop):
            read, written = _offsets(first.value, self.axes, names)
            count = minimum(width - first.value % width, stop - first.value)
            steps = [parameter(f"{name}_stride{last}", I64) for name in names]
            for i in loop(0, count):
                target[written + i * steps[1]] = source[read + i * steps[0]]
            first.value += count


def copy(
    source: Strided, target: Strided, shape: Sequence[int], size: int, limits: Limits
) -> Launch:
    kernel = CopyKernel(integer("u", size), len(shape), _threads(limits))
    return _launch(kernel, shape, source.arguments("source") | target.arguments("target"))


@frozen
class TransposeKernel:
    """A CPU's copy in blocks, whose lines stay in the cache until all their pixels are used."""

    type: Type
    axes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"transpose_{self.axes}d_{self.type.name}"

    def write(self) -> None:
        names, last = ("source", "target"), self.axes - 1
        source, target = buffer("source", self.type), buffer("target", self.type, writable=True)
        width, across = parameter(f"extent{last}", I64), parameter("across", I64)
        top, left = task_id() // across * _BLOCK[0], task_id() % across * _BLOCK[1]
        steps = [parameter(f"{name}_stride{last}", I64) for name in names]
        for row in loop(top, minimum(top + _BLOCK[0], parameter("count", I64) // width)):
            read, written = _offsets(row * width + left, self.axes, names)
            for i in loop(0, minimum(width - left, _BLOCK[1])):
                target[written + i * steps[1]] = source[read + i * steps[0]]


def transpose(
    source: Strided, target: Strided, shape: Sequence[int], size: int, limits: Limits
) -> Launch:
    """A copy between arrays whose axes nest differently."""
    if limits.group_threads:
        return copy(source, target, shape, size, limits)
    if shape[-1] < SHORT_RUN:
        order = sorted(range(len(shape)), key=shape.__getitem__)
        source, target = (
            replace(a, strides=[a.strides[i] for i in order]) for a in (source, target)
        )
        shape = [shape[i] for i in order]
    launch = copy(source, target, shape, size, limits)
    across = ceil_div(shape[-1], _BLOCK[1])
    return launch._replace(
        kernel=TransposeKernel(integer("u", size), len(shape)),
        grid=(across * ceil_div(math.prod(shape[:-1]), _BLOCK[0]), 1, 1),
        arguments=launch.arguments | {"across": across},
    )


@frozen
class BoxSumsKernel:
    """Sums boxes from the corners of a summed-area table. Axis 0 counts the boxes."""

    type: Type
    corners: int
    axes: int
    threads: int

    @property
    def name(self) -> str:
        return f"rect_sums_{self.type.name}"

    def write(self) -> None:
        stored = storage(self.type) if is_float(self.type) else integer("u", self.type.itemsize)
        for item in _items(self.threads):
            place, box, written = _offsets(item, self.axes, ("table", "corners", "target"))
            table, corners = buffer("table", stored) + place, buffer("corners", I64) + box
            values = [table[corners[i]] for i in range(self.corners)]
            if is_float(self.type):
                values = [decode(value, self.type) for value in values]
            while len(values) > 1:  # unsigned, so a table that has wrapped still gives true sums
                values = [high - low for low, high in zip(values[::2], values[1::2], strict=True)]
            result = encode(values[0], self.type) if is_float(self.type) else values[0]
            buffer("target", stored, writable=True)[written] = result


class CornerSums(Gather):
    """The sums of boxes, each from its corners in a summed-area table."""

    title = "sums of boxes from their corners"

    def launch(self, table: Strided, target: Strided, box: Box, limits: Limits) -> Launch:
        """Do a box of the result. `table` starts at its first batch, and has the table's axes."""
        count = self.indices.shape[1]
        offsets = apply(np.dot, self.indices, [table.strides[axis] for axis in self.axes])
        batch = [stride for axis, stride in enumerate(table.strides) if axis not in self.axes]
        corners = Strided(offsets, box[0].start * count, [count, *[0] * len(batch)])
        arguments = replace(table, strides=[0, *batch]).arguments("table")
        arguments |= corners.arguments("corners") | target.arguments("target")
        kernel = BoxSumsKernel(self.dtype, count, len(box), _threads(limits))
        return _launch(kernel, sides(box), arguments)
