"""Dask arrays. A whole chain is one task for each chunk, which reads one halo from its neighbours.

A task holds the graph, its box and a device's name, so any worker can run it, or run it again.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import pickle
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vicinal._interop.arrays import as_numpy, is_dask, is_plain
from vicinal._interop.binding import Binding
from vicinal._interop.site import Site, falling_back
from vicinal._io import Pixels, Writer
from vicinal._io.drafts import drafting
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Node, Scan, Source
from vicinal._ir.regions import (
    Box,
    Region,
    Spans,
    boxes,
    merge,
    overlap,
    region_of,
    shape_of,
    slices,
    volume,
)
from vicinal._kernels.global_node import KernelGlobal
from vicinal._kernels.statistics.ranks import SelectRanks
from vicinal._runtime import specialise
from vicinal._runtime.carries import localised, needed
from vicinal._runtime.feeds import Feed, Part, unread
from vicinal._runtime.out_of_core.driver import Method, Task
from vicinal._runtime.out_of_core.measurements import Measurement
from vicinal._runtime.out_of_core.partition import Chunks, Partition
from vicinal._runtime.out_of_core.rewriting import without_globals
from vicinal._runtime.schedule import by_shape

if TYPE_CHECKING:
    from vicinal._interop.dask_driver import DaskDriver


def distribute(
    graph: Graph, images: Sequence[Any], device: str | None, wanted: Chunks = ()
) -> list[Any]:
    """A Dask array for each output. Those of one shape come from the same tasks.

    Their chunks are those that are `wanted`, or else follow the inputs'.
    """
    planner = _Planner(graph, images, device, wanted)
    outputs, results = without_globals(graph.outputs, planner), dict[int, Any]()
    for group in by_shape(outputs):
        arrays = planner.arrays([outputs[index] for index in group], wanted)
        results.update(zip(group, arrays, strict=True))
    return [results[index] for index in range(len(outputs))]


def measured(
    graph: Graph, images: Sequence[Any], device: str | None, measurement: Measurement
) -> Any:
    """The table of a graph's outputs, which is computed now."""
    planner = _Planner(graph, images, device)
    arrays = planner.inputs(without_globals(graph.outputs, planner))
    driver = planner.driver(measurement, arrays)
    inputs = driver.reading(arrays)
    return driver.computed(measurement.run(Task(driver, inputs.partition, inputs)))


class _Planner:
    """Makes Dask arrays of the nodes of one graph."""

    def __init__(
        self, graph: Graph, images: Sequence[Any], device: str | None, wanted: Chunks = ()
    ) -> None:
        self.images: dict[Node, Any] = dict(zip(graph.sources, images, strict=True))
        self._device, self._wanted, self._own = device, wanted, set[Node]()

    def _source(self, array: Any) -> Node:
        self.images[source := Source(array.shape, array.dtype, ())] = array
        self._own.add(source)
        return source

    def arrays(self, nodes: Sequence[Node], chunks: Chunks = ()) -> list[Any]:
        """They have one shape, and follow from no global node."""
        images = self.images

        def period_of(node: Scan, axis: int) -> int:
            return max(*chunks_for(*needed([node], images))[axis], 1)

        def store(node: Node, axis: int) -> Node:
            own = list(chunks_for(*(part := needed([node], images))))
            if isinstance(node, Scan):
                own[axis] = (node.shape[axis],)
            return self._source(*_tasks(*part, tuple(own), self._device))

        chunks = chunks or chunks_for(*needed(nodes, images))
        local = localised(Graph((*nodes,), ()), period_of, store)
        return _tasks(*needed(local, images), chunks, self._device)

    def _chunks(self, nodes: Sequence[Node]) -> Chunks:
        """Without empty ones. An image that no Dask array bears on is cut as Dask would cut it."""
        from dask.array.core import normalize_chunks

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
        from dask.base import tokenize

        from vicinal._interop.dask_driver import DaskDriver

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
        is_small = math.prod(image.shape[axis] for axis in node.axes) < math.prod(partition.sides)
        if (uncut := partition.uncut(node.axes)) != partition:
            if not (is_small and isinstance(node.algorithm, SelectRanks)):
                return None
            *pixels, ranks = node.inputs
            recut = [self._source(array.rechunk(uncut.chunks)) for array in self.inputs(pixels)]
            node = replace(node, inputs=(*recut, ranks))
        chunks = uncut.resized({axis: node.shape[axis] for axis in node.axes}).chunks
        return self._source(*self.arrays([node], chunks))

    def apply(self, method: Method, shared: Collection[Node]) -> Node:
        import dask

        arrays = self.inputs(method.inputs)
        extra = self.inputs([method.extra]) if method.extra else []
        if method.has_rounds:  # what they compute is kept for whatever else will read it
            later = [*self._own.intersection(shared)]
            arrays, kept = dask.persist(arrays, [self.images[node] for node in later])
            self.images.update(zip(later, kept, strict=True))
        node = method.node
        driver = self.driver((node.algorithm, node.axes, node.values), [*arrays, *extra])
        inputs = driver.reading(arrays)
        result = driver.images(method.written(inputs.partition), [method.dtype])
        method.run(
            Task(driver, inputs.partition, inputs, driver.reading(extra) if extra else None), result
        )
        (array,) = driver.arrays_of(result)
        if not method.is_reduction:
            array = array.rechunk(arrays[0].chunks)
        if not is_plain(like := arrays[0]._meta):
            array = array.map_blocks(
                functools.partial(np.asarray, like=like), meta=like.astype(array.dtype)
            )
        return self._source(array)


class _Outliner(_Planner):
    """Names the stages, and runs none."""

    def __init__(self, graph: Graph, images: Sequence[Any]) -> None:
        super().__init__(graph, images, None)
        self.stages = list[str]()

    def whole(self, node: KernelGlobal) -> Node | None:
        if source := super().whole(node):
            self.stages.append(f"{node.algorithm.title}, of whole images")
        return source

    def apply(self, method: Method, shared: Collection[Node]) -> Node:
        import dask.array

        self.stages.append(method.summary)
        partition = Partition(self._chunks(method.inputs))
        chunks = (method.written(partition) if method.is_reduction else partition).chunks
        return self._source(dask.array.empty(method.node.shape, dtype=method.dtype, chunks=chunks))


def outline(graph: Graph, images: Sequence[Any]) -> tuple[Graph, list[Any], list[str]]:
    """For `explain`: the graph of the last tasks, its images, and the stages before them."""
    outliner = _Outliner(graph, images)
    return *needed(without_globals(graph.outputs, outliner), outliner.images), outliner.stages


def chunks_for(graph: Graph, images: Sequence[Any]) -> Chunks:
    """Those of the largest Dask array, as they lie in the result."""
    pairs = [pair for pair in zip(graph.sources, images, strict=True) if is_dask(pair[1])]
    laid: list[tuple[int, ...]] = [(length,) for length in graph.shape]
    if not pairs:
        return tuple(laid)
    source, array = max(pairs, key=lambda pair: math.prod(pair[0].shape))
    for own, axis, step in zip(array.chunks, *graph.alignments()[source], strict=True):
        if axis is not None and (length := graph.shape[axis]):
            count, rest = divmod(length, side := max(round(max(own) / step), 1))
            laid[axis] = own if sum(own) == length else (side,) * count + (rest,) * (rest > 0)
    return tuple(laid)


def _spans(sizes: Sequence[int]) -> list[range]:
    return [range(*pair) for pair in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _tasks(graph: Graph, images: Sequence[Any], chunks: Chunks, device: str | None) -> list[Any]:
    import dask.array
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import List, TaskRef
    from dask.task_spec import Task as DaskTask

    images = [i if isinstance(i, Pixels) else dask.array.asarray(i) for i in images]
    arrays = [image for image in images if not isinstance(image, Pixels)]
    files = tuple(image if isinstance(image, Pixels) else None for image in images)
    work = _Work(graph, tokenize(pickle.dumps(graph)), files, device)
    name = f"vicinal-{tokenize(pickle.dumps(work), chunks, [array.name for array in arrays])}"
    grid, layer = [*map(_spans, chunks)], {}
    edges = [
        None if isinstance(i, Pixels) else [np.cumsum((0, *sizes)) for sizes in i.chunks]
        for i in images
    ]
    for index in itertools.product(*(range(len(sizes)) for sizes in chunks)):
        box = tuple(spans[i] for spans, i in zip(grid, index, strict=True))
        regions = graph.regions_for(box) if volume(box) else {}
        places, keys = [], []
        for source, image, own in zip(graph.sources, images, edges, strict=True):
            is_read = own is not None and source in regions and all(source.shape)
            met = [*map(_meeting, regions[source], own)] if own and is_read else [{}]
            places.append([*itertools.product(*(each.values() for each in met))])
            keys.append(List(*(TaskRef((image.name, *each)) for each in itertools.product(*met))))
        layer[name, *index] = DaskTask((name, *index), functools.partial(work, box, places), *keys)
    like = arrays[0]._meta if arrays else np.empty(0)
    metas = [np.empty_like(like, node.dtype, shape=(0,) * len(chunks)) for node in graph.outputs]
    tasks = HighLevelGraph.from_collections(name, layer, arrays)
    whole = dask.array.Array(tasks, name, chunks, meta=metas[0])
    if len(metas) == 1:
        return [whole]
    return [whole.map_blocks(operator.getitem, i, meta=meta) for i, meta in enumerate(metas)]


def _meeting(spans: Spans, edges: NDArray[np.int64]) -> dict[int, range]:
    """The chunks along an axis that some spans touch, by their numbers."""
    ends = (np.searchsorted(edges, (span[0], span[-1]), "right").tolist() for span in spans)
    numbers = itertools.chain(*merge(range(first - 1, last) for first, last in ends))
    return {i: span for i in numbers if (span := range(edges[i], edges[i + 1]))}


@dataclass(frozen=True)
class _Work:
    graph: Graph
    token: str  # names the graph in every worker's cache
    files: tuple[Pixels | None, ...]
    device: str | None

    def __call__(self, box: Box, places: Sequence[Sequence[Box]], *chunks: Sequence[Any]) -> Any:
        """Each source's chunks come with their boxes."""
        outputs = self.graph.outputs
        if not volume(box):
            empty = tuple(np.empty([*map(len, box)], node.dtype) for node in outputs)
            return empty if len(empty) > 1 else empty[0]
        regions = self.graph.regions_for(box)
        parts: list[Part] = []
        for source, file, own, arrays in zip(
            self.graph.sources, self.files, places, chunks, strict=True
        ):
            if blank := unread(source, regions):
                parts.append(blank)
            elif file:
                parts.append(Feed(file).fetch(regions[source]))
            else:
                parts.append(_gathered(regions[source], own, arrays, source))
        images, held = zip(*parts, strict=True)

        def work(site: Site) -> Any:
            placement = site.placement._replace(box=box, regions=held)
            device = site.device or specialise.choose(self.graph, box)
            executable = specialise.for_block(self.token, self.graph, placement, device)
            return Binding(executable, site, is_tuple=True).run(images, site.arrays, [])

        results = falling_back(work, images, self.device)
        return results if len(results) > 1 else results[0]


def _gathered(
    region: Region, places: Sequence[Box], chunks: Sequence[Any], source: Node
) -> tuple[Any, Region]:
    for chunk in chunks:
        if isinstance(chunk, np.ma.MaskedArray):
            raise TypeError("a chunk is a masked array, whose mask would be lost: fill it first")
    array = np.empty_like(chunks[0], source.dtype, order="C", shape=shape_of(region))
    for (place, chunk), box in itertools.product(zip(places, chunks, strict=True), boxes(region)):
        if volume(shared := overlap(place, box)):
            array[slices(shared, region)] = chunk[slices(shared, region_of(place))]
    return array, region


class Computed(Pixels):
    """A Dask array, brought to this process a block at a time."""

    def __init__(self, array: Any) -> None:
        self.shape, self.dtype, self._array = array.shape, array.dtype, array
        self.chunk_shape = tuple(max(side, 1) for side in array.chunksize)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        part = self._array[slices(box)]
        into[...] = as_numpy(part.compute(), "a chunk")


def write_chunks(arrays: Sequence[Any], writer: Writer) -> None:
    """Have the workers write pixels and any validity, in a format that processes can share."""
    import dask.array

    sides, ones = tuple(max(side, 1) for side in arrays[0].chunksize), (1,) * arrays[0].ndim
    with drafting(writer.path, overwrite=writer.options.overwrite) as draft:
        writer.begin(draft, sides)
        if arrays[0].size:
            even = [array.rechunk(sides) for array in arrays]
            moved = dask.array.map_blocks(
                _write, *even, writer=writer, chunks=ones, meta=np.ones(ones, int)
            )
            writer.moved = int(moved.compute().sum())
            writer.finish()


def _write(*chunks: Any, writer: Writer, block_info: Any) -> NDArray[np.int64]:
    """Gives a single pixel, for Dask to wait for: the count of those that had to be moved."""
    box = tuple(range(*ends) for ends in block_info[0]["array-location"])
    (pixels, *valid), moved = (as_numpy(chunk, "a chunk") for chunk in chunks), 0
    if valid:
        moved = writer.write_masked(box, pixels.copy(), *valid)
    else:
        writer.write(box, pixels)
    return np.full((1,) * pixels.ndim, moved)
