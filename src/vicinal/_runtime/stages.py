"""The stages of a schedule. Each fills temporary stores, which later ones read."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from vicinal._ir.graph import Graph
from vicinal._kernels.blocks.partition import Partition
from vicinal._kernels.blocks.rule import BlockRule, Task
from vicinal._kernels.stencil import by
from vicinal._records import frozen
from vicinal._runtime.in_process import ComputedInputs, InProcess, Stores
from vicinal._runtime.progress import Progress
from vicinal._runtime.stream import Stream
from vicinal._runtime.temporary import Storage, Store, StoreSink
from vicinal._runtime.worker import HostWorker


class Outline(NamedTuple):
    """A stage as plain data, which `explain` prints: what it does, and in which blocks."""

    title: str
    blocks: int
    sides: Sequence[int]

    def __str__(self) -> str:
        return f"{self.title}: {self.blocks} of {by(self.sides)}"


def title_of(rule: BlockRule[Any]) -> str:
    return f"{rule.algorithm.title}, {rule.summary}"


class Stage(Protocol):
    @property
    def outline(self) -> Outline: ...

    @property
    def passes(self) -> int: ...

    @property
    def reads(self) -> Sequence[Any]: ...

    def run(self, progress: Progress) -> None: ...


@frozen
class StreamStage:
    """Computes a graph into stores."""

    title: str
    stream: Stream
    stores: Sequence[Store]
    passes = 1

    @property
    def reads(self) -> Sequence[Any]:
        return self.stream.images

    @property
    def outline(self) -> Outline:
        return Outline(self.title, len(self.stream.blocks), self.stream.blocks.sides)

    def run(self, progress: Progress) -> None:
        self.stream.run([*map(StoreSink, self.stores)], progress)


@frozen
class RuleStage:
    """Runs a global algorithm. Its graphs, each with its images, are the inputs and any extra."""

    rule: BlockRule[Any]
    graphs: Sequence[tuple[Graph, Sequence[Any]]]
    partition: Partition
    result: Store
    worker: HostWorker
    storage: Storage

    @property
    def passes(self) -> int:
        return self.rule.passes

    @property
    def reads(self) -> Sequence[Any]:
        return [image for _, images in self.graphs for image in images]

    @property
    def outline(self) -> Outline:
        return Outline(title_of(self.rule), len(self.partition), self.partition.sides)

    def run(self, progress: Progress) -> None:
        left, device = float(self.passes), self.worker.device
        assert device

        def report(share: float) -> None:
            nonlocal left
            progress.expect(max(share - left, 0))  # a round that could not be foreseen
            progress.advance(share)
            left = max(left - share, 0)

        inputs = ComputedInputs(*self.graphs[0], device, report)
        extra = next(
            (ComputedInputs(*each, device, lambda _: None) for each in self.graphs[1:]), None
        )
        with closing(InProcess(self.worker, self.storage)) as driver:
            self.rule.run(Task(driver, self.partition, inputs, extra), Stores([self.result]))
        progress.advance(left)
