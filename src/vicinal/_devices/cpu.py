"""The host's own processor, through llvmlite."""

from __future__ import annotations

import ctypes
import sys
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vicinal._devices import copies, host, jit, threads
from vicinal._devices.base import Address, Device, Grid, Launcher, Limits, Queue, argument_packer

_LARGEST_SPARE_PER_THREAD = 20 << 20  # bytes: a few tiles
_keeps_all = ContextVar("keeps_all", default=False)


class _Slab(NamedTuple):
    memory: Address
    size: int


class Cpu(Device, Queue):
    """The host's processor. A launch ends before it returns, so the device is its own queue."""

    name = "cpu"
    language = "llvm"
    has_float64 = True
    is_host = True

    def __init__(self, processor: jit.Processor | None = None) -> None:
        self.device = self
        self._spare = deque[_Slab](maxlen=1)
        self._processor = processor = processor or jit.Processor.host()
        cores = host.thread_count()
        self.limits = Limits(cores, sys.maxsize, processor.vector_bytes, processor.vector_registers)
        self.description = (
            f"{processor.name}, {8 * processor.vector_bytes}-bit vectors, "
            f"{cores} thread{'s' * (cores > 1)}"
        )

    @property
    def queue(self) -> Queue:
        return self

    @property
    def toolchain(self) -> str:
        return self._processor.toolchain

    def translate(self, source: str, name: str) -> bytes:
        return jit.translate(source, name, self._processor)

    def load(self, binary: bytes, name: str, threads: int) -> Address:
        code = jit.link(binary, [name], self._processor)
        return Address(code[name], code)

    def constant(self, content: bytes) -> Address:
        memory = host.aligned(len(content))
        ctypes.memmove(memory, content, len(content))
        return memory

    def allocate(self, size: int) -> Address:
        return host.aligned(size)

    def workspaces(self, sizes: Collection[int]) -> list[Address]:
        """Parts of the last run's memory: touching new pages takes longer than most passes do."""
        starts, total = host.laid_out(sizes, host.CACHE_LINE)
        try:
            slab = self._spare.pop()
        except IndexError:
            slab = None
        if slab is None or slab.size < total:
            del slab
            slab = _Slab(host.aligned(total), total)
        return [Address(slab.memory + start, slab) for start in starts]

    def recycle(self, workspace: Any) -> None:
        if (
            _keeps_all.get()
            or workspace.owner.size <= _LARGEST_SPARE_PER_THREAD * self.limits.cores
        ):
            self._spare.append(workspace.owner)

    @contextmanager
    def keeping_spares(self) -> Iterator[None]:
        token = _keeps_all.set(True)
        try:
            yield
        finally:
            _keeps_all.reset(token)
            self._spare.clear()

    def bind(
        self, kernel: Address, places: tuple[int, ...], parameters: bytes, grid: Grid, scratch: int
    ) -> Launcher:
        header = threads.job_header(
            kernel, tasks := grid[0] * grid[1] * grid[2], scratch, len(places)
        )
        pack, pick = argument_packer(len(header), places, len(parameters))

        def launch(queue: Queue, memories: list[int], arrays: Any, code: object = kernel) -> None:
            threads.pool.run(pack(header, *pick(memories), parameters), tasks, scratch)

        return launch  # which keeps the kernel's code alive

    def write(self, memory: Address, offset: int, array: NDArray[Any]) -> None:
        copies.copy(_dense_like(array, memory, offset), array)

    def read(self, memory: Address, offset: int, array: NDArray[Any]) -> None:
        copies.copy(array, _dense_like(array, memory, offset))

    def synchronize(self) -> None:
        pass


def _dense_like(array: NDArray[Any], memory: Address, offset: int) -> NDArray[Any]:
    return host.dense_like(array, host.as_bytes(memory, offset, array.nbytes))
