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
from vicinal._ir.regions import Box, Region, Shape, boxes, region_of, shape_of, slices, volume
from vicinal._kernels.blocks.partition import Partition
from vicinal._kernels.blocks.rule import Driver, Rows, Worker
from vicinal._runtime.block import BlockRunner, Fetcher, fetched, fetcher_for
from vicinal._runtime.temporary import SpilledShelf, Storage, Store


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


def _exact_fetcher(image: Any) -> Fetcher:
    """Return a fetcher that takes no more of a store than a block needs."""
    if not isinstance(image, Store):
        return fetcher_for(image)
    return lambda region: None if region is None else (_read(image, region), region)


class ComputedInputs:
    """The outputs of a graph, computed whenever a box is read. It reports each one's share."""

    def __init__(
        self, graph: Graph, images: Sequence[Any], device: Device, report: Callable[[float], None]
    ) -> None:
        self._graph, self._report = graph, report
        own = dict(zip(graph.sources, images, strict=True))
        self._stored = {n: own[n] for n in graph.outputs if isinstance(own.get(n), Store)}
        rest = Graph(tuple(n for n in graph.outputs if n not in self._stored), graph.sources)
        self._runner, self._fetchers = BlockRunner(rest, device), [*map(_exact_fetcher, images)]

    def __getitem__(self, box: Box) -> list[NDArray[Any]]:
        arrays = {node: _read(store, region_of(box)) for node, store in self._stored.items()}
        if rest := self._runner.graph.outputs:
            made = self._runner.run(box, fetched(self._runner.graph, box, self._fetchers))
            arrays.update(zip(rest, made, strict=True))
        self._report(volume(box) / math.prod(self._graph.shape))
        return [arrays[node] for node in self._graph.outputs]


class InProcess(Driver):
    def __init__(self, worker: Worker, storage: Storage) -> None:
        self.worker, self._storage, self._own = worker, storage, list[SpilledShelf | Store]()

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

    def shelf(self, shape: Shape) -> SpilledShelf:
        self._own.append(shelf := SpilledShelf(self._storage, shape))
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
