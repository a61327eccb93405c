"""What a rule for blocks asks of a driver, and what a driver asks of a rule."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._ir.nodes import Global, Node
from vicinal._ir.regions import Axes, Box, Shape
from vicinal._kernels.blocks.partition import Partition
from vicinal._records import frozen

# What a call gives: its result in a stream, and the key of its task under Dask. A rule only
# hands it on, alone or in a list, to other calls.
Future: TypeAlias = Any
_Algorithm = TypeVar("_Algorithm")


class Inputs(Protocol):
    """One or more images of one shape."""

    def __getitem__(self, box: Box) -> list[Future]:
        """A NumPy array from each, which is not to be changed."""


class Images(Inputs, Protocol):
    """Images that a rule makes, by the blocks of a partition. A block may be written again."""

    def __setitem__(self, box: Box, blocks: Sequence[Future]) -> None: ...


class Shelf(Protocol):
    """Summaries that wait for a later pass."""

    def __getitem__(self, index: Shape) -> Future: ...

    def __setitem__(self, index: Shape, value: Future) -> None: ...


class Rows(NamedTuple):
    """What a row of a table costs while tables are merged, and what it stands for."""

    bytes: int
    what: str = "objects"


class Worker(Protocol):
    """Runs kernels on a block, in whichever process has it. The results are NumPy arrays."""

    def run(
        self, algorithm: Any, axes: Axes, *inputs: Any, values: Sequence[Any] = ()
    ) -> NDArray[Any]:
        """Run an algorithm as if the block were the whole image."""

    def phase(
        self, phase: Any, *inputs: Any, values: Sequence[Any] = ()
    ) -> dict[str, NDArray[Any]]:
        """Run one phase of an algorithm, and return its results by name."""

    def most_rows(self, row_bytes: int) -> float:
        """Return how many rows the budget allows, in all the tables that are held at once."""

    def check_rows(self, rows: int, row_bytes: int, what: str = "objects") -> None:
        """Raise if a table has outgrown the budget."""


class Driver(ABC):
    """Carries out the calls of a rule."""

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
        """Return the values of some futures. Only those on a shelf or in an image last beyond."""

    @abstractmethod
    def shelf(self, shape: Shape) -> Shelf: ...

    @abstractmethod
    def images(self, partition: Partition, types: Sequence[Type]) -> Images: ...

    def recut(self, images: Any, partition: Partition) -> Inputs:
        """Return some images made ready to be read in other blocks."""
        result: Inputs = images
        return result


@frozen
class Task:
    """One run of a rule: its driver, its blocks, and the images that it reads."""

    driver: Driver
    partition: Partition
    inputs: Inputs
    extra: Inputs | None = None


class BlockRule(ABC, Generic[_Algorithm]):
    """How one algorithm goes block by block. Unless it `keeps_axes`, its batch axes come first."""

    passes: int = 2  # over its inputs, at least
    has_rounds = False  # whose number depends on the pixels
    has_tables = False
    is_reduction = False  # so that blocks of any shape will do
    keeps_axes = False
    prefers_whole_images = False  # even if an array has to be cut anew for that

    def __init__(self, node: Global, algorithm: _Algorithm, values: Sequence[Any]) -> None:
        self.node, self.algorithm, self.values, self.ndim = node, algorithm, values, len(node.axes)
        self.inputs: Sequence[Node] = node.inputs  # of one shape
        self.extra: Node | None = None  # a few numbers for each image
        self.dtype = node.dtype  # of what it writes
        self.prepare()

    def prepare(self) -> None:
        """Change the inputs, the extra or the type, where they are not simply the node's."""

    @property
    def summary(self) -> str:
        """The rule's passes, as `explain` counts them."""
        return f"in {self.passes} pass{'es' * (self.passes > 1)}{' or more' * self.has_rounds}"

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

    def on_block(self, worker: Worker, *inputs: NDArray[Any]) -> NDArray[Any]:
        """Run the algorithm as if a block were the whole image."""
        return worker.run(self.algorithm, self.node.axes, *inputs, values=self.values)

    def __getstate__(self) -> dict[str, Any]:
        """A task of Dask takes a rule along, and has no use for the graph before it."""
        return vars(self) | {"node": replace(self.node, inputs=()), "inputs": (), "extra": None}


class WholeImages(BlockRule[Any]):
    """The rule of an algorithm that has no parts: its blocks hold whole images."""

    passes = 1

    def _whole(self, partition: Partition) -> Partition:
        return partition.uncut(self.node.reach)

    def window(self, sides: Shape) -> Shape:
        return self._whole(Partition.regular(self.inputs[0].shape, sides)).sides

    def memory(self, sides: Shape) -> int:
        return 2 * math.prod(self.window(sides)) * self.dtype.itemsize

    def written(self, partition: Partition) -> Partition:
        return self._whole(partition).resized({a: self.node.shape[a] for a in self.node.reach})

    def run(self, task: Task, result: Images) -> None:
        driver, blocks = task.driver, self._whole(task.partition)
        inputs, written = driver.recut(task.inputs, blocks), self.written(blocks)
        for block in blocks:
            pixels = inputs[blocks.box(block)] + (
                task.extra[written.box(block)] if task.extra else []
            )
            result[written.box(block)] = [driver.call(self.on_block, driver.worker, *pixels)]
