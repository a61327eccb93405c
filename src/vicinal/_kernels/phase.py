"""One phase of a global algorithm on one block of an image. It may have several results."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._kernels.job import round_up
from vicinal._kernels.parallel import Dense
from vicinal._records import frozen

Results: TypeAlias = Mapping[str, tuple[Type, Shape]]

_ALIGNMENT = 64  # bytes


class Phase(ABC):
    """A step of an algorithm along its first input's last `ndim` axes. The others are a batch."""

    @property
    @abstractmethod
    def ndim(self) -> int: ...

    @abstractmethod
    def results(self, shape: Shape) -> Results:
        """Return the types and the shapes of the results, for a first input of some shape."""

    @abstractmethod
    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterable[Command]: ...


def resized(shape: Sequence[int], axis: int, length: int) -> Shape:
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


@frozen
class Packed(Algorithm):
    """A phase as a node along all axes, whose one result is the bytes of all the phase's."""

    title, cost = "a phase", 2.0

    phase: Phase

    def _starts(self, shape: Shape) -> list[int]:
        sizes = (type.itemsize * math.prod(own) for type, own in self.phase.results(shape).values())
        return [*itertools.accumulate((round_up(size, _ALIGNMENT) for size in sizes), initial=0)]

    def lengths(self, shape: Shape) -> Shape:
        return *(1 for _ in shape[1:]), self._starts(shape)[-1]

    def commands(self, batch: Batch) -> Iterable[Command]:
        (slot, offset), ndim = batch.target, self.phase.ndim
        parts = zip(
            self.phase.results(batch.shape).items(), self._starts(batch.shape), strict=False
        )
        targets = {
            name: Dense(slot, (offset + start) // type.itemsize)
            for (name, (type, _)), start in parts
        }
        images = replace(batch, count=math.prod(batch.shape[:-ndim]), shape=batch.shape[-ndim:])
        return self.phase.commands(images, targets)

    def unpacked(self, shape: Shape, content: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        parts = zip(self.phase.results(shape).items(), self._starts(shape), strict=False)
        return {name: np.ndarray(own, type, content, start) for (name, (type, own)), start in parts}

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
