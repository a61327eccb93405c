"""The stages of a job in this process, all planned within a budget before any pixel is read."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from vicinal._compiler.ir import Type
from vicinal._devices import Device
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Global, Node, Scan, Source
from vicinal._ir.regions import Box, Shape, shape_of, whole
from vicinal._kernels.blocks.partition import Partition, shortened
from vicinal._kernels.blocks.rule import BlockRule
from vicinal._kernels.global_node import KernelGlobal
from vicinal._planner.views import Layout
from vicinal._runtime.budget import Budget, TooLittleMemoryError, spelt
from vicinal._runtime.carries import localised, needed
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.schedule import without_globals
from vicinal._runtime.sizer import AMPLE_BLOCK
from vicinal._runtime.stages import RuleStage, Stage, StreamStage
from vicinal._runtime.storage import RegionSink, RegionSource
from vicinal._runtime.stream import Stream
from vicinal._runtime.temporary import Storage, Store, StoreSink
from vicinal._runtime.worker import TABLES_SHARE, HostWorker

Targets: TypeAlias = Sequence[RegionSink | Layout]

_Last = TypeVar("_Last")

_HELD_SHARE = 16  # small stores may take one part in so many of the budget
_PERIODS_SHARE = 512  # bytes of the budget for each pixel in a cube of a scan's period
_LEAST_PERIOD = 16
_LEAST_BLOCK, _LARGEST_BLOCK = 1 << 9, 1 << 27  # pixels of a global algorithm
_MOST_SURPLUS = 1.15  # pixels that are read for each one of a block


@dataclass
class _Room(RegionSink):
    """Stands for a reader of blocks, so that they leave it the memory that it needs."""

    dtype: Type
    needs: Callable[[Shape], int]
    seeks_each_row = False

    def memory(self, block: Shape) -> int:
        return self.needs(block)

    def write(self, box: Box, pixels: Any) -> None:
        raise NotImplementedError


class Schedule:
    """The stages of one graph. Each method adds those that some nodes need, and runs none."""

    def __init__(self, graph: Graph, images: Sequence[Any], device: Device, budget: Budget) -> None:
        self.images: dict[Node, Any] = dict(zip(graph.sources, images, strict=True))
        if any(isinstance(node, Scan | Global) for node in graph.nodes):
            budget = budget._replace(reserved=budget.bytes // _HELD_SHARE)
        self.device, self._budget, self.stages = device, budget, list[Stage]()
        self.worker = HostWorker(device, budget)
        self.storage = Storage(budget)
        self._own = list[Store]()

    def streams(self, outputs: Sequence[Node], targets: Targets) -> list[Stream]:
        """The last ones: one for the outputs of each shape."""
        if len(groups := by_shape(outputs)) == 1 and (
            stream := self._of_whole_images(outputs, targets, self._budget)
        ):
            return [stream]
        local = without_globals(outputs, self)
        return [self._stream([local[i] for i in own], [targets[i] for i in own]) for own in groups]

    def blocks(
        self, outputs: Sequence[Node], needs: Callable[[Shape], int], *, has_tables: bool
    ) -> tuple[tuple[Graph, Sequence[Any]], Partition]:
        """A graph with its images, and blocks in which to read it that leave some memory free."""
        rooms = [_Room(node.dtype, (lambda _: 0) if i else needs) for i, node in enumerate(outputs)]
        budget = self._beside_tables if has_tables else self._budget
        stream = self._of_whole_images(outputs, rooms, budget) or self._stream(
            without_globals(outputs, self), rooms, budget
        )
        return (stream.graph, stream.images), self._blocks_of(stream)

    def stored(self, outputs: Sequence[Node]) -> list[Store]:
        """Plan the stages that store some outputs of one shape."""
        nodes = without_globals(outputs, self)
        new = [node for node in nodes if not isinstance(self.images.get(node), Store)]
        sources = dict(zip(new, self.store(new) if new else (), strict=True))
        return [self.images[sources.get(node, node)] for node in nodes]

    def run(self, kept: Iterable[Any], progress: Progress = SILENT) -> None:
        """Run the stages. A store goes after its last reader, unless it is `kept`."""
        progress.expect(sum(stage.passes for stage in self.stages))
        own = {id(store): store for store in self._own}
        last_readers = {id(image): stage for stage in self.stages for image in stage.reads}
        spent = (own.keys() & last_readers.keys()) - {*map(id, kept)}
        for stage in self.stages:
            with self.device.queue.keeping_spares():  # or each block would touch new pages
                stage.run(progress)
            for key in (key for key in spent if last_readers[key] is stage):
                own[key].records.close()

    def close(self) -> None:
        self.storage.close()

    # What `without_globals` asks for.

    def is_file(self, node: Node) -> bool:
        image = self.images.get(node)
        return isinstance(image, RegionSource) and not isinstance(image, Store)

    def store(self, nodes: Sequence[Node]) -> list[Node]:
        stores = self._stores_for(nodes)
        return self._filled(
            "a stored result", stores, self._stream(nodes, [*map(StoreSink, stores)])
        )

    def whole(self, node: KernelGlobal) -> Node | None:
        stores = self._stores_for([node])
        stream = self._of_whole_images([node], [*map(StoreSink, stores)], self._budget)
        title = f"{node.algorithm.title}, of whole images"
        return self._filled(title, stores, stream)[0] if stream else None

    def apply(self, rule: BlockRule[Any], shared: Collection[Node]) -> Node:
        if rule.is_reduction:
            inputs, partition = self.blocks(rule.inputs, rule.memory, has_tables=rule.has_tables)
        else:
            inputs = needed(rule.inputs, self.images)
            partition = self._cubes(rule, *inputs)
        graphs = [inputs, *([needed([rule.extra], self.images)] if rule.extra else [])]
        result = Store(self.storage, rule.node.shape, rule.dtype)
        result.cut(rule.written(partition).sides)
        self.stages.append(RuleStage(rule, graphs, partition, result, self.worker, self.storage))
        return self._source(result)

    def _source(self, store: Store) -> Node:
        self.images[source := Source(store.shape, store.dtype, ())] = store
        self._own.append(store)
        return source

    def _stores_for(self, nodes: Sequence[Node]) -> list[Store]:
        return [Store(self.storage, node.shape, node.dtype) for node in nodes]

    def _filled(self, title: str, stores: Sequence[Store], stream: Stream) -> list[Node]:
        for store in stores:
            store.cut(stream.blocks.sides)
        self.stages.append(StreamStage(title, stream, stores))
        return [*map(self._source, stores)]

    def _stream(
        self, outputs: Sequence[Node], targets: Targets, budget: Budget | None = None
    ) -> Stream:
        def period_of(node: Scan, axis: int) -> int:
            pixels = max(self._budget.bytes // _PERIODS_SHARE, 1)
            return max(1 << (pixels.bit_length() - 1) // len(node.window.axes), _LEAST_PERIOD)

        def store(node: Node, axis: int) -> Node:
            graph, (table,) = needed([node], self.images), self._stores_for([node])
            stream = Stream(*graph, [StoreSink(table)], self.device, self._budget)
            return self._filled("the carries of an integral", [table], stream)[0]

        outputs = localised(Graph((*outputs,), ()), period_of, store)
        return Stream(*needed(outputs, self.images), targets, self.device, budget or self._budget)

    def _of_whole_images(
        self, outputs: Sequence[Node], targets: Targets, budget: Budget
    ) -> Stream | None:
        """A stream that needs no stage because its blocks hold whole images, if those fit."""
        graph, images = needed(outputs, self.images)
        nodes = [node for node in graph.nodes if isinstance(node, Global)]
        sizes = (math.prod(n.inputs[0].shape[axis] for axis in n.reach) for n in nodes)
        has_scan = any(isinstance(node, Scan) for node in graph.nodes)
        if not nodes or has_scan or max(sizes) > budget.room:
            return None
        with suppress(TooLittleMemoryError):
            return Stream(graph, images, targets, self.device, budget._replace(is_firm=True))
        return None

    @property
    def _beside_tables(self) -> Budget:
        return self._budget._replace(
            reserved=self._budget.reserved + self._budget.room // TABLES_SHARE
        )

    def _blocks_of(self, stream: Stream) -> Partition:
        return Partition.regular(stream.graph.shape, stream.blocks.sides)

    def _cubes(self, rule: BlockRule[Any], graph: Graph, images: Sequence[Any]) -> Partition:
        """Ample blocks that fit, with the fewest images of a batch and the least surface."""
        budget = self._beside_tables if rule.has_tables else self._budget
        stores = {n for n, i in zip(graph.sources, images, strict=True) if isinstance(i, Store)}
        codec = max(store.memory for store in self._stores_for([*stores, rule.node]))

        def memory(sides: Shape) -> int:
            regions = graph.regions_for(whole(rule.window(sides)))
            held = (
                node for node in regions if node in stores or node in graph.outputs or node.inputs
            )
            read = sum(math.prod(shape_of(regions[node])) * node.dtype.itemsize for node in held)
            return rule.memory(sides) + read + codec

        def halved(sides: Shape) -> Shape:
            batch = len(sides) - rule.ndim
            axes = range(batch) if math.prod(sides[:batch]) > 1 else range(batch, len(sides))
            return (*shortened(sides, axes, math.prod(sides) - 1),)

        def is_needless(sides: Shape) -> bool:
            """Whether half would do. Its arrays reuse the last block's pages, and stay in cache."""
            pixels, half = math.prod(sides), halved(sides)
            is_thrifty = math.prod(rule.window(half)) <= _MOST_SURPLUS * math.prod(half)
            return pixels > (AMPLE_BLOCK if is_thrifty else _LARGEST_BLOCK)

        sides = graph.shape
        while is_needless(sides) or (size := memory(sides)) > budget.room:
            if math.prod(sides) <= _LEAST_BLOCK:
                if budget.is_firm:
                    raise budget.too_little(size)
                break
            sides = halved(sides)
        return Partition.regular(graph.shape, sides)


def by_shape(outputs: Sequence[Node]) -> list[list[int]]:
    """The indices of the outputs that have each shape, and so can share their blocks."""
    groups = dict[Shape, list[int]]()
    for index, node in enumerate(outputs):
        groups.setdefault(node.shape, []).append(index)
    return [*groups.values()]


@contextmanager
def scheduled(
    graph: Graph,
    images: Sequence[Any],
    device: Device,
    budget: Budget,
    plan: Callable[[Schedule], _Last],
) -> Iterator[tuple[Schedule, _Last]]:
    """A schedule and what `plan` has made with it. If memory is short, the error names enough."""
    tried = budget = budget.on(device)
    while True:
        with closing(Schedule(graph, images, device, tried)) as schedule:
            try:
                last = plan(schedule)
            except TooLittleMemoryError as error:  # other stages may need more still
                tried = tried._replace(bytes=Budget.of(spelt(error.needed)).bytes)
                continue
            if tried is not budget:
                raise TooLittleMemoryError(budget.bytes, tried.bytes)
            yield schedule, last
            return


@contextmanager
def streaming(
    graph: Graph,
    images: Sequence[Any],
    targets: Targets,
    device: Device,
    budget: Budget,
    progress: Progress = SILENT,
) -> Iterator[list[Stream]]:
    """The last streams, once the stages before them have run."""
    with scheduled(graph, images, device, budget, lambda s: s.streams(graph.outputs, targets)) as (
        schedule,
        last,
    ):
        schedule.run([image for stream in last for image in stream.images], progress)
        yield last
