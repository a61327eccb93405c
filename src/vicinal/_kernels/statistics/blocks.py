"""Statistics block by block. Each block is taken as a whole image, and the results are merged."""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.partition import Block, Partition
from vicinal._kernels.blocks.rule import BlockRule, Future, Task

_UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_Algorithm = TypeVar("_Algorithm")


def added(counts: list[NDArray[Any]]) -> NDArray[Any]:
    return functools.reduce(np.add, counts)


def _combined(operations: Sequence[str], axis: int, summaries: list[NDArray[Any]]) -> NDArray[Any]:
    """Each total lies at its own place along an axis."""
    rows = zip(operations, np.moveaxis(np.stack(summaries), axis + 1, 0), strict=True)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.stack([_UFUNCS[name].reduce(row, dtype=row.dtype) for name, row in rows], axis)


class ReductionInBlocks(BlockRule[_Algorithm]):
    """The blocks that hold the same images are a *group*, which has one block of the result."""

    is_reduction = True

    def prepare(self) -> None:
        node = self.node
        self.pixels = self.algorithm.pixels  # type: ignore[attr-defined]
        count = 1 + self.pixels.has_valid
        self.inputs, self.extra = node.inputs[:count], next(iter(node.inputs[count:]), None)
        self.axes = node.reach  # that are reduced

    @abstractmethod
    def bytes_of_image(self, pixels: int) -> int:
        """Return the memory for each image of a block, which has so many pixels of it."""

    def memory(self, sides: Shape) -> int:
        pixels = math.prod(sides[axis] for axis in self.axes)
        is_dense = self.axes[-1] == len(sides) - 1 or self.axes != self.node.axes
        copies = 0 if is_dense else sum(each.dtype.itemsize for each in self.inputs)
        return math.prod(sides) // pixels * (self.bytes_of_image(pixels) + copies * pixels)

    def written(self, partition: Partition) -> Partition:
        return partition.resized({axis: self.node.shape[axis] for axis in self.axes})

    def _groups(self, task: Task) -> Iterator[tuple[Block, Box]]:
        return (
            (group, groups.box(group))
            for groups in [self.written(task.partition)]
            for group in groups
        )

    def _extra(self, task: Task, box: Box) -> list[Future]:
        if task.extra is None or self.extra is None:
            return []
        return task.extra[
            tuple(range(n) if a in self.axes else box[a] for a, n in enumerate(self.extra.shape))
        ]

    def _reduced(
        self, task: Task, group: Block, merge: Any, summarise: Callable[..., Any], *extra: Future
    ) -> Future:
        boxes = map(task.partition.box, task.partition.along(group, self.axes))
        driver = task.driver
        return driver.merged(
            merge, (driver.call(summarise, *task.inputs[box], *extra) for box in boxes)
        )

    def _summed(
        self, task: Task, group: Block, algorithm: Any, values: Sequence[Any], *extra: Future
    ) -> Future:
        """Run an algorithm whose results add up, such as a histogram, on the blocks of a group."""
        run = functools.partial(task.driver.worker.run, algorithm, self.axes, values=values)
        return self._reduced(task, group, added, run, *extra)

    def _totals(self, task: Task, group: Block, totals: Any, *extra: Future) -> Future:
        """Run `Totals` on the blocks of a group, and combine each by its own operation."""
        run = functools.partial(task.driver.worker.run, totals, self.node.axes)
        merge = functools.partial(_combined, totals.terms.operations, self.axes[-1])
        return self._reduced(task, group, merge, run, *extra)
