"""A whole chain as one task for each chunk, which reads one halo from its neighbours.

A task holds the graph, its box and a device's name, so any worker can run it, or run it again.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import pickle
from collections.abc import Sequence
from typing import Any

import dask.array
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, TaskRef
from dask.task_spec import Task as DaskTask
from numpy.typing import NDArray

from vicinal._interop.arrays import is_dask
from vicinal._interop.binding import Binding
from vicinal._interop.site import Site, falling_back
from vicinal._io import StoredPixels
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Node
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
from vicinal._kernels.blocks.partition import Chunks, Partition
from vicinal._records import frozen
from vicinal._runtime import specialise
from vicinal._runtime.block import BlockRunner, fetched, fetcher_for
from vicinal._runtime.feeds import Part


def chunks_for(graph: Graph, images: Sequence[Any]) -> Chunks:
    """Return the chunks of the largest Dask array, as they lie in the result."""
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


def tasks_for(graph: Graph, images: Sequence[Any], chunks: Chunks, device: str | None) -> list[Any]:
    """A Dask array for each output of a graph that has no scan and no global node."""
    images = [i if isinstance(i, StoredPixels) else dask.array.asarray(i) for i in images]
    arrays = [image for image in images if not isinstance(image, StoredPixels)]
    files = tuple(image if isinstance(image, StoredPixels) else None for image in images)
    work = _Work(graph, tokenize(pickle.dumps(graph)), files, device)
    name = f"vicinal-{tokenize(pickle.dumps(work), chunks, [array.name for array in arrays])}"
    grid, layer = Partition(chunks).spans, {}
    edges = [
        None if isinstance(i, StoredPixels) else [np.cumsum((0, *sizes)) for sizes in i.chunks]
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


@frozen
class _Work:
    graph: Graph
    token: str  # names the graph in every worker's cache
    files: tuple[StoredPixels | None, ...]
    device: str | None

    def __call__(self, box: Box, places: Sequence[Sequence[Box]], *chunks: Sequence[Any]) -> Any:
        """Each source's chunks come with their boxes."""
        outputs = self.graph.outputs
        if not volume(box):
            empty = tuple(np.empty([*map(len, box)], node.dtype) for node in outputs)
            return empty if len(empty) > 1 else empty[0]
        fetchers = [
            fetcher_for(file) if file else functools.partial(_gathered, own, arrays, source)
            for file, own, arrays, source in zip(
                self.files, places, chunks, self.graph.sources, strict=True
            )
        ]
        images, held = zip(*fetched(self.graph, box, fetchers), strict=True)

        def work(site: Site) -> Any:
            runner = BlockRunner(
                self.graph, site.device or specialise.choose(self.graph, box), self.token
            )
            executable = runner.executable(site.placement._replace(box=box, regions=held))
            return Binding(executable, site, is_tuple=True).run(images, site.arrays, [])

        results = falling_back(work, images, self.device)
        return results if len(results) > 1 else results[0]


def _gathered(
    places: Sequence[Box], chunks: Sequence[Any], source: Node, region: Region | None
) -> Part | None:
    """Return a region of a source, from the chunks that lie in some places."""
    if region is None:
        return None
    for chunk in chunks:
        if isinstance(chunk, np.ma.MaskedArray):
            raise TypeError("a chunk is a masked array, whose mask would be lost: fill it first")
    array = np.empty_like(chunks[0], source.dtype, order="C", shape=shape_of(region))
    for (place, chunk), box in itertools.product(zip(places, chunks, strict=True), boxes(region)):
        if volume(shared := overlap(place, box)):
            array[slices(shared, region)] = chunk[slices(shared, region_of(place))]
    return array, region
