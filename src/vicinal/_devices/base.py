"""What every device offers."""

from __future__ import annotations

import functools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import cache
from vicinal._records import frozen

Memory: TypeAlias = Any  # a device's own handle on an allocation, which keeps it alive
Grid: TypeAlias = tuple[int, int, int]
# Takes a queue, the memories of a run and its arrays. True means that a CUDA graph captured it.
Launcher: TypeAlias = Callable[[Any, list[Memory], Sequence[Any]], bool | None]

_NO_CONTEXT = nullcontext()


class DeviceError(RuntimeError):
    """A device is missing, or failed to compile, allocate or run."""

    __module__ = "vicinal"


class GroupTooLargeError(DeviceError):
    """A built kernel needs more registers or local memory than its work-group can have."""


class Address(int):
    """A pointer, as on the CPU and under CUDA, that keeps the memory's owner alive."""

    owner: object

    def __new__(cls, address: int, owner: object) -> Address:
        pointer = int.__new__(cls, address)
        pointer.owner = owner
        return pointer


@functools.lru_cache(maxsize=256)
def argument_packer(header: int, places: tuple[int, ...], parameters: int) -> tuple[Any, Any]:
    """Functions that pack a header, pointers and parameters, and pick the pointers from a list."""
    pick = itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
    return struct.Struct(f"{header}s{len(places)}P{parameters}s").pack, pick


@frozen
class Limits:
    """The properties that schedules are chosen by."""

    cores: int  # CPU threads, or GPU compute units
    largest_buffer: int
    vector_bytes: int = 0  # CPU only
    vector_registers: int = 0  # CPU only
    group_threads: int = 0  # GPU only
    local_bytes: int = 0  # GPU only
    caps_registers: bool = False  # a GPU's compiler leaves room for the groups that it is told of
    compares_pairs: bool = False  # a GPU's minimum of two 16-bit numbers is one instruction
    multiplies_apart: bool = False  # and its integer products have units of their own, as fast


class Queue(ABC):
    """A device's work, done in the order in which it is asked for."""

    device: Device

    @abstractmethod
    def allocate(self, size: int) -> Memory:
        """Memory for this queue's work, which may still be pending when the memory is dropped."""

    def workspaces(self, sizes: Collection[int]) -> list[Memory]:
        """Return the memories for one run, which then hands any one of them to `recycle`."""
        return [self.allocate(size) for size in sizes]

    def recycle(self, workspace: Memory) -> None:  # noqa: B027
        pass

    def keeping_spares(self) -> AbstractContextManager[None]:
        """A context in which `recycle` keeps memory of any size, and after which it has none."""
        return _NO_CONTEXT

    def planning(self) -> AbstractContextManager[None]:
        """A context in which to compile, upload and drop plans before work for this queue."""
        return _NO_CONTEXT

    def retain(self, owner: object) -> None:
        """Keep an object alive as long as the graph that is capturing this queue's work."""
        raise NotImplementedError

    @abstractmethod
    def write(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        """Copy any array to a byte offset: dense, in C order and native byte order."""

    @abstractmethod
    def read(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        """The reverse of `write`."""

    def flag(self, memory: Memory) -> int:
        """The uint32 at the start of a memory, once all work so far is done."""
        self.read(memory, 0, word := np.empty(1, np.uint32))
        return int(word[0])

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work asked for so far."""


class Device(ABC):
    """Somewhere that filters run. `str()` gives its name for `device=`."""

    name: str
    description: str
    language: str
    has_float64: bool
    limits: Limits
    has_wide_atomics: bool = True  # of 64 bits
    is_gpu: bool = False  # an OpenCL device may be the CPU over again
    is_host: bool = False  # NumPy arrays serve as its memory

    def __str__(self) -> str:
        return self.name

    @property
    @abstractmethod
    def queue(self) -> Queue:
        """Where work goes unless the caller's array brings a queue of its own."""

    @property
    @abstractmethod
    def toolchain(self) -> str:
        """All that shapes a binary besides its source: the target, versions and options."""

    @abstractmethod
    def translate(self, source: str, name: str) -> bytes: ...

    @abstractmethod
    def load(self, binary: bytes, name: str, threads: int) -> object:
        """The kernel `name`, whose work-groups have `threads` threads, ready to launch."""

    def compile(self, source: str, name: str, threads: int) -> object:
        return self._cached(source, name, lambda binary: self.load(binary, name, threads))

    def precompile(self, source: str, name: str) -> None:
        """Put a binary on the disk for `compile` to find. Any thread may do so."""
        self._cached(source, name, len)

    def _cached(self, source: str, name: str, load: Callable[[bytes], object]) -> object:
        key = f"{self.toolchain}\n{source}"
        return cache.compiled(key, lambda: self.translate(source, name), load)

    @abstractmethod
    def bind(
        self, kernel: Any, places: tuple[int, ...], parameters: bytes, grid: Grid, scratch: int
    ) -> Launcher:
        """A launch of a grid of work-groups or CPU tasks, with all but its buffers packed.

        Those are at `places` in the list of memories that the launcher is given.
        """

    @abstractmethod
    def constant(self, content: bytes) -> Memory:
        """A copy that any queue may read. Making it waits for none of them."""

    def transfer_queues(self, memory: int) -> AbstractContextManager[Sequence[Queue]]:
        """Queues for work that starts and ends on the host, and needs `memory` bytes on each.

        Their reads may not have arrived until the block ends.
        """
        return nullcontext([self.queue])
