"""Arrays with any strides, and the copies between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import Value, buffer, loop, minimum, parameter
from vicinal._kernels.cpu.vectors import transposed
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.numbers import integer
from vicinal._kernels.parallel import Workers, divide, kernel, vectors
from vicinal._records import frozen

_NAMES = "source", "target"
_SHORT_RUN = 8  # elements; a CPU copies shorter ones along another axis
_RUN, _BLOCK = 4096, (64, 256)  # a CPU's item: columns of a copy; rows and those of a transposition
_UNROLLED = 8  # pixels
_MOST_LANES, _SQUARES = 16, 8  # of a square that is transposed; squares along an item's side


def offsets_of(item: Value, axes: int, names: Sequence[str]) -> list[Value]:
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


def extents(shape: Sequence[int]) -> dict[str, int]:
    return {f"extent{axis}": extent for axis, extent in enumerate(shape)}


def innermost(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Return the axis along which an array's pixels lie closest. Its channels do not count."""
    long = [axis for axis, length in enumerate(shape) if length >= _SHORT_RUN] or [len(shape) - 1]
    return min(reversed(long), key=lambda axis: (strides[axis] == 0, abs(strides[axis])))


@kernel
def _copy(workers: Workers, type: Type, axes: int) -> None:
    """A CPU's item is a block, whose lines stay in the cache until all their pixels are used."""
    size, last = workers.size, axes - 1
    source, target = buffer("source", type), buffer("target", type, writable=True)
    for item in workers.items():
        if workers.threads:
            read, written = offsets_of(item, axes, _NAMES)
            target[written] = source[read]
            continue
        down, along = divide(item, size("across"))
        top, left = down * size("block_rows"), along * size("block_columns")
        read_step, write_step = (size(f"{name}_stride{last}") for name in _NAMES)
        for row in loop(top, minimum(top + size("block_rows"), size("rows"))):
            read, written = offsets_of(row, last, _NAMES)
            right = minimum(left + size("block_columns"), size(f"extent{last}"))
            for x, count in vectors(left, right, _UNROLLED):
                here, there = source + (read + x * read_step), target + (written + x * write_step)
                for i, pixel in enumerate([here[read_step * i] for i in range(count)]):
                    there[write_step * i] = pixel


@kernel
def _transpose_squares(workers: Workers, type: Type, axes: int, lanes: int) -> None:
    """The source is dense along the last axis but one, and the target along the last.

    A square that would overhang is moved back, and so writes some pixels again.
    """
    size, side = workers.size, _SQUARES * lanes
    height, width = size(f"extent{axes - 2}"), size(f"extent{axes - 1}")
    read_step, write_step = size(f"source_stride{axes - 1}"), size(f"target_stride{axes - 2}")
    for item in workers.items():
        rest, column = divide(item, size("across"))
        plane, row = divide(rest, size("down"))
        read, written = offsets_of(plane, axes - 2, _NAMES)
        source = buffer("source", type) + read
        target = buffer("target", type, writable=True) + written
        for top in loop(row * side, minimum(row * side + side, height), lanes):
            for left in loop(column * side, minimum(column * side + side, width), lanes):
                y, x = minimum(top, height - lanes), minimum(left, width - lanes)
                columns = [(source + (y + (x + i) * read_step)).load(lanes) for i in range(lanes)]
                for i, line in enumerate(transposed(columns)):
                    target[(y + i) * write_step + x] = line


def copy(
    source: Strided, target: Strided, shape: Sequence[int], size: int, workers: Workers
) -> Launch:
    """Copy pixels of `size` bytes. A GPU's neighbouring threads go along the last axis."""
    type, axes = integer("u", size), range(len(shape))

    def in_order(order: Sequence[int]) -> dict[str, Any]:
        first, second = (
            replace(a, strides=[a.strides[i] for i in order]) for a in (source, target)
        )
        return (
            first.arguments("source")
            | second.arguments("target")
            | extents([shape[i] for i in order])
        )

    if workers.threads:
        launch = _copy(workers, type, len(axes)).over(math.prod(shape), **in_order(axes))
        return launch._replace(method="strided")

    read, written = inner = [innermost(shape, each.strides) for each in (source, target)]
    outer = [axis for axis in axes if axis not in inner]
    lanes = min(workers.lanes(type), _MOST_LANES)
    is_dense = source.strides[read] == target.strides[written] == 1
    if read != written and is_dense and all(shape[axis] >= lanes for axis in inner):
        side = _SQUARES * lanes
        down, across = (ceil_div(shape[axis], side) for axis in inner)
        squares = math.prod(shape[axis] for axis in outer) * down * across
        launch = _transpose_squares(workers, type, len(axes), lanes).over(
            squares, side**2, down=down, across=across, **in_order(outer + inner)
        )
        return launch._replace(method="squares")

    short = [axis for axis in outer if shape[axis] < _SHORT_RUN]
    order = [*(axis for axis in outer if axis not in short), *[read] * (read != written), *short]
    height, width = _BLOCK if read != written else (_SHORT_RUN if short else 1, _RUN)
    rows, across = math.prod(shape[axis] for axis in order), ceil_div(shape[written], width)
    block = {"rows": rows, "across": across, "block_rows": height, "block_columns": width}
    launch = _copy(workers, type, len(axes)).over(
        ceil_div(rows, height) * across,
        8 * height * min(width, shape[written]),
        **block,
        **in_order([*order, written]),
    )
    return launch._replace(method="strided")
