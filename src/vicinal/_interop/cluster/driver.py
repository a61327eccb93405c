"""The driver that turns the calls of an out-of-core method into the tasks of a Dask graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, List, Task, TaskRef
from dask.utils import funcname
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Device
from vicinal._interop.arrays import as_numpy
from vicinal._interop.devices import choose_device
from vicinal._ir.regions import Box, Shape, overlap, region_of, slices
from vicinal._kernels.blocks.partition import Partition
from vicinal._kernels.blocks.rule import Driver, Future, Rows
from vicinal._records import frozen
from vicinal._runtime.worker import HostWorker

_FAN_IN = 8  # of the tree in which summaries are merged
_OBJECT = np.dtype(object)


@frozen
class _RemoteWorker(HostWorker):
    """A worker that holds only its device's name, which each process looks up for itself."""

    name: str | None = None

    def chosen_device(self) -> Device | None:
        return choose_device(self.name, None)


def _part(chunk: Any, index: tuple[slice, ...], dtype: Type) -> NDArray[Any]:
    if isinstance(chunk, np.ma.MaskedArray):
        raise TypeError("a chunk is a masked array, whose mask would be lost: fill it first")
    return np.ascontiguousarray(as_numpy(chunk[index], "a chunk"), dtype)


def _assembled(box: Box, places: Sequence[Box], parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    array = np.empty([*map(len, box)], parts[0].dtype)
    for place, part in zip(places, parts, strict=True):
        array[slices(place, region_of(box))] = part
    return array


class _ChunkedImages:
    """Images as Dask tasks: for each, a shelf with the key of every block."""

    def __init__(self, driver: DaskDriver, partition: Partition, types: Sequence[Type]) -> None:
        self._driver, self.partition, self.types = driver, partition, types
        self.shelves = [driver.shelf(partition.counts) for _ in types]

    def __setitem__(self, box: Box, blocks: Sequence[Future]) -> None:
        (block,) = self.partition.meeting(box)
        for shelf, future in zip(self.shelves, blocks, strict=True):
            shelf[block] = future

    def __getitem__(self, box: Box) -> list[Future]:
        """Parts are cut where their chunks lie, so that no task holds more than the box."""
        wholes = {block: self.partition.box(block) for block in self.partition.meeting(box)}
        places, call = tuple(overlap(box, whole) for whole in wholes.values()), self._driver.call

        def read(shelf: dict[Shape, Future], type: Type) -> Future:
            parts = [
                call(_part, shelf[block], slices(place, region_of(whole)), type)
                for (block, whole), place in zip(wholes.items(), places, strict=True)
            ]
            return parts[0] if len(parts) == 1 else call(_assembled, box, places, parts)

        return [*map(read, self.shelves, self.types)]


class DaskDriver(Driver):
    """`token` makes its keys unique. Its graph holds the tasks since the last `wait`."""

    def __init__(self, token: str, device: str | None) -> None:
        self.worker = _RemoteWorker(name=device)
        self._token = token
        self._numbers = itertools.count()
        self._graph, self._arrays = dict[Any, Any](), list[Any]()
        self._shelves, self._held = list[dict[Shape, Future]](), dict[Any, Any]()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future:
        key = f"{funcname(function).strip('_')}-{self._token}", next(self._numbers)
        self._graph[key] = Task(
            key, function, *(List(*a) if isinstance(a, list) else a for a in arguments)
        )
        return TaskRef(key)

    def merged(
        self,
        merge: Callable[[list[Any]], Any],
        summaries: Iterable[Future],
        rows: Rows | None = None,
    ) -> Future:
        level = [*summaries]
        while len(level) > 1:
            level = [
                self.call(merge, level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        return level[0]

    def shelf(self, shape: Shape) -> dict[Shape, Future]:
        self._shelves.append(shelf := dict[Shape, Future]())
        return shelf

    def images(self, partition: Partition, types: Sequence[Type]) -> _ChunkedImages:
        return _ChunkedImages(self, partition, types)

    def reading(self, arrays: Sequence[Any]) -> _ChunkedImages:
        """Dask arrays that have the same chunks."""
        self._arrays += arrays
        images = self.images(Partition(arrays[0].chunks), [array.dtype for array in arrays])
        for array, shelf in zip(arrays, images.shelves, strict=True):
            shelf.update((block, TaskRef((array.name, *block))) for block in images.partition)
        return images

    def recut(self, images: _ChunkedImages, partition: Partition) -> _ChunkedImages:
        if partition == images.partition:
            return images
        arrays = [array.rechunk(partition.chunks) for array in self.arrays_of(images)]
        return self.reading(arrays)

    def arrays_of(self, images: _ChunkedImages) -> list[Any]:
        pairs = zip(images.shelves, images.types, strict=True)
        return [self._array(shelf, images.partition.chunks, type) for shelf, type in pairs]

    def _array(self, blocks: dict[Shape, Future], chunks: Any, type: Type) -> Any:
        """The tasks so far become one layer, which later ones share."""
        name = f"vicinal-{next(self._numbers)}-{self._token}"
        layer = self._graph | {(name, *i): Alias((name, *i), ref.key) for i, ref in blocks.items()}
        graph = HighLevelGraph.from_collections(name, layer, self._arrays)
        array = dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), type))
        self._graph, self._arrays = {}, [array]
        return array

    def computed(self, future: Future) -> Any:
        """The value of a last call."""
        return self._array({(0,): self.call(_boxed, future)}, ((1,),), _OBJECT).compute()[0]

    def wait(self, futures: Sequence[Future]) -> list[Any]:
        """What lies on a shelf is persisted, so the next round starts from there."""
        places = [
            (shelf, i)
            for shelf in self._shelves
            for i, ref in shelf.items()
            if ref and ref.key not in self._held
        ]
        wanted = [self.call(_boxed, [*futures]), *(shelf[i] for shelf, i in places)]
        blocks: dict[Shape, Future] = {(i,): ref for i, ref in enumerate(wanted)}
        kept = self._array(blocks, ((1,) * len(wanted),), _OBJECT).persist()
        for number, (shelf, index) in enumerate(places, 1):
            shelf[index] = TaskRef((kept.name, number))
        known = self._held | dict(kept.dask)
        self._held = {
            ref.key: known[ref.key] for shelf in self._shelves for ref in shelf.values() if ref
        }
        self._graph, self._arrays = dict(self._held), []
        values: list[Any] = kept.blocks[0].compute()[0]
        return values


def _boxed(value: Any) -> NDArray[Any]:
    """Wrap a value as the one pixel of a chunk."""
    (chunk := np.empty(1, object))[0] = value
    return chunk
