"""Turns a graph into Dask arrays: its global nodes by their rules, and the rest by chunks."""

from __future__ import annotations

import functools
import math
import pickle
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import tokenize

from vicinal._interop.arrays import is_dask, is_plain
from vicinal._interop.cluster.driver import DaskDriver
from vicinal._interop.cluster.tasks import chunks_for, tasks_for
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Node, Scan, Source
from vicinal._kernels.blocks.partition import Chunks, Partition
from vicinal._kernels.blocks.rule import BlockRule, Task
from vicinal._kernels.blocks.tables import Tabulation
from vicinal._kernels.global_node import KernelGlobal
from vicinal._runtime.carries import localised, needed
from vicinal._runtime.local_schedule import by_shape
from vicinal._runtime.schedule import without_globals
from vicinal._runtime.stages import Outline, title_of


def distribute(
    graph: Graph, images: Sequence[Any], device: str | None, wanted: Chunks = ()
) -> list[Any]:
    """A Dask array for each output. Those of one shape come from the same tasks.

    Their chunks are those that are `wanted`, or else follow the inputs'.
    """
    planner = _ChunkPlanner(graph, images, device, wanted)
    outputs, results = without_globals(graph.outputs, planner), dict[int, Any]()
    for group in by_shape(outputs):
        arrays = planner.arrays([outputs[index] for index in group], wanted)
        results.update(zip(group, arrays, strict=True))
    return [results[index] for index in range(len(outputs))]


def tabulated(
    graph: Graph, images: Sequence[Any], device: str | None, tabulation: Tabulation
) -> Any:
    """The table of a graph's outputs, which is computed now."""
    planner = _ChunkPlanner(graph, images, device)
    arrays = planner.inputs(without_globals(graph.outputs, planner))
    driver = planner.driver(tabulation, arrays)
    inputs = driver.reading(arrays)
    return driver.computed(tabulation.run(Task(driver, inputs.partition, inputs)))


class _ChunkPlanner:
    """Makes Dask arrays of the nodes of one graph."""

    def __init__(
        self, graph: Graph, images: Sequence[Any], device: str | None, wanted: Chunks = ()
    ) -> None:
        self.images: dict[Node, Any] = dict(zip(graph.sources, images, strict=True))
        self._device, self._wanted, self._own = device, wanted, set[Node]()
        self.stages = list[Outline]()

    def _note(self, title: str, chunks: Chunks) -> None:
        self.stages.append(Outline(title, math.prod(map(len, chunks)), [*map(max, chunks)]))

    def _source(self, array: Any) -> Node:
        self.images[source := Source(array.shape, array.dtype, ())] = array
        self._own.add(source)
        return source

    def arrays(self, nodes: Sequence[Node], chunks: Chunks = ()) -> list[Any]:
        """Return a Dask array for each of some nodes of one shape, which need no global node."""
        return tasks_for(*self.last_stage(nodes, chunks), self._device)

    def last_stage(
        self, nodes: Sequence[Node], chunks: Chunks = ()
    ) -> tuple[Graph, list[Any], Chunks]:
        """Return a graph of which any chunk can be computed alone, its images, and its chunks."""
        images = self.images

        def period_of(node: Scan, axis: int) -> int:
            return max(*chunks_for(*needed([node], images))[axis], 1)

        def store(node: Node, axis: int) -> Node:
            own = list(chunks_for(*(part := needed([node], images))))
            if isinstance(node, Scan):
                own[axis] = (node.shape[axis],)
            self._note("the carries of an integral", tuple(own))
            return self._source(*tasks_for(*part, tuple(own), self._device))

        chunks = chunks or chunks_for(*needed(nodes, images))
        local = localised(Graph((*nodes,), ()), period_of, store)
        return *needed(local, images), chunks

    def _chunks(self, nodes: Sequence[Node]) -> Chunks:
        """Return chunks for some nodes, none empty.

        Where no Dask array bears, they are Dask's own.
        """
        graph, images = needed(nodes, self.images)
        chunks: Chunks = chunks_for(graph, images)
        if not any(is_dask(image) and image.size > 1 for image in images):
            is_wanted = tuple(map(sum, self._wanted)) == graph.shape
            chunks = (
                self._wanted if is_wanted else normalize_chunks("auto", graph.shape, dtype="f8")
            )
        return tuple(tuple(filter(None, lengths)) for lengths in chunks)

    def inputs(self, nodes: Sequence[Node]) -> list[Any]:
        chunks = self._chunks(nodes)
        given: list[Any] = [self.images.get(node) for node in nodes]
        is_ready = all(is_dask(a) and a.chunks == chunks and a.dtype.isnative for a in given)
        return given if is_ready else self.arrays(nodes, chunks)

    def driver(self, work: Any, arrays: Sequence[Any]) -> DaskDriver:
        names = [array.name for array in arrays]
        return DaskDriver(tokenize(pickle.dumps(work), names, self._device), self._device)

    # What `without_globals` asks for.

    def is_file(self, node: Node) -> bool:
        return False

    def store(self, nodes: Sequence[Node]) -> list[Node]:
        return [*map(self._source, self.inputs(nodes))]

    def whole(self, node: KernelGlobal) -> Node | None:
        """Ranks take many passes, so it pays to cut small images anew."""
        image = node.inputs[0]
        partition = Partition(
            self._chunks([each for each in node.inputs if each.shape == image.shape])
        )
        is_small = math.prod(image.shape[axis] for axis in node.reach) < math.prod(partition.sides)
        if (uncut := partition.uncut(node.reach)) != partition:
            if not (is_small and node.algorithm.block_rule.prefers_whole_images):
                return None
            *pixels, ranks = node.inputs
            recut = [self._source(array.rechunk(uncut.chunks)) for array in self.inputs(pixels)]
            node = replace(node, inputs=(*recut, ranks))
        chunks = uncut.resized({axis: node.shape[axis] for axis in node.reach}).chunks
        self._note(f"{node.algorithm.title}, of whole images", chunks)
        return self._source(*self.arrays([node], chunks))

    def apply(self, rule: BlockRule[Any], shared: Collection[Node]) -> Node:
        arrays = self.inputs(rule.inputs)
        extra = self.inputs([rule.extra]) if rule.extra else []
        if rule.has_rounds:  # what they compute is kept for whatever else will read it
            later = [*self._own.intersection(shared)]
            arrays, kept = dask.persist(arrays, [self.images[node] for node in later])
            self.images.update(zip(later, kept, strict=True))
        driver = self.driver((rule.algorithm, rule.node.axes, rule.values), [*arrays, *extra])
        inputs = driver.reading(arrays)
        result = driver.images(rule.written(inputs.partition), [rule.dtype])
        rule.run(
            Task(driver, inputs.partition, inputs, driver.reading(extra) if extra else None), result
        )
        (array,) = driver.arrays_of(result)
        if _keeps_grid(rule):
            array = array.rechunk(arrays[0].chunks)
        if not is_plain(like := arrays[0]._meta):
            array = array.map_blocks(
                functools.partial(np.asarray, like=like), meta=like.astype(array.dtype)
            )
        return self._source(array)


def _keeps_grid(rule: BlockRule[Any]) -> bool:
    """Whether a rule's result can have the chunks of its inputs."""
    return not rule.is_reduction and rule.node.shape == rule.inputs[0].shape


class _Outliner(_ChunkPlanner):
    """Builds no tasks for a global node, since those of some would run at once."""

    def apply(self, rule: BlockRule[Any], shared: Collection[Node]) -> Node:
        partition = Partition(self._chunks(rule.inputs))
        self._note(title_of(rule), partition.chunks)
        chunks = (partition if _keeps_grid(rule) else rule.written(partition)).chunks
        return self._source(dask.array.empty(rule.node.shape, dtype=rule.dtype, chunks=chunks))


def outline(graph: Graph, images: Sequence[Any]) -> tuple[Graph, list[Any], Chunks, list[Outline]]:
    """Return the graph of the last tasks, its images and chunks, and the stages before it."""
    outliner = _Outliner(graph, images, None)
    return *outliner.last_stage(without_globals(graph.outputs, outliner)), outliner.stages
