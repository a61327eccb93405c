"""Weights over very many tiny planes, which would leave a tile almost empty.

Each thread has one output, and loads its window straight from global memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from vicinal._compiler.ir import I32
from vicinal._compiler.language import Value, group_id, named, parameter, thread_id, when
from vicinal._devices import Limits
from vicinal._kernels.access import Layer, Target
from vicinal._kernels.correlation.taps import RegisterBlock, Segment, Sweeps, Taps
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.method import Method
from vicinal._records import frozen

_TINY_PLANE = 128  # elements
_MANY_PLANES = 4  # for each compute unit


@frozen
class SingleKernel:
    fusion: Fusion
    taps: Taps
    threads: int

    @property
    def name(self) -> str:
        return f"single_weighted_{self.taps.arithmetic.operation}_{self.fusion.label}"

    def write(self) -> None:
        height, width = parameter("height", I32), parameter("width", I32)
        item = group_id(0) * self.threads + thread_id()
        plane, y = named("plane", item // width // height), named("y", item // width % height)
        x = named("x", item % width)
        with when(item < parameter("size", I32)):
            totals = tuple(self._total(part, plane, y, x) for part in self.fusion.parts)
            Target(self.fusion, plane, y, self.taps.type).store(x, totals)

    def _total(self, fusion: Fusion, plane: Value, y: Value, x: Value) -> Value:
        located = list[tuple[Layer, Value, Value]]()

        def read(start: Segment, i: int) -> list[Value]:
            if not i:  # a segment has one layer and one column
                layer = Layer(fusion, plane + start.layer, self.taps.type)
                column = x + start.column * parameter("channels", I32)
                located.append((layer, *layer.columns.locate(column)))
            source, column, no_column = located[-1]
            row, no_row = source.locate_row(y + start.top + i)
            return [source.finish(source.row(row)[column], no_row | no_column)]

        totals = RegisterBlock(self.taps, plane, 1, [x], lanes=1)
        totals.add(read)
        return next(totals.rows())[0]


def _cost(each: Sequence[Sweeps], job: Job, limits: Limits) -> float:
    """A tap costs twenty instructions here, so it pays only where tiles waste more."""
    is_tiny = job.height * job.width <= _TINY_PLANE
    return 0 if is_tiny and job.planes >= _MANY_PLANES * limits.cores else math.inf


def _launches(each: Sequence[Sweeps], job: Job, limits: Limits) -> list[Launch] | None:
    across, weights = each[0]
    if len(each) > 1 or across:
        return None
    kernel = SingleKernel(job.fusion, Taps.of(weights), group_size(limits))
    arguments = job.arguments() | kernel.taps.arguments(weights) | {"size": job.size}
    return [Launch(kernel, (ceil_div(job.size, kernel.threads), 1, 1), arguments)]


METHOD = Method("single outputs", _launches, _cost)
