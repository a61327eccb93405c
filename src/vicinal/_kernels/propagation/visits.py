"""Reconstruction and the watershed, by visiting blocks until they agree at their seams.

A first visit solves a block with a margin, and notes the *ring* of pixels just outside it. If the
neighbours' own edges turn out to differ from that ring in a way that could matter, the block is
solved again, with their edges held fixed around it. When no block is left, every pixel is stable
beside its neighbours, and there is only one such state. So the margin saves visits, and the result
does not depend on it.
"""

from __future__ import annotations

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.regions import Box, Shape, region_of, slices
from vicinal._kernels.blocks.partition import (
    Block,
    Direction,
    contacts,
    directions,
    edge,
    opposite,
    widened,
)
from vicinal._kernels.blocks.rule import BlockRule, Images, Shelf, Task, Worker
from vicinal._records import frozen

State: TypeAlias = list[NDArray[Any]]  # of some pixels; the last array is their result
Ring: TypeAlias = list[tuple[Any, State]]  # each part's index in a window, and its state

_Algorithm = TypeVar("_Algorithm")
_WIDEST_MARGIN = 64, 64, 24  # by the number of axes
_MARGIN_SHARE = 8  # of a block's side


@frozen
class _Side:
    """What a visit has left at one face, edge or corner of its block."""

    own: State
    is_free: NDArray[np.bool_]  # where a neighbour could change that
    ring: State


@frozen
class Problem(ABC):
    """The work on single blocks of an array of this shape."""

    worker: Worker
    shape: Shape
    ndim: int
    connectivity: int

    @abstractmethod
    def solve(self, window: Box, ring: Ring, *inputs: NDArray[Any]) -> State: ...

    @abstractmethod
    def is_free(self, state: State, *inputs: NDArray[Any]) -> NDArray[np.bool_]: ...

    @abstractmethod
    def is_below(self, a: State, b: State) -> NDArray[np.bool_]:
        """Where the one could pass something on to the other."""

    def note(self, state: State, *inputs: NDArray[Any]) -> Any:
        """Return what a later pass has to know of a block."""
        return None

    def visit(
        self,
        box: Box,
        window: Box,
        towards: Sequence[Direction],
        others: Sequence[_Side],
        *inputs: NDArray[Any],
    ) -> tuple[NDArray[Any], dict[Direction, _Side], Any]:
        """`others` are the neighbours' sides in those directions, or none at a first visit."""
        core = slices(box, region_of(window))
        outside = [_beyond(core, direction) for direction in towards]
        ring = [(index, other.own) for index, other in zip(outside, others, strict=False)]
        state, sides = self.solve(window, ring, *inputs), dict[Direction, _Side]()
        for number, direction in enumerate(towards):
            own, given = (
                [edge(each[core], direction).copy() for each in part] for part in (state, inputs)
            )
            seen = (
                others[number].own if others else [each[outside[number]].copy() for each in state]
            )
            sides[direction] = _Side(own, self.is_free(own, *given), seen)
        state, inputs = [each[core] for each in state], tuple(each[core] for each in inputs)
        return state[-1], sides, self.note(state, *inputs)

    def is_stale(
        self, towards: Sequence[Direction], sides: Sequence[_Side], others: Sequence[_Side]
    ) -> bool:
        for direction, side, other in zip(towards, sides, others, strict=True):
            differs = np.logical_or.reduce([*map(operator.ne, side.ring, other.own)])
            for here, there in contacts(direction, self.connectivity) if differs.any() else ():
                own = [each[here] for each in side.own]
                old, new = (
                    self.is_below([each[there] for each in s], own) for s in (side.ring, other.own)
                )
                if np.any(differs[there] & side.is_free[here] & (old | new)):
                    return True
        return False


def _beyond(core: Sequence[slice], direction: Direction) -> tuple[slice, ...]:
    steps = (0,) * (len(core) - len(direction)) + direction
    choices = ((s, slice(s.stop, s.stop + 1), slice(s.start - 1, s.start)) for s in core)
    return tuple(each[step] for each, step in zip(choices, steps, strict=True))


class Visits(BlockRule[_Algorithm]):
    passes, has_rounds = 1, True

    @abstractmethod
    def problem(self, worker: Worker) -> Problem: ...

    def _margins(self, sides: Shape) -> list[int]:
        widest = _WIDEST_MARGIN[self.ndim - 1]
        return [max(min(side // _MARGIN_SHARE, widest), 1) for side in sides[-self.ndim :]]

    def window(self, sides: Shape) -> Shape:
        margins = [0] * (len(sides) - self.ndim) + self._margins(sides)
        return tuple(
            min(n + 2 * m, whole)
            for n, m, whole in zip(sides, margins, self.node.shape, strict=True)
        )

    def _memory(self, sides: Shape, each: int) -> int:
        """Return the memory of a window with its sentinels and its sides, at `each` a pixel."""
        window, faces = self.window(sides), sum(2 / side for side in sides[-self.ndim :])
        padded = math.prod(window[: -self.ndim]) * math.prod(n + 3 for n in window[-self.ndim : -1])
        return int(
            each * (padded * (window[-1] + min(window[-1], 32)) + 3 * faces * math.prod(sides))
        )

    def run(self, task: Task, result: Images) -> None:
        self.settle(task, result)

    def settle(self, task: Task, result: Images) -> Shelf:
        """Visit the blocks until none is stale, and return the last note of each."""
        driver, partition = task.driver, task.partition
        problem = self.problem(driver.worker)
        sides = driver.shelf(partition.counts + (3,) * self.ndim)
        notes = driver.shelf(partition.counts)

        def around(block: Block) -> Mapping[Direction, Block]:
            pairs = (
                (d, partition.beside(block, d)) for d in directions(self.ndim, problem.connectivity)
            )
            return {direction: other for direction, other in pairs if other}

        def facing(block: Block) -> list[Any]:
            return [
                sides[other + opposite(direction)] for direction, other in around(block).items()
            ]

        def visit(block: Block, *, is_first: bool) -> None:
            box, towards = partition.box(block), (*around(block),)
            margins = self._margins(partition.sides) if is_first else [1] * self.ndim
            window = widened(box, margins, partition.shape)
            others = [] if is_first else facing(block)
            found = driver.call(problem.visit, box, window, towards, others, *task.inputs[window])
            pixels, own, notes[block] = driver.split(found, 3)
            result[box] = [pixels]
            for direction in towards:
                sides[block + direction] = driver.call(operator.getitem, own, direction)

        def is_stale(block: Block) -> Any:
            own = [sides[block + direction] for direction in around(block)]
            return driver.call(problem.is_stale, (*around(block),), own, facing(block))

        for block in (doubtful := [*partition]):
            visit(block, is_first=True)
        while stale := [*itertools.compress(doubtful, driver.wait([*map(is_stale, doubtful)]))]:
            # Blocks of one parity do not touch, so they can run side by side.
            for block in sorted(
                stale, key=lambda block: [index % 2 for index in block[-self.ndim :]]
            ):
                visit(block, is_first=False)
            doubtful = sorted({other for block in stale for other in around(block).values()})
        return notes
