"""How host data reaches a GPU and comes back, under either driver.

One thread cannot copy into pinned memory as fast as the bus empties it. So the work is dealt
out to lanes: threads that each have a queue and a pinned buffer of their own, and take one
piece at a time all the way through. One lane's copies then overlap another's kernels, and no
queue ever waits for another.
"""

from __future__ import annotations

import collections
import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._devices.base import Device, DeviceError, Memory, Queue
from vicinal._devices.host import thread_count

PINNED_BYTES = 8 << 20  # of each lane
_MOST_LANES = 12
_LEAST_PIECE = 1 << 20  # bytes; less does not pay for waking a thread

_Item = TypeVar("_Item")
_Piece = tuple[int, NDArray[Any]]  # a byte offset, and the part of an array that lies there


def lane_count() -> int:
    return min(thread_count(), _MOST_LANES)


def piece_bytes(total: int) -> int:
    """The size of the pieces in which so many bytes travel best."""
    return min(max(total // (2 * lane_count()), _LEAST_PIECE), PINNED_BYTES)


def _pieces(offset: int, array: NDArray[Any], most: int) -> Iterator[_Piece]:
    if array.nbytes <= most:
        yield offset, array
        return
    row = array.nbytes // len(array)
    for start in range(0, len(array), count := max(most // row, 1)):
        part = array[start : start + count] if row <= most else array[start]
        yield from _pieces(offset + start * row, part, most)


class GpuQueue(Queue):
    device: Gpu
    pinned: NDArray[np.uint8] | None = None  # only a lane has it

    @abstractmethod
    def pin(self, size: int) -> NDArray[np.uint8]: ...

    @abstractmethod
    def send(self, memory: Memory, offset: int, pinned: NDArray[np.uint8]) -> None:
        """Copy to the device, and wait."""

    @abstractmethod
    def receive(self, memory: Memory, offset: int, pinned: NDArray[np.uint8]) -> None: ...

    def write(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        self._move(memory, offset, array, to_device=True)

    def read(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        self._move(memory, offset, array, to_device=False)

    def _move(self, memory: Memory, offset: int, array: NDArray[Any], *, to_device: bool) -> None:
        def move(lane: Any, pieces: Iterator[_Piece]) -> None:
            for start, part in pieces:
                pinned = lane.pinned[: part.nbytes]
                staged = np.ndarray(part.shape, part.dtype.newbyteorder("="), pinned)
                if to_device:
                    staged[...] = part
                    lane.send(memory, start, pinned)
                else:
                    lane.receive(memory, start, pinned)
                    part[...] = staged

        if self.pinned is not None:
            move(self, _pieces(offset, array, PINNED_BYTES))
        elif array.size:
            self.synchronize()
            pieces = list(_pieces(offset, array, piece_bytes(array.nbytes)))
            self.device.fan_out(move, pieces, lane_count())


class Gpu(Device):
    multiply_adds: float  # a second, in float32: an estimate

    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._queue: GpuQueue | None = None
        self._idle_lanes: list[GpuQueue] = []
        self._helpers = futures.ThreadPoolExecutor(_MOST_LANES, f"vicinal-{self}")

    @abstractmethod
    def new_queue(self) -> GpuQueue: ...

    @abstractmethod
    def allocate_shared(self, size: int) -> Memory:
        """Memory that outlives the work of every queue that was given it."""

    def refuse_fork(self) -> None:
        """A driver's threads and handles do not survive a fork."""
        if os.getpid() != self._process:
            raise DeviceError(
                f"{self} cannot run in a process forked after its driver was loaded: "
                'start workers with multiprocessing\'s "spawn" method, or use device="cpu"'
            )

    @property
    def queue(self) -> GpuQueue:
        self.refuse_fork()
        with self._lock:
            if self._queue is None:
                self._queue = self.new_queue()
            return self._queue

    def constant(self, array: NDArray[Any]) -> Memory:
        memory = self.allocate_shared(array.nbytes)
        if array.size:
            with self._lane() as lane:
                lane.write(memory, 0, array)
        return memory

    def share(
        self, work: Callable[[Queue, Iterator[_Item]], None], items: Sequence[_Item], memory: int
    ) -> None:
        if len(items) == 1 and memory > PINNED_BYTES:  # its copies will fan out instead
            work(self.queue, iter(items))
        else:
            self.fan_out(
                work, items, min(lane_count(), self.limits.largest_buffer // max(memory, 1))
            )

    def fan_out(
        self, work: Callable[[Queue, Iterator[_Item]], None], items: Sequence[_Item], lanes: int
    ) -> None:
        self.refuse_fork()
        pending = iter(items)

        def serve() -> None:
            try:
                with self._lane() as lane:
                    work(lane, pending)
            finally:  # after a failure or Ctrl-C, the other lanes stop at their next item
                collections.deque(pending, maxlen=0)

        helpers = [self._helpers.submit(serve) for _ in range(min(lanes, len(items)) - 1)]
        try:
            serve()
        finally:
            failures = [helper.exception() for helper in helpers if not helper.cancel()]
        for failure in filter(None, failures):
            raise failure

    @contextmanager
    def _lane(self) -> Iterator[GpuQueue]:
        try:
            lane = self._idle_lanes.pop()
        except IndexError:
            lane = self.new_queue()
            lane.pinned = lane.pin(PINNED_BYTES)
        try:
            yield lane
        finally:
            self._idle_lanes.append(lane)

    def out_of_memory(self, size: int) -> DeviceError:
        return DeviceError(
            f"{self} has no room for {size:,} more bytes: free arrays that it holds, "
            "or keep the image on the host, from where it goes through in strips"
        )
