"""What the planner asks of a global operation, such as labelling or a histogram.

An algorithm has three phases. It *summarises* each block of an image on its own, *merges* the
summaries, and *finishes* each block with what the merge has found. A block is the share of a CPU's
task, or of a GPU's thread or work-group. No launch waits inside: the phases are launches in a row.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

from vicinal._compiler.ir import Type
from vicinal._devices import Limits
from vicinal._ir.nodes import Global
from vicinal._ir.regions import Axes, Box
from vicinal._ir.tracing import extent, static
from vicinal._kernels.blocks.rule import BlockRule
from vicinal._kernels.job import Check, Launch, Repeat
from vicinal._kernels.parallel import Dense, Workers
from vicinal._kernels.tuning import Tuning
from vicinal._records import frozen

Command: TypeAlias = Launch | Repeat | Check


@frozen
class Batch:
    """The job of an algorithm: `count` images in C order, one after the other."""

    count: int
    shape: tuple[int, ...]  # of one image of the first input
    inputs: Sequence[Dense]
    target: Dense
    values: Sequence[Any]  # arrays that are bound at the call
    limits: Limits
    tuning: Tuning

    @property
    def pixels(self) -> int:
        """The pixels of one image."""
        return math.prod(self.shape)

    @property
    def total(self) -> int:
        return self.count * self.pixels

    @property
    def sides(self) -> dict[str, int]:
        return dict(zip(("depth", "height", "width"), (1, 1, *self.shape)[-3:], strict=True))

    def workers(self, elements: int = 0) -> Workers:
        """Return the workers for arrays as large as the batch, or of so many elements."""
        return Workers.of(self.limits, self.tuning, max(self.total, elements))

    def part(self, first: int, count: int, results: int = 1) -> Batch:
        """Return some of its images, for an algorithm that has so many results for each."""
        inputs = [each.moved(first * self.pixels) for each in self.inputs]
        count = min(count, self.count - first)
        return replace(self, count=count, inputs=inputs, target=self.target.moved(first * results))


@frozen
class Algorithm(ABC):
    """A function of whole images, and the launches that compute it on any device."""

    title: ClassVar[str]  # what `explain` calls it
    cost: ClassVar[float]  # roughly, in nanoseconds of one CPU thread for each pixel
    is_local: ClassVar[bool] = False  # its axes are so short that every block can hold them whole

    result: Type

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of its result for one image."""
        return shape

    def reach(self, axes: Axes) -> Axes:
        """Return those of its axes along which it reads whole lines. Tiles may cut the others."""
        return axes

    @abstractmethod
    def commands(self, batch: Batch) -> Iterable[Command]: ...

    @property
    @abstractmethod
    def block_rule(self) -> type[BlockRule[Any]]:
        """The way to compute it for an image that is never whole in memory."""


def named(method: str, *commands: Command) -> list[Command]:
    """Return some commands under the name by which `explain` shows them."""

    def renamed(command: Any) -> Any:
        if isinstance(command, Repeat):
            return command._replace(body=[*map(renamed, command.body)])
        return command._replace(method=method) if isinstance(command, Launch) else command

    return [*map(renamed, commands)]


@frozen(eq=False, repr=False)
class KernelGlobal(Global):
    """A global node with the algorithm that computes it."""

    algorithm: Algorithm
    values: tuple[Any, ...]

    @property
    def title(self) -> str:
        return f"{self.algorithm.title} along axes ({', '.join(map(str, self.axes))})"

    @property
    def reach(self) -> Axes:
        return self.algorithm.reach(self.axes)

    def commands(
        self, box: Box, arrays: Sequence[Dense], limits: Limits, tuning: Tuning
    ) -> list[Command]:
        """Compute the images that a box of the first input holds. The last array is the target."""
        shape = static(tuple(extent(box[axis]) for axis in self.axes))
        count = static(math.prod(extent(s) for axis, s in enumerate(box) if axis not in self.axes))
        batch = Batch(count, shape, arrays[:-1], arrays[-1], self.values, limits, tuning)
        return [*self.algorithm.commands(batch)]
