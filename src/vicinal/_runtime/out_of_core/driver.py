"""What a method asks of a driver, and what a driver asks of a method."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from vicinal._compiler.ir import Type
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Box
from vicinal._kernels.global_node import KernelGlobal
from vicinal._records import frozen
from vicinal._runtime.out_of_core.partition import Partition
from vicinal._runtime.out_of_core.worker import Worker
from vicinal._runtime.storage import Shape

# What a call gives: its result in a stream, and the key of its task under Dask. A method only
# hands it on, alone or in a list, to other calls.
Future: TypeAlias = Any


class Inputs(Protocol):
    """One or more images of one shape."""

    def __getitem__(self, box: Box) -> list[Future]:
        """A NumPy array from each, which is not to be changed."""


class Images(Inputs, Protocol):
    """Those that a method makes, by the blocks of a partition. It may write a block again."""

    def __setitem__(self, box: Box, blocks: Sequence[Future]) -> None: ...


class Shelf(Protocol):
    """Summaries that wait for a later pass."""

    def __getitem__(self, index: Shape) -> Future: ...

    def __setitem__(self, index: Shape, value: Future) -> None: ...


class Rows(NamedTuple):
    """What a row of a table costs while tables are merged, and what it stands for."""

    bytes: int
    what: str = "objects"


class Driver(ABC):
    worker: Worker  # for the functions that run kernels

    @abstractmethod
    def call(self, function: Callable[..., Any], *arguments: Any) -> Future: ...

    def split(self, future: Future, count: int = 2) -> list[Future]:
        return [self.call(operator.getitem, future, index) for index in range(count)]

    @abstractmethod
    def merged(
        self,
        merge: Callable[[list[Any]], Any],
        summaries: Iterable[Future],
        rows: Rows | None = None,
    ) -> Future:
        """`merge` makes one of several. Summaries with `rows` are tables, which grow."""

    @abstractmethod
    def wait(self, futures: Sequence[Future]) -> list[Any]:
        """Their values. Only the futures on a shelf or in an image last beyond this."""

    @abstractmethod
    def shelf(self, shape: Shape) -> Shelf: ...

    @abstractmethod
    def images(self, partition: Partition, types: Sequence[Type]) -> Images: ...

    def recut(self, images: Any, partition: Partition) -> Inputs:
        """The same images, made ready to be read in other blocks."""
        result: Inputs = images
        return result


@frozen
class Task:
    """One run of a method."""

    driver: Driver
    partition: Partition
    inputs: Inputs
    extra: Inputs | None = None


class Method(ABC):
    """How one algorithm goes block by block. Unless it `keeps_axes`, its batch axes come first."""

    passes: int = 2  # over its inputs, at least
    has_rounds = False  # whose number depends on the pixels
    has_tables = False
    is_reduction = False  # so that blocks of any shape will do
    keeps_axes = False

    def __init__(self, node: KernelGlobal) -> None:
        self.node, self.ndim = node, len(node.axes)
        self.inputs: Sequence[Node] = node.inputs  # of one shape
        self.extra: Node | None = None  # a few numbers for each image
        self.dtype = node.dtype  # of what it writes

    @property
    def summary(self) -> str:
        """For `explain`."""
        passes = f"{self.passes} pass{'es' * (self.passes > 1)}{' or more' * self.has_rounds}"
        return f"{self.node.algorithm.title}, in {passes}"

    @abstractmethod
    def memory(self, sides: Shape) -> int:
        """The bytes that it needs for blocks of this shape, besides its inputs and its tables."""

    def window(self, sides: Shape) -> Shape:
        """The largest box that it reads, for blocks of this shape."""
        return sides

    def written(self, partition: Partition) -> Partition:
        """The blocks of its result."""
        return partition

    @abstractmethod
    def run(self, task: Task, result: Images) -> None: ...

    def finished(self, written: Node) -> Node:
        """The algorithm's result, from what it has written."""
        return written
