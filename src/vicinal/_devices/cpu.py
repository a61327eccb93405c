"""The host's own processor, through llvmlite."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import jit, threads
from vicinal._devices.base import Device, Limits


class HostMemory(NamedTuple):
    address: int
    owner: object


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    cap = os.environ.get("VICINAL_NUM_THREADS", "").strip() or str(cores)
    if not cap.isdecimal() or int(cap) < 1:
        raise ValueError(f"VICINAL_NUM_THREADS must be a whole number from 1 up, not {cap!r}")
    return min(cores, int(cap))


class Cpu(Device):
    name = "cpu"
    language = "llvm"
    has_float64 = True
    is_host = True

    def __init__(self, processor: jit.Processor | None = None) -> None:
        self._processor = processor = processor or jit.Processor.host()
        cores = _thread_count()
        self.limits = Limits(cores, sys.maxsize, processor.vector_bytes, processor.vector_registers)
        self.description = (
            f"{processor.name}, {8 * processor.vector_bytes}-bit vectors, "
            f"{cores} thread{'s' * (cores > 1)}"
        )
        self._new_pool()
        if hasattr(os, "register_at_fork"):  # a forked child has no threads
            os.register_at_fork(after_in_child=self._new_pool)

    def _new_pool(self) -> None:
        self._pool = threads.Pool(self.limits.cores)

    def compile(self, source: str, name: str, threads: int) -> HostMemory:
        code = jit.load(source, [name], self._processor)
        return HostMemory(code[name], code)

    def allocate(self, size: int) -> HostMemory:
        return HostMemory(*threads.aligned(size))

    def borrow(self, array: NDArray[Any]) -> HostMemory:
        return HostMemory(array.ctypes.data, array)

    def write(self, memory: HostMemory, array: NDArray[Any]) -> None:
        _dense_like(array, memory.address)[...] = array

    def read(self, memory: HostMemory, offset: int, array: NDArray[Any]) -> None:
        array[...] = _dense_like(array, memory.address + offset)

    def launch(
        self,
        executable: HostMemory,
        buffers: Sequence[HostMemory],
        parameters: bytes,
        grid: tuple[int, int, int],
        scratch: int,
    ) -> None:
        addresses = struct.pack(f"{len(buffers)}P", *[buffer.address for buffer in buffers])
        tasks = grid[0] * grid[1] * grid[2]
        self._pool.run(executable.address, parameters, addresses, tasks, scratch)


def _dense_like(array: NDArray[Any], address: int) -> NDArray[Any]:
    memory = memoryview((ctypes.c_uint8 * array.nbytes).from_address(address))
    return np.ndarray(array.shape, array.dtype.newbyteorder("="), memory)
