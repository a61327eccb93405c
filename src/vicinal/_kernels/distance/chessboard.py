"""The nearest targets on a chessboard.

There a whole box of pixels is within a distance, so a pass cannot tell which of them comes first in
Fortran order. The costs are found first. Each block then searches those that its boxes reach.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64, Type
from vicinal._ir.regions import Box, Shape, overlap
from vicinal._kernels.blocks.partition import Partition, widened
from vicinal._kernels.blocks.rule import Images, Task
from vicinal._kernels.distance.blocks import DistancesInBlocks
from vicinal._kernels.distance.metric import Scale
from vicinal._records import frozen

_Places = NDArray[np.int64]  # a row for each axis

_UNFOUND = np.iinfo(I64).max
_BYTES = 256  # for each pixel


class _Counts:
    """A summed-area table of targets, whose last few axes are summed."""

    def __init__(self, targets: NDArray[np.bool_], ndim: int) -> None:
        self._table, self._axes = targets.astype(np.int32), range(targets.ndim - ndim, targets.ndim)
        for axis in self._axes:
            self._table = np.cumulative_sum(
                self._table, axis=axis, dtype=np.int32, include_initial=True
            )

    def any(self, low: _Places, high: _Places) -> NDArray[np.bool_]:
        """Whether each box holds a target."""
        total, batch = np.zeros(low.shape[1], I64), low[: self._axes.start]
        for is_low in itertools.product((False, True), repeat=len(self._axes)):
            corner = (
                (low if each else high)[axis] for axis, each in zip(self._axes, is_low, strict=True)
            )
            total += (-1) ** sum(is_low) * self._table[*batch, *corner]
        return total > 0

    def narrow(self, low: _Places, high: _Places) -> None:
        """Bisect boxes that hold a target until only their first is left."""
        for axis in reversed(self._axes):
            while np.any(high[axis] - low[axis] > 1):
                half = high.copy()
                half[axis] = middle = (low[axis] + high[axis] + 1) // 2
                is_in_half = self.any(low, half)
                np.copyto(high[axis], middle, where=is_in_half)
                np.copyto(low[axis], middle, where=~is_in_half)


@frozen
class _Search:
    scale: Scale
    shape: Shape  # of one image
    is_inverted: bool
    dtype: Type

    def radii(self, costs: NDArray[Any]) -> list[int]:
        largest = int(costs.max(initial=0, where=costs < self.scale.metric.far))
        return [largest // weight for weight in self.scale.weights]

    def improve(
        self,
        best: NDArray[Any] | None,
        box: Box,
        costs: NDArray[Any],
        part: Box,
        mask: NDArray[Any],
    ) -> NDArray[np.int64]:
        """Each pixel's first target so far as a Fortran index, with those in another box."""
        ndim, own = len(self.shape), np.flatnonzero(costs < self.scale.metric.far)
        corner, start, sides = (
            np.c_[[*each]] for each in ([s.start for s in box], [s.start for s in part], mask.shape)
        )
        low = np.array(np.unravel_index(own, costs.shape)) + corner - start
        high, radii = low + 1, costs.ravel()[own].astype(I64) // np.c_[[*self.scale.weights]]
        low[-ndim:] -= radii
        high[-ndim:] += radii
        low, high = low.clip(0, sides), high.clip(0, sides)
        counts = _Counts((mask != 0) == self.is_inverted, ndim)
        chosen = np.flatnonzero((low < high).all(axis=0))
        chosen = chosen[counts.any(low[:, chosen], high[:, chosen])]
        counts.narrow(low := low[:, chosen], high[:, chosen])
        found = np.full(costs.shape, _UNFOUND)
        found.flat[own[chosen]] = np.ravel_multi_index(
            (*(low + start)[-ndim:],), self.shape, order="F"
        )
        return found if best is None else np.minimum(found, best)

    def in_c_order(self, best: NDArray[Any]) -> NDArray[Any]:
        is_found = best != _UNFOUND
        places = np.unravel_index((best * is_found).ravel(), self.shape, order="F")
        flat = np.ravel_multi_index(places, self.shape).reshape(best.shape)
        return np.where(is_found, flat, -1).astype(self.dtype)


class ChessboardIndices(DistancesInBlocks):
    passes, has_rounds = 3, True

    def prepare(self) -> None:
        super().prepare()
        self.tags = None

    def memory(self, sides: Shape) -> int:
        return max(super().memory(sides), _BYTES * math.prod(sides))

    def written(self, partition: Partition) -> Partition:
        return partition

    def run(self, task: Task, result: Images) -> None:
        driver, partition = task.driver, task.partition
        search = _Search(self.scale, self.shape, self.algorithm.is_inverted, self.dtype)
        super().run(
            task, costs := driver.images(super().written(partition), [self.scale.metric.type])
        )
        boxes = [*map(partition.box, partition)]
        radii = driver.wait([driver.call(search.radii, *costs[box]) for box in boxes])
        for box, margins in zip(boxes, radii, strict=True):
            (own,), best, reach = costs[box], None, widened(box, margins, partition.shape)
            for other in partition.meeting(reach):
                part = overlap(partition.box(other), reach)
                best = driver.call(search.improve, best, box, own, part, *task.inputs[part])
            result[box] = [driver.call(search.in_c_order, best)]
