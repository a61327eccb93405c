"""Distances and nearest targets, one axis after another.

Along the first axis, each column's nearest targets are carried from block to block. Along a later
one any pixel of a line may matter, so the blocks of that pass are whole lines.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, Type
from vicinal._devices.host import thread_count
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.partition import Partition
from vicinal._kernels.blocks.rule import BlockRule, Images, Shelf, Task, Worker
from vicinal._kernels.distance.columns import NONE
from vicinal._kernels.distance.metric import Output, Scale
from vicinal._kernels.distance.phases import AlongAxis, OutermostTargets
from vicinal._kernels.distance.transform import Transform
from vicinal._records import frozen

# A row with the place of a target in each column, or −1, and perhaps one with its tag.
_Carry: TypeAlias = list[NDArray[Any]]


def _nearer(far: _Carry | None, ends: Sequence[_Carry], side: int) -> _Carry:
    near = ends[side]
    return (
        near
        if far is None
        else [np.where(near[0] >= 0, a, b) for a, b in zip(near, far, strict=True)]
    )


@frozen
class _Passes:
    """The work on single blocks. Axes are counted from the last."""

    worker: Worker
    phases: tuple[AlongAxis, ...]  # for each axis
    shape: Shape  # of one image
    farthest: int | None  # cost, if only the tags are wanted
    nothing: int  # the tag beyond that

    def _tags(self, box: Box, labels: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """The labels, or else each pixel's flat index."""
        if labels or (type := self.phases[0].tags) is None:
            return [*labels]
        places = np.ix_(
            *(np.arange(span.start, span.stop, dtype=type) for span in box[-len(self.shape) :])
        )
        flat = sum(each * math.prod(self.shape[axis + 1 :]) for axis, each in enumerate(places))
        return [np.broadcast_to(flat, [*map(len, box)])]

    def summarise(self, box: Box, mask: NDArray[Any], *labels: NDArray[Any]) -> list[_Carry]:
        """What a block carries downwards, and upwards."""
        axis = -(first := self.phases[0]).ndim
        rows = self.worker.phase(OutermostTargets(first.ndim, first.is_inverted), mask)["rows"]
        is_none = np.abs(rows) == NONE
        ends = [np.where(is_none, -1, rows + box[axis].start)]
        ends += (
            np.take_along_axis(tags, rows * ~is_none, axis) for tags in self._tags(box, labels)
        )
        return [[each.take([side], axis) for each in ends] for side in (0, 1)]

    def begin(
        self, box: Box, carries: Sequence[_Carry | None], mask: NDArray[Any], *labels: NDArray[Any]
    ) -> list[NDArray[Any]]:
        """The passes along the first two axes."""
        axis, tags = -self.phases[0].ndim, self._tags(box, labels)
        blank = [np.full_like(mask.take([0], axis), -1, I32), *(t.take([0], axis) for t in tags)]
        above, below = (carry or blank for carry in carries)
        rows = [
            np.where(c[0] < 0, none, c[0] - box[axis].start)
            for c, none in ((above, -NONE), (below, NONE))
        ]
        tags = [np.concatenate([above[1], each, below[1]], axis) for each in tags]
        return self._through(self.phases[:2], mask, np.concatenate(rows, axis), *tags)

    def finish(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        return self._through(self.phases[2:], *arrays)

    def _through(self, phases: Sequence[AlongAxis], *given: NDArray[Any]) -> list[NDArray[Any]]:
        arrays = [*given]
        for phase in phases:
            arrays = [*self.worker.phase(phase, *arrays).values()]
        if self.farthest is None or phases[-1].ndim > 1:
            return arrays
        costs, tags = arrays
        return [np.where(costs <= self.farthest, tags, tags.dtype.type(self.nothing))]


class DistancesInBlocks(BlockRule[Transform]):
    """Gives distances, or the tags of the nearest targets."""

    def prepare(self) -> None:
        node = self.node
        self.shape = node.shape[-self.ndim :]
        self.scale = Scale.of(self.algorithm.metric, self.shape, self.algorithm.spacing)
        # Leading axes of one pixel add nothing.
        self.count = next((self.ndim - a for a, n in enumerate(self.shape) if n > 1), 1)
        self.tags: Type | None = node.dtype if self.algorithm.gives_tags else None

    def _partitions(self, partition: Partition) -> list[Partition]:
        later = range(len(partition.shape) - self.count + 1, len(partition.shape))
        return [partition.uncut([axis]) for axis in later] or [partition]

    def written(self, partition: Partition) -> Partition:
        return self._partitions(partition)[-1]

    def _sides(self, sides: Shape) -> list[Shape]:
        return [each.sides for each in self._partitions(Partition.regular(self.node.shape, sides))]

    def window(self, sides: Shape) -> Shape:
        return self._sides(sides)[0]

    def memory(self, sides: Shape) -> int:
        cost, first = self.scale.metric.type.itemsize, self.window(sides)
        tag = 0 if self.tags is None else self.tags.itemsize
        each = 3 * cost + self.dtype.itemsize + (tag and 5 * tag + 5)
        carries = math.prod(first) // first[-self.count] * 8 * (4 + tag)
        longest = max((self.shape[-axis] for axis in range(1, self.count)), default=0)
        scratch = (
            min(math.prod(sides), max(1 << 14, 16 * longest)) * 4 * cost * thread_count()
            if longest
            else 0
        )
        return max(map(math.prod, self._sides(sides))) * each + carries + scratch

    def _passes(self, worker: Worker) -> _Passes:
        transform, scale = self.algorithm, self.scale
        plain = Output(scale.metric, has_sites=self.tags is not None)
        phases = [
            AlongAxis(
                axes,
                axes == self.count,
                transform.is_inverted,
                scale.weights[-axes],
                plain,
                1,
                self.tags,
            )
            for axes in range(self.count, 0, -1)
        ]
        if not transform.gives_tags:
            output, unit = transform.last_output(scale)
            phases[-1] = replace(phases[-1], output=output, unit=unit)
        has_labels = len(self.inputs) > 1
        farthest = scale.cost_of(self.values[0]) if has_labels else scale.metric.far - 1
        return _Passes(
            worker, (*phases,), self.shape, None if self.tags is None else farthest, has_labels - 1
        )

    def _carries(self, task: Task, passes: _Passes) -> list[Shelf]:
        """What enters each block from above, and from below."""
        driver, partition, axis = task.driver, task.partition, len(self.node.shape) - self.count
        ends, *carries = (driver.shelf(partition.counts) for _ in range(3))
        if partition.counts[axis] > 1:
            for block in partition:
                box = partition.box(block)
                ends[block] = driver.call(passes.summarise, box, *task.inputs[box])
        for first, side in itertools.product(partition.resized({axis: 1}), (0, 1)):
            line, carry = [*partition.along(first, [axis])][:: -1 if side else 1], None
            carries[side][line[0]] = None
            for before, block in itertools.pairwise(line):
                carries[side][block] = carry = driver.call(_nearer, carry, ends[before], side)
        return carries

    def run(self, task: Task, result: Images) -> None:
        driver, passes = task.driver, self._passes(task.driver.worker)
        first, *later = self._partitions(task.partition)
        task = Task(driver, first, driver.recut(task.inputs, first))
        types = [self.scale.metric.type, *([] if self.tags is None else [self.tags])]
        halfway = driver.images(first, types) if later else result
        carries = self._carries(task, passes)
        for block in first:
            box, entering = first.box(block), [each[block] for each in carries]
            arrays = driver.call(passes.begin, box, entering, *task.inputs[box])
            halfway[box] = driver.split(arrays, len(types) if later else 1)
        for last in later:
            lines = driver.recut(halfway, last)
            for box in map(last.box, last):
                result[box] = driver.split(driver.call(passes.finish, *lines[box]), 1)
