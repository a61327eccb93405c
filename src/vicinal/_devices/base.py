"""What every device offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

Memory: TypeAlias = Any  # a device's own handle on an allocation, which keeps it alive


class DeviceError(RuntimeError):
    """A device is missing, or failed to compile, allocate or run."""

    __module__ = "vicinal"


class GroupTooLargeError(DeviceError):
    """A built kernel needs more registers or local memory than its work-group can have."""


@dataclass(frozen=True)
class Limits:
    """The properties that schedules are chosen by."""

    cores: int  # CPU threads, or GPU compute units
    largest_buffer: int
    vector_bytes: int = 0  # CPU only
    vector_registers: int = 0  # CPU only
    group_threads: int = 0  # GPU only
    local_bytes: int = 0  # GPU only


class Device(ABC):
    """Somewhere that filters run. `str()` gives its name for `device=`."""

    name: str
    description: str
    language: str
    has_float64: bool
    limits: Limits
    is_gpu: bool = False  # an OpenCL device may be the CPU over again
    is_host: bool = False  # NumPy arrays serve as its memory

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def compile(self, source: str, name: str, threads: int) -> object:
        """Build the kernel `name`, whose work-groups have `threads` threads."""

    @abstractmethod
    def allocate(self, size: int) -> Memory: ...

    def borrow(self, array: NDArray[Any]) -> Memory:
        """A NumPy array's own memory, from its first element, if kernels can address it."""
        return None

    @abstractmethod
    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        """Copy any array to the start of memory: dense, in C order and native byte order."""

    @abstractmethod
    def read(self, memory: Memory, offset: int, array: NDArray[Any]) -> None:
        """The reverse of `write`, from a byte offset, after all work launched so far."""

    def upload(self, array: NDArray[Any]) -> Memory:
        memory = self.allocate(array.nbytes)
        if array.size:
            self.write(memory, array)
        return memory

    @abstractmethod
    def launch(
        self,
        executable: Any,
        buffers: Sequence[Memory],
        parameters: bytes,
        grid: tuple[int, int, int],
        scratch: int,
    ) -> None:
        """Run a grid of work-groups or CPU tasks, after all work launched so far."""

    def synchronize(self) -> None:  # noqa: B027 (a device that never queues has nothing to do)
        """Wait for all work launched so far."""
