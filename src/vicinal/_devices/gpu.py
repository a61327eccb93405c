"""How host data reaches a GPU and comes back, under either driver.

Pieces pass through a ring of pinned staging buffers. The host copies into the next, with all its
threads, while the bus empties the earlier ones. Strips of an image take turns on a few queues,
so that one goes up while another is filtered and a third comes down.
"""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import copies, host
from vicinal._devices.base import Device, DeviceError, Memory, Queue
from vicinal._forks import in_child

PINNED_BYTES = 8 << 20  # of each buffer
TRANSFER_QUEUES = 3
_BUFFERS = 5
_LEAST_PIECE = 2 << 20  # bytes; less takes longer to ask for than to move

Wait: TypeAlias = Callable[[], object]


def piece_bytes(total: int) -> int:
    """The size of the pieces in which so many bytes travel best."""
    return min(max(total // TRANSFER_QUEUES, _LEAST_PIECE), PINNED_BYTES)


def _pieces(offset: int, array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Parts of an array that fit a buffer, each with its byte offset."""
    if array.nbytes <= PINNED_BYTES:
        yield offset, array
        return
    row = array.nbytes // len(array)
    for start in range(0, len(array), count := max(PINNED_BYTES // row, 1)):
        part = array[start : start + count] if row <= PINNED_BYTES else array[start]
        yield from _pieces(offset + start * row, part)


class _PendingCopy(NamedTuple):
    pinned: NDArray[np.uint8]
    wait: Wait
    destination: NDArray[Any] | None  # on the host, for a piece that is coming down


class _PinnedStaging:
    """A ring of pinned staging buffers and its queues, for one caller at a time."""

    def __init__(self, device: Gpu) -> None:
        self.queues = [device.new_queue() for _ in range(TRANSFER_QUEUES)]
        for queue in self.queues:
            queue.staging = self
        self._free = np.split(self.queues[0].pin(_BUFFERS * PINNED_BYTES), _BUFFERS)
        self._pending: deque[_PendingCopy] = deque()

    def move(
        self, queue: GpuQueue, memory: Memory, offset: int, array: NDArray[Any], *, up: bool
    ) -> None:
        for start, part in _pieces(offset, array):
            if not self._free:
                self._finish_oldest()
            pinned = self._free[-1]
            if up:
                copies.copy(host.dense_like(part, pinned), part, streaming=True)
            wait = (queue.send if up else queue.receive)(memory, start, pinned[: part.nbytes])
            self._pending.append(_PendingCopy(self._free.pop(), wait, None if up else part))

    def _finish_oldest(self) -> None:
        pinned, wait, destination = self._pending[0]
        wait()
        if destination is not None:
            copies.copy(destination, host.dense_like(destination, pinned), streaming=True)
        self._free.append(self._pending.popleft().pinned)

    def finish(self) -> None:
        while self._pending:
            self._finish_oldest()

    def abandon(self) -> None:
        """Write nothing more to the caller's arrays."""
        self._pending = deque(each._replace(destination=None) for each in self._pending)


class GpuQueue(Queue):
    device: Gpu
    staging: _PinnedStaging | None = None  # if its copies end only with the whole transfer

    @abstractmethod
    def pin(self, size: int) -> NDArray[np.uint8]: ...

    @abstractmethod
    def send(self, memory: Memory, offset: int, pinned: NDArray[np.uint8]) -> Wait:
        """Start a copy to the device. Call the result to wait for it."""

    @abstractmethod
    def receive(self, memory: Memory, offset: int, pinned: NDArray[np.uint8]) -> Wait: ...

    def write(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        self._move(memory, offset, array, up=True)

    def read(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        self._move(memory, offset, array, up=False)

    def flag(self, memory: Memory) -> int:
        self.read(memory, 0, word := np.empty(1, np.uint32))
        if self.staging:
            self.staging.finish()
        return int(word[0])

    def _move(self, memory: Memory, offset: int, array: NDArray[Any], *, up: bool) -> None:
        if self.staging:
            self.staging.move(self, memory, offset, array, up=up)
        elif array.size:
            with self.device.transfer() as staging:
                staging.move(self, memory, offset, array, up=up)


class Gpu(Device):
    multiply_adds: float  # a second, in float32: an estimate

    def __init__(self) -> None:
        self._is_forked = False
        in_child(lambda: setattr(self, "_is_forked", True))
        self._lock = threading.RLock()
        self._queue: GpuQueue | None = None
        self._idle_staging: list[_PinnedStaging] = []

    @abstractmethod
    def new_queue(self) -> GpuQueue: ...

    def refuse_fork(self) -> None:
        """A driver's threads and handles do not survive a fork."""
        if self._is_forked:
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

    @contextmanager
    def transfer(self) -> Iterator[_PinnedStaging]:
        self.refuse_fork()
        try:
            staging = self._idle_staging.pop()
        except IndexError:
            staging = _PinnedStaging(self)
        try:
            yield staging
            staging.finish()
        finally:
            staging.abandon()
            self._idle_staging.append(staging)

    @contextmanager
    def transfer_queues(self, memory: int) -> Iterator[Sequence[Queue]]:
        with self.transfer() as staging:
            yield staging.queues[: max(self.limits.largest_buffer // max(memory, 1), 1)]

    def out_of_memory(self, size: int) -> DeviceError:
        return DeviceError(
            f"{self} has no room for {size:,} more bytes: free arrays that it holds, "
            "or keep the image on the host, from where it goes through in strips"
        )
