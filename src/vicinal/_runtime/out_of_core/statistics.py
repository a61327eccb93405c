"""Totals, histograms, thresholds and ranks. A block's numbers are those that a whole image has."""

from __future__ import annotations

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I64, U64
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Box
from vicinal._kernels.global_node import Algorithm, KernelGlobal
from vicinal._kernels.keys import OfKey, key_type
from vicinal._kernels.statistics.histogram import Histogram
from vicinal._kernels.statistics.li import Classes, LiRound, LiThreshold
from vicinal._kernels.statistics.ranks import ByDigit, SelectRanks
from vicinal._kernels.statistics.thresholds import (
    OverRange,
    Threshold,
    ThresholdOfCounts,
    most_bins,
)
from vicinal._kernels.statistics.totals import Extremes, Pixels, Totals, TotalsAcross
from vicinal._ops.global_op import Axes
from vicinal._runtime.out_of_core.driver import Future, Images, Method, Task
from vicinal._runtime.out_of_core.partition import Block, Partition
from vicinal._runtime.out_of_core.worker import Worker
from vicinal._runtime.storage import Shape

_UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_BIN_BYTES = 64  # for the counts that are merged, and for the sums that score them


def _added(counts: list[NDArray[Any]]) -> NDArray[Any]:
    return functools.reduce(np.add, counts)


def _combined(totals: Totals, axis: int, summaries: list[NDArray[Any]]) -> NDArray[Any]:
    """Each total lies at its own place along an axis."""
    rows = zip(totals.terms.operations, np.moveaxis(np.stack(summaries), axis + 1, 0), strict=True)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.stack([_UFUNCS[name].reduce(row, dtype=row.dtype) for name, row in rows], axis)


def _run(
    worker: Worker, algorithm: Algorithm, axes: Axes, values: Any, *inputs: Any
) -> NDArray[Any]:
    return worker.run(algorithm, axes, *inputs, values=values)


class _Reduction(Method):
    """The blocks that hold the same images are a *group*, which has one block of the result."""

    is_reduction = True

    def __init__(self, node: KernelGlobal) -> None:
        super().__init__(node)
        self.pixels: Pixels = node.algorithm.pixels  # type: ignore[attr-defined]
        count = 1 + self.pixels.has_valid
        self.inputs, self.extra = node.inputs[:count], next(iter(node.inputs[count:]), None)
        self.axes = node.axes  # that are reduced

    @abstractmethod
    def bytes_of_image(self, pixels: int) -> int:
        """For each image in a block that has so many pixels of it."""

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

    def _totals(self, task: Task, group: Block, totals: Totals, *extra: Future) -> Future:
        summarise = functools.partial(_run, task.driver.worker, totals, self.node.axes, ())
        merge = functools.partial(_combined, totals, self.axes[-1])
        return self._reduced(task, group, merge, summarise, *extra)

    def _counts(
        self, task: Task, group: Block, histogram: Histogram, values: Any, *extra: Future
    ) -> Future:
        summarise = functools.partial(_run, task.driver.worker, histogram, self.axes, values)
        return self._reduced(task, group, _added, summarise, *extra)

    def _extremes(self, task: Task, group: Block) -> Future:
        terms = Extremes.of(self.pixels.type)
        return self._totals(task, group, Totals(terms.type, terms, self.pixels))


class MergedTotals(_Reduction):
    passes, keeps_axes = 1, True

    def __init__(self, node: KernelGlobal) -> None:
        super().__init__(node)
        self._algorithm = algorithm = cast(Totals, node.algorithm)
        self.axes = node.axes[: algorithm.reduced if isinstance(algorithm, TotalsAcross) else None]

    def bytes_of_image(self, pixels: int) -> int:
        return 6 * self.dtype.itemsize * len(self._algorithm.terms.operations) + 8

    def run(self, task: Task, result: Images) -> None:
        for group, box in self._groups(task):
            result[box] = [self._totals(task, group, self._algorithm, *self._extra(task, box))]


class Guards(Method):
    """Checks the few bools of a guard, a block at a time."""

    passes, is_reduction, keeps_axes = 1, True, True

    def memory(self, sides: Shape) -> int:
        return math.prod(sides)

    def run(self, task: Task, result: Images) -> None:
        check = functools.partial(_run, task.driver.worker, self.node.algorithm, self.node.axes, ())
        for box in map(task.partition.box, task.partition):
            result[box] = [task.driver.call(check, *task.inputs[box])]


class MergedHistograms(_Reduction):
    passes = 1

    def bytes_of_image(self, pixels: int) -> int:
        return 3 * self.dtype.itemsize * self.node.shape[-1]

    def run(self, task: Task, result: Images) -> None:
        for group, box in self._groups(task):
            result[box] = [
                self._counts(task, group, cast(Histogram, self.node.algorithm), self.node.values)
            ]


def _count_over_range(
    worker: Worker, pixels: Pixels, axes: Axes, *inputs: NDArray[Any]
) -> NDArray[Any]:
    least, most = np.moveaxis(inputs[-1], -1, 0)
    bins = most_bins(pixels.type, int((np.maximum(most, least) - least).max()))
    worker.check_rows(bins * least.size, _BIN_BYTES, "bins")
    return worker.run(Histogram(I64, pixels, OverRange(), bins), axes, *inputs)


class Thresholds(_Reduction):
    """One pass finds the range of the bins, and another fills them."""

    has_tables = True

    def bytes_of_image(self, pixels: int) -> int:
        return 0

    def memory(self, sides: Shape) -> int:
        """One image's bins are a table, whose size is not known yet."""
        others = math.prod(sides[: -self.ndim]) - 1
        return others * most_bins(self.pixels.type) * _BIN_BYTES

    def run(self, task: Task, result: Images) -> None:
        driver, threshold = task.driver, cast(Threshold, self.node.algorithm)
        count = functools.partial(_count_over_range, driver.worker, self.pixels, self.axes)
        choice = ThresholdOfCounts(self.dtype, threshold)
        for group, box in self._groups(task):
            counts = self._reduced(
                task, group, _added, count, extremes := self._extremes(task, group)
            )
            result[box] = [driver.call(driver.worker.run, choice, self.axes, counts, extremes)]


def _li_round(worker: Worker, phase: LiRound, *inputs: NDArray[Any]) -> list[Any]:
    state, threshold, flag = worker.phase(phase, *inputs).values()
    return [state, threshold, bool(flag)]


class LiThresholds(_Reduction):
    passes, has_rounds = 3, True

    def bytes_of_image(self, pixels: int) -> int:
        return 512

    def run(self, task: Task, result: Images) -> None:
        driver, groups = task.driver, [*self._groups(task)]
        states = driver.shelf(task.partition.counts)
        classes = Totals(F64, Classes.of(self.pixels.type), self.pixels)
        move = functools.partial(
            _li_round, driver.worker, LiRound(cast(LiThreshold, self.node.algorithm))
        )
        for group, _ in groups:
            (states[group],) = driver.split(driver.call(move, self._extremes(task, group)), 1)
        while groups:
            flags = []
            for group, box in groups:
                moved = driver.call(
                    move, self._totals(task, group, classes, states[group]), states[group]
                )
                states[group], threshold, goes_on = driver.split(moved, 3)
                result[box] = [threshold]
                flags.append(goes_on)
            groups = [*itertools.compress(groups, driver.wait(flags))]


def _nothing_found(ranks: NDArray[Any]) -> NDArray[Any]:
    return np.zeros(ranks.shape, U64)


def _next_digit(
    shift: int, counts: NDArray[Any], found: NDArray[Any], ranks: NDArray[Any]
) -> Sequence[NDArray[Any]]:
    """The keys with one more digit, and the ranks among the pixels that share those."""
    running = np.cumulative_sum(
        counts.reshape(*ranks.shape, -1)[..., :-1], axis=-1, include_initial=True
    )
    digits = (running[..., 1:] <= ranks[..., None]).sum(axis=-1)
    below = np.take_along_axis(running, digits[..., None], -1)[..., 0]
    return found | digits.astype(U64) << np.uint64(shift), ranks - below


class Ranks(_Reduction):
    """A pass for each digit of the keys."""

    def __init__(self, node: KernelGlobal) -> None:
        super().__init__(node)
        self._algorithm, self.dtype = cast(SelectRanks, node.algorithm), key_type(node.dtype)
        self.passes = len(self._algorithm.digits(math.prod(node.inputs[0].shape[-self.ndim :])))

    def bytes_of_image(self, pixels: int) -> int:
        return self._algorithm.count * (48 * self._algorithm.digits(pixels)[0][1] + 64)

    def run(self, task: Task, result: Images) -> None:
        driver, algorithm = task.driver, self._algorithm
        for group, box in self._groups(task):
            (ranks,) = self._extra(task, box)
            found = driver.call(_nothing_found, ranks)
            for shift, bins in algorithm.digits(math.prod(task.partition.sides[-self.ndim :])):
                histogram = Histogram(I64, self.pixels, ByDigit(), bins, algorithm.count)
                counts = self._counts(task, group, histogram, [np.array(shift, U64)], found)
                found, ranks = driver.split(driver.call(_next_digit, shift, counts, found, ranks))
            result[box] = [driver.call(np.astype, found, self.dtype)]

    def finished(self, written: Node) -> Node:
        return written.map(OfKey(self.node.dtype))
