"""Pads an image or picks its pixels, and sums them back where they came from, as a gradient does.

Every output gathers its sources in a fixed order. Along each axis a table lists those, and has one
row for all the interior.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    constant,
    loop,
    maximum,
    otherwise,
    parameter,
    select,
    when,
)
from vicinal._ir.regions import Border, extend
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, array, divide, kernel
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._records import frozen


class Sampling(NamedTuple):
    """`count` places along an axis of `length` pixels. Past its ends, the border rule holds."""

    length: int
    count: int  # type: ignore[assignment]
    start: int = 0
    step: int = 1
    border: Border = "constant"

    def pairs(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The samples that take a pixel, and those pixels."""
        samples = np.arange(self.count)
        places = self.start + self.step * samples
        pixels = extend(self.border, places, self.length)
        exists = (pixels == places) | (self.border != "constant")
        return samples[exists], pixels[exists]


@frozen
class Remap(Algorithm):
    """The samples along up to three axes, or if `is_transposed` the sum of each pixel's samples."""

    title, cost = "samples", 1.0

    samplings: tuple[Sampling, ...]
    is_transposed: bool
    fill: Pixel  # where an output has no source

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(each.length if self.is_transposed else each.count for each in self.samplings)

    def commands(self, batch: Batch) -> Iterable[Command]:
        samplings = (Sampling(1, 1), Sampling(1, 1), *self.samplings)[-3:]
        depth, height, width = lengths = (1, 1, *self.lengths(batch.shape))[-3:]
        rows, type = batch.count * depth * height, storage(self.result)
        workers, arguments = batch.workers(rows * width), dict[str, Any](batch.sides)
        for name, sampling, length in zip("zyx", samplings, lengths, strict=True):
            outputs, sources = sampling.pairs()[:: -1 if self.is_transposed else 1]
            table = _table(outputs, sources, length, workers.integer)
            arguments |= {f"{name}_{key}": value for key, value in table.items()}
        yield _remap(workers, type).over_rows(
            rows,
            width,
            source=batch.inputs[0],
            target=batch.target,
            fill=np.frombuffer(self.fill.bits, type),
            **arguments,
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


def _table(outputs: NDArray[Any], sources: NDArray[Any], length: int, type: Type) -> dict[str, Any]:
    """How far from each output its sources lie. The longest run of equal rows is one row."""
    order, counts = np.argsort(outputs, kind="stable"), np.bincount(outputs, minlength=length)
    distances, starts = np.append((sources - outputs)[order], 0), np.cumsum(counts) - counts
    repeats = (counts[1:] == 1) & (counts[:-1] == 1) & (np.diff(distances[starts]) == 0)
    edges = np.flatnonzero(np.concatenate([[True], ~repeats, [True]]))
    first, stop = edges[np.diff(edges).argmax() :][:2].tolist()
    kept = np.delete(counts, np.s_[first + 1 : stop])
    skipped = np.s_[starts[first] + 1 : starts[first] + stop - first]
    return {
        "length": length,
        "first": first,
        "stop": stop,
        "starts": np.cumsum([0, *kept], dtype=type),
        "distances": np.delete(distances, skipped).astype(type),
    }


class _Sources:
    """The sources of one output along an axis, within a kernel."""

    def __init__(self, workers: Workers, name: str, index: Value) -> None:
        first, stop = workers.size(f"{name}_first"), workers.size(f"{name}_stop")
        row = select(index < first, index, maximum(index - (stop - 1 - first), first))
        starts = buffer(f"{name}_starts", workers.integer) + row
        self._name, self._index, self._span = name, index, (starts[0], starts[1])
        self.exist = starts[0] < starts[1]

    def each(self) -> Iterable[Value]:
        distances = buffer(f"{self._name}_distances", self._index.type)
        return (self._index + distances[i] for i in loop(*self._span, is_short=True))


@kernel
def _remap(workers: Workers, type: Type) -> None:
    depth, height, width = map(workers.size, ("depth", "height", "width"))

    def store(row: Value, x: Value, lanes: int) -> None:
        plane, y = divide(row, workers.size("y_length"))
        image, z = divide(plane, workers.size("z_length"))
        zs, ys, xs = (_Sources(workers, *each) for each in zip("zyx", (z, y, x), strict=True))
        start = select(zs.exist & ys.exist & xs.exist, constant(0, type), parameter("fill", type))
        total = Variable("total", start.splat(lanes))
        for k in zs.each():
            for j in ys.each():
                line = array("source", type) + ((image * depth + k) * height + j) * width
                for i in xs.each():
                    total.value += (line + i).load(lanes)
        array("target", type, writable=True)[row * workers.size("x_length") + x] = total.value

    for row, x, lanes in workers.cells(workers.lanes(type)):
        if lanes == 1:
            store(row, x, 1)
            continue
        with when((x >= workers.size("x_first")) & (x + lanes <= workers.size("x_stop"))):
            store(row, x, lanes)
        with otherwise():
            for single in loop(x, x + lanes):
                store(row, single, 1)
