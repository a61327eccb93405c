"""The driver of a stream. It makes each call at once, and spills what has to wait."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Device
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Box, Region, boxes, region_of, shape_of, slices, volume
from vicinal._planner.planner import Placement
from vicinal._runtime.buffers import layout_of
from vicinal._runtime.feeds import Feed, Part, unread
from vicinal._runtime.out_of_core.driver import Driver, Rows
from vicinal._runtime.out_of_core.partition import Partition
from vicinal._runtime.out_of_core.worker import Worker
from vicinal._runtime.specialise import for_block
from vicinal._runtime.storage import RegionSource, Shape
from vicinal._runtime.temporary import Shelf, Storage, Store


class Stores:
    """Images of one shape."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self._stores = stores

    def __getitem__(self, box: Box) -> list[NDArray[Any]]:
        return [_read(store, region_of(box)) for store in self._stores]

    def __setitem__(self, box: Box, blocks: Sequence[NDArray[Any]]) -> None:
        for store, block in zip(self._stores, blocks, strict=True):
            store.write(box, block)


def _read(store: Store, region: Region) -> NDArray[Any]:
    array = np.empty(shape_of(region), store.dtype)
    for box in boxes(region):
        store.read(box, array[slices(box, region)])
    return array


class Computed:
    """The outputs of a graph, computed whenever a box is read. It reports each one's share."""

    def __init__(
        self, graph: Graph, images: Sequence[Any], device: Device, report: Callable[[float], None]
    ) -> None:
        self._graph, self._device, self._report = graph, device, report
        self._images = dict(zip(graph.sources, images, strict=True))
        self._feeds = {n: Feed(i) for n, i in self._images.items() if isinstance(i, RegionSource)}
        self._stored = {n for n in graph.outputs if isinstance(self._images.get(n), Store)}
        self._rest = Graph(tuple(n for n in graph.outputs if n not in self._stored), graph.sources)

    def _fetch(self, source: Node, regions: dict[Node, Region]) -> Part:
        if source not in self._feeds:
            return self._images[source], None
        if blank := unread(source, regions):
            return blank
        if isinstance(store := self._images[source], Store):
            return _read(store, regions[source]), regions[source]
        return self._feeds[source].fetch(regions[source])

    def __getitem__(self, box: Box) -> list[NDArray[Any]]:
        arrays = {node: _read(self._images[node], region_of(box)) for node in self._stored}
        if (rest := self._rest).outputs:
            regions = rest.regions_for(box)
            inputs, held = zip(
                *(self._fetch(source, regions) for source in rest.sources), strict=True
            )
            outs = [np.empty([*map(len, box)], node.dtype) for node in rest.outputs]
            placement = Placement([*map(layout_of, inputs)], [*map(layout_of, outs)], box, held)
            for_block(rest, rest, placement, self._device).run([*outs, *inputs])
            arrays.update(zip(rest.outputs, outs, strict=True))
        self._report(volume(box) / math.prod(self._graph.shape))
        return [arrays[node] for node in self._graph.outputs]


class InProcess(Driver):
    def __init__(self, worker: Worker, storage: Storage) -> None:
        self.worker, self._storage, self._own = worker, storage, list[Shelf | Store]()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def merged(
        self, merge: Callable[[list[Any]], Any], summaries: Iterable[Any], rows: Rows | None = None
    ) -> Any:
        """Tables of about one length are merged, as the digits of a binary counter carry."""
        if rows is None:
            return functools.reduce(lambda *pair: merge([*pair]), summaries)
        tables = list[Any]()
        for summary in summaries:
            tables.append(summary)
            self.worker.check_rows(sum(map(len, tables)), *rows)
            while len(tables) > 1 and len(tables[-2]) <= 2 * len(tables[-1]):
                tables[-2:] = [merge(tables[-2:])]
        return merge(tables) if len(tables) > 1 else tables[0]

    def wait(self, futures: Sequence[Any]) -> list[Any]:
        return [*futures]

    def shelf(self, shape: Shape) -> Shelf:
        self._own.append(shelf := Shelf(self._storage, shape))
        return shelf

    def images(self, partition: Partition, types: Sequence[Type]) -> Stores:
        stores = [Store(self._storage, partition.shape, type) for type in types]
        for store in stores:
            store.cut(partition.sides)
        self._own += stores
        return Stores(stores)

    def close(self) -> None:
        for each in self._own:
            each.records.close()
