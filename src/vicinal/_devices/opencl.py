"""OpenCL 1.2 devices, through pyopencl."""

from __future__ import annotations

import functools
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._devices.base import Device, DeviceError, GroupTooLargeError, Limits

# pyopencl caches launch code that Vicinal does not use, and fails where home is read-only.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

import pyopencl
import pyopencl.tools

cl: Any = pyopencl

_P = ParamSpec("_P")
_R = TypeVar("_R")
_process = os.getpid()  # the one that loaded the drivers: their threads do not survive a fork


def _driver_call(function: Callable[_P, _R]) -> Callable[_P, _R]:
    @functools.wraps(function)
    def guarded(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        if os.getpid() != _process:
            raise DeviceError(
                "OpenCL cannot run in a process forked after it was first used: "
                'start workers with multiprocessing\'s "spawn" method, or use device="cpu"'
            )
        try:
            return function(*arguments, **keywords)
        except cl.Error as error:
            raise DeviceError(f"OpenCL failed to {function.__name__}: {error}") from error

    return guarded


@_driver_call
def discover() -> tuple[list[Device], list[str]]:
    """The usable devices, GPUs first, and what went wrong with any platform."""
    handles, problems = [], []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    for platform in platforms:
        try:
            handles += [d for d in platform.get_devices() if d.available and d.compiler_available]
        except cl.Error as error:
            problems.append(f"the OpenCL platform {platform.name} lists no device ({error})")
    if not handles:
        problems.append(
            "no OpenCL driver offers a device: install your GPU vendor's driver, "
            "or PoCL (pocl-opencl-icd on Debian) to run OpenCL on the CPU"
        )
    handles.sort(key=lambda handle: not handle.type & cl.device_type.GPU)
    return [OpenCl(f"opencl:{index}", handle) for index, handle in enumerate(handles)], problems


class _Session(NamedTuple):
    context: Any
    queue: Any  # in order, so memory that returns to the pool can be reused at once
    pool: Any


class _Executable(NamedTuple):
    kernel: Any
    threads: int


class OpenCl(Device):
    language = "opencl"

    def __init__(self, name: str, handle: Any) -> None:
        self.name, self._handle = name, handle
        self.description = f"{handle.name.strip()} ({handle.platform.name.strip()})"
        self.is_gpu = bool(handle.type & cl.device_type.GPU)
        self.has_float64 = "cl_khr_fp64" in handle.extensions.split()
        self.limits = Limits(
            cores=handle.max_compute_units,
            largest_buffer=handle.max_mem_alloc_size,
            group_threads=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            local_bytes=handle.local_mem_size,
        )
        self._options = ["-cl-std=CL1.2", "-Werror"]
        if handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self._lock = threading.RLock()  # a kernel's arguments are shared state
        self._opened: _Session | None = None

    @property
    def _session(self) -> _Session:
        with self._lock:
            if self._opened is None:
                context = cl.Context([self._handle])
                queue = cl.CommandQueue(context)
                pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
                self._opened = _Session(context, queue, pool)
            return self._opened

    @_driver_call
    def compile(self, source: str, name: str, threads: int) -> _Executable:
        with warnings.catch_warnings():  # some drivers chat in the log of a clean build
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self._session.context, source).build(self._options)
        kernel = cl.Kernel(program, name)
        info = cl.kernel_work_group_info
        most = kernel.get_work_group_info(info.WORK_GROUP_SIZE, self._handle)
        if most < threads:
            raise GroupTooLargeError(f"{self} runs {name} in groups of {most}, not {threads}")
        return _Executable(kernel, threads)

    @_driver_call
    def allocate(self, size: int) -> Any:
        if size > self.limits.largest_buffer:
            raise DeviceError(
                f"{self} cannot hold {size:,} bytes in one buffer; its limit is "
                f'{self.limits.largest_buffer:,}. Use a smaller array, or device="cpu"'
            )
        return self._session.pool.allocate(max(size, 1))

    @_driver_call
    def write(self, memory: Any, array: NDArray[Any]) -> None:
        dense = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        cl.enqueue_copy(self._session.queue, memory, dense.reshape(-1).view(np.uint8))

    @_driver_call
    def read(self, memory: Any, offset: int, array: NDArray[Any]) -> None:
        is_dense = array.flags.c_contiguous and array.dtype.isnative
        dense = array if is_dense else np.empty(array.shape, array.dtype.newbyteorder("="))
        cl.enqueue_copy(
            self._session.queue, dense.reshape(-1).view(np.uint8), memory, src_offset=offset
        )
        if not is_dense:
            array[...] = dense

    @_driver_call
    def launch(
        self,
        executable: _Executable,
        buffers: Sequence[Any],
        parameters: bytes,
        grid: tuple[int, int, int],
        scratch: int,
    ) -> None:
        kernel, threads = executable
        size = (grid[0] * threads, grid[1], grid[2])
        with self._lock:
            for position, buffer in enumerate(buffers):
                kernel.set_arg(position, buffer)
            kernel.set_arg(len(buffers), parameters)
            cl.enqueue_nd_range_kernel(self._session.queue, kernel, size, (threads, 1, 1))

    @_driver_call
    def synchronize(self) -> None:
        self._session.queue.finish()
