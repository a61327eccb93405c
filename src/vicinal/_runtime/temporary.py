"""Compressed temporary storage, for images and for the summaries of their blocks.

Its files have no name, so the system frees them however the process ends.
"""

from __future__ import annotations

import errno
import math
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._devices.host import Executor, thread_count
from vicinal._forks import without_forks
from vicinal._ir.regions import Box, Shape, cut_at, region_of, slices
from vicinal._kernels.job import ceil_div
from vicinal._runtime.budget import Budget
from vicinal._runtime.storage import RegionSink, RegionSource

_HELD_SHARE = 256  # a file stays in memory while it is less than one part in so many of the budget
_CHUNK_SHARE = 512  # bytes of the budget for each pixel of a chunk
_LEAST_CHUNK, _LARGEST_CHUNK = 1 << 8, 1 << 18  # pixels
_MOST_THREADS = 8
_ACCELERATION = 64  # of LZ4: noisy pixels take a third of the time, and a fifth more room
_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Storage:
    """The temporary files of one job, and the threads that compress for them."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._files = budget, list[_Records]()
        self.chunk_pixels = min(max(budget.bytes // _CHUNK_SHARE, _LEAST_CHUNK), _LARGEST_CHUNK)
        self.threads = min(thread_count(), _MOST_THREADS)
        self._pool = Executor(self.threads)

    def records(self, shape: Shape) -> _Records:
        self._files.append(records := _Records(shape, self._budget))
        return records

    def share_out(self, work: Callable[[Box], None], boxes: Sequence[Box]) -> None:
        """The caller's thread works too."""
        waiting = iter(boxes)
        helpers: list[Future[Any]] = [
            self._pool.submit(list, map(work, waiting))
            for _ in range(min(self.threads, len(boxes)) - 1)
        ]
        for box in waiting:
            work(box)
        for helper in helpers:
            helper.result()

    def close(self) -> None:
        self._pool.shutdown()
        for records in self._files:
            records.close()


class _Lone(Storage):
    """The storage of an image whose job is over. Whoever reads it does the decoding."""

    threads = 1

    def __init__(self, chunk_pixels: int) -> None:
        self.chunk_pixels = chunk_pixels


class _Records:
    """Compressed strings of bytes in one file, each under an index into a shape."""

    def __init__(self, shape: Shape, budget: Budget) -> None:
        with without_forks():
            import imagecodecs  # it is slow to load, and most programs never come here

        self._encode, self._decode = imagecodecs.lz4_encode, imagecodecs.lz4_decode
        self._folder, self._lock, self._end = budget.folder, threading.Lock(), 0
        self._places = np.zeros((*shape, 3), np.int64)  # each one's start, length and room
        self._is_kept = False
        held = budget.bytes // _HELD_SHARE + 1
        self._file = tempfile.SpooledTemporaryFile(held, prefix="vicinal-", dir=budget.folder)  # noqa: SIM115

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            advice = "free some, or choose another folder with temp_dir= or --temp-dir"
            cause = f"{error.strerror}, for temporary files" + f": {advice}" * (
                error.errno in _FULL
            )
            raise OSError(error.errno, cause, self._folder or tempfile.gettempdir()) from error

    def put(self, index: Shape, content: Any) -> None:
        """Store a record. One that outgrows its place gets room to grow, to spare the disk."""
        coded = self._encode(content, level=_ACCELERATION, header=True)
        with self._turn():
            start, _, room = self._places[index].tolist()
            if len(coded) > room:
                start, room = self._end, max(len(coded), room * 3 // 2)
                self._end += room
            self._places[index] = start, len(coded), room
            self._file.seek(start)
            self._file.write(coded)

    def get(self, index: Shape) -> bytes:
        start, length, _ = self._places[index].tolist()
        if self._is_kept and hasattr(os, "pread"):  # a forked child shares the file's position
            coded = os.pread(self._file.fileno(), length, start)
        else:
            with self._turn():
                self._file.seek(start)
                coded = self._file.read(length)
        return bytes(self._decode(coded, header=True))

    def close(self) -> None:
        if not self._is_kept:
            with suppress(OSError):  # what it could not flush is not wanted
                self._file.close()

    def keep(self) -> None:
        """Stay open for as long as anything refers to these records, which no longer change."""
        with self._turn():
            self._file.rollover()
            self._file.flush()
        self._is_kept = True
        weakref.finalize(self, self._file.close)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an image that persists in a temporary file cannot be pickled: save it")


class SpilledShelf:
    """A shelf of any values in a temporary file, each under an index into a shape."""

    def __init__(self, storage: Storage, shape: Shape) -> None:
        self.records = storage.records(shape)

    def __setitem__(self, index: Shape, value: Any) -> None:
        self.records.put(index, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def __getitem__(self, index: Shape) -> Any:
        return pickle.loads(self.records.get(index))


class Store(RegionSource):
    """An image. Once it is `cut` for the blocks that will be written, any box can be read."""

    def __init__(self, storage: Storage, shape: Shape, dtype: Type) -> None:
        self._storage, self.shape, self.dtype = storage, shape, dtype

    def cut(self, block: Shape) -> None:
        """Into chunks that divide a block, and are as near to cubes as that allows."""
        sides = [min(side, length) for side, length in zip(block, self.shape, strict=True)]
        while math.prod(sides) > self._storage.chunk_pixels:
            axes = [
                a
                for a, n in enumerate(sides)
                if n % 2 == 0 or (1 < self.shape[a] <= block[a] and n > 1)
            ]
            if not axes:
                break
            axis = max(axes, key=sides.__getitem__)
            is_free = self.shape[axis] <= block[axis]
            sides[axis] = 1 << (sides[axis] - 1).bit_length() - 1 if is_free else sides[axis] // 2
        self.chunk_shape = tuple(sides)
        self.records = self._storage.records(tuple(map(ceil_div, self.shape, sides)))

    @property
    def memory(self) -> int:
        return 3 * self._storage.threads * self._storage.chunk_pixels * self.dtype.itemsize

    def kept(self) -> Store:
        self.records.keep()
        self._storage = _Lone(self._storage.chunk_pixels)
        return self

    def _parts(self, box: Box) -> list[Box]:
        return cut_at(box, dict(enumerate(self.chunk_shape)))

    def _index(self, part: Box) -> Shape:
        return tuple(span.start // side for span, side in zip(part, self.chunk_shape, strict=True))

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        def write(part: Box) -> None:
            chunk = pixels[slices(part, region_of(box))]
            content = np.packbits(chunk) if self.dtype == BOOL else np.ascontiguousarray(chunk)
            self.records.put(self._index(part), content.view(np.uint8))

        self._storage.share_out(write, self._parts(box))

    def read(self, box: Box, into: NDArray[Any]) -> None:
        def read(part: Box) -> None:
            axes = zip(index := self._index(part), self.chunk_shape, self.shape, strict=True)
            own = tuple(range(i * side, min(i * side + side, length)) for i, side, length in axes)
            content: Any = self.records.get(index)
            if self.dtype == BOOL:
                content = np.unpackbits(np.frombuffer(content, np.uint8))
            chunk = np.ndarray([*map(len, own)], self.dtype, content)
            into[slices(part, region_of(box))] = chunk[slices(part, region_of(own))]

        self._storage.share_out(read, self._parts(box))


class StoreSink(RegionSink):
    """A store, as a stream writes it."""

    seeks_each_row = False

    def __init__(self, store: Store) -> None:
        self._store, self.dtype = store, store.dtype

    def memory(self, block: Shape) -> int:
        return self._store.memory

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._store.write(box, pixels)
