"""OpenCL 1.2 devices, through pyopencl."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import cache
from vicinal._devices.base import Device, DeviceError, Grid, GroupTooLargeError, Launcher, Limits
from vicinal._devices.gpu import Gpu, GpuQueue, Wait

# pyopencl caches launch code that Vicinal does not use, and fails where home is read-only.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

import pyopencl
import pyopencl.tools

cl: Any = pyopencl

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Self = TypeVar("_Self", bound="OpenCl | _OpenclQueue")

_ADDERS_PER_UNIT = {"NVIDIA": 128, "AMD": 64, "Advanced Micro": 64, "Apple": 128}  # else 8
_WIDE_ATOMICS = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}
_IDLE_SHARE = 1 / 8  # of the device's memory: the most that a pool keeps for later


def _driver_call(
    method: Callable[Concatenate[_Self, _P], _R],
) -> Callable[Concatenate[_Self, _P], _R]:
    @functools.wraps(method)
    def guarded(self: _Self, /, *arguments: _P.args, **keywords: _P.kwargs) -> _R:
        device = self.device if isinstance(self, _OpenclQueue) else self
        device.refuse_fork()
        try:
            return method(self, *arguments, **keywords)
        except cl.MemoryError as error:  # a driver may put off an allocation until its first use
            raise DeviceError(
                f'{device} is out of memory: free some, or use device="cpu"'
            ) from error
        except cl.Error as error:
            raise DeviceError(
                f"{device} failed to {method.__name__.replace('_', ' ')} ({error}): "
                'update its driver, or use device="cpu"'
            ) from error

    return guarded


def discover() -> tuple[list[Device], list[str]]:
    """The usable devices, GPUs first, and what went wrong with any platform."""
    devices, problems = list[Device](), list[str]()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    for platform in platforms:
        try:
            for handle in platform.get_devices():
                if lack := _lack(handle):
                    problems.append(f"the OpenCL device {handle.name.strip()} {lack}")
                else:
                    devices.append(OpenCl("opencl", handle))
        except cl.Error as error:
            problems.append(f"an OpenCL driver is broken ({error}): install it again")
    if not devices:
        problems.append(
            "no OpenCL driver offers a device: install your GPU vendor's driver, "
            "or PoCL (pocl-opencl-icd on Debian) to run OpenCL on the CPU"
        )
    devices.sort(key=lambda device: not device.is_gpu)
    for index, device in enumerate(devices):
        device.name = f"opencl:{index}"
    return devices, problems


def _lack(handle: Any) -> str | None:
    """What the standard leaves optional, and every kernel needs."""
    if not (handle.available and handle.compiler_available):
        return "is unavailable, or has no compiler"
    if handle.version.startswith(("OpenCL 1.0", "OpenCL 1.1")):
        return "is older than OpenCL 1.2: update its driver"
    if handle.profile != "FULL_PROFILE":
        return "has only the embedded profile, which does not promise exact arithmetic"
    if bool(handle.endian_little) != (sys.byteorder == "little"):
        return "has another byte order than the host"
    return None


class _OpenclKernel(NamedTuple):
    kernel: Any
    threads: int
    set_bytes: Callable[[int, bytes], None]
    lock: threading.Lock  # a kernel's arguments are shared state


class OpenCl(Gpu):
    language = "opencl"
    saves_binaries = True  # in the cache on disk

    def __init__(self, name: str, handle: Any) -> None:
        self.name, self.handle = name, handle
        super().__init__()
        self.description = f"{handle.name.strip()} ({handle.platform.name.strip()})"
        self.is_gpu = bool(handle.type & cl.device_type.GPU)
        extensions = {*handle.extensions.split()}
        self.has_float64 = "cl_khr_fp64" in extensions
        self.has_wide_atomics = extensions >= _WIDE_ATOMICS
        self.limits = Limits(
            cores=handle.max_compute_units,
            largest_buffer=handle.max_mem_alloc_size,
            group_threads=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            local_bytes=handle.local_mem_size,
        )
        adders = next((n for key, n in _ADDERS_PER_UNIT.items() if key in handle.vendor), 8)
        self.multiply_adds = 1e6 * handle.max_clock_frequency * self.limits.cores * adders
        self._options = ["-cl-std=CL1.2", "-w"]  # each compiler warns of other harmless things
        if handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self._context: Any = None
        self.pools: list[Any] = []
        self.idle_bytes = _IDLE_SHARE * handle.global_mem_size

    @property
    def context(self) -> Any:
        with self._lock:
            if self._context is None:
                self._context = cl.Context([self.handle])
            return self._context

    @property
    def toolchain(self) -> str:
        handle = self.handle
        versions = handle.platform.version, handle.version, handle.driver_version
        return " ".join([self.description, *versions, *self._options])

    def _built(self, *content: Any) -> Any:
        with self._lock, warnings.catch_warnings():  # some drivers chat in a clean build's log
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return cl.Program(self.context, *content).build(self._options)

    @_driver_call
    def translate(self, source: str, name: str) -> bytes:
        return bytes(self._built(source).binaries[0])

    @_driver_call
    def load(self, binary: bytes, name: str, threads: int) -> _OpenclKernel:
        return self._kernel(self._built([self.handle], [binary]), name, threads)

    @_driver_call
    def compile(self, source: str, name: str, threads: int) -> object:
        if self.saves_binaries and cache.is_on():
            with contextlib.suppress(DeviceError):  # some drivers reject even their own binaries
                return super().compile(source, name, threads)
        return self._kernel(self._built(source), name, threads)  # a binary costs PoCL seconds

    def precompile(self, source: str, name: str) -> None:
        """Do nothing, since OpenCL's drivers build one program at a time."""

    def _kernel(self, program: Any, name: str, threads: int) -> _OpenclKernel:
        kernel, asked = cl.Kernel(program, name), cl.kernel_work_group_info
        most, local = (
            kernel.get_work_group_info(field, self.handle)
            for field in (asked.WORK_GROUP_SIZE, asked.LOCAL_MEM_SIZE)
        )
        if local > self.limits.local_bytes:
            raise GroupTooLargeError(f"{self} lacks the {local:,} local bytes that {name} takes")
        if most < threads:
            raise GroupTooLargeError(f"{self} runs {name} in groups of {most}, not {threads}")
        # The public way takes 15 µs, as it tries every other kind of argument first.
        set_bytes = getattr(kernel, "_set_arg_buf", kernel.set_arg)
        return _OpenclKernel(kernel, threads, set_bytes, threading.Lock())

    @_driver_call
    def new_queue(self) -> _OpenclQueue:
        return _OpenclQueue(self)

    @_driver_call
    def constant(self, content: bytes) -> Any:
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=content or bytes(1))

    def bind(
        self,
        kernel: _OpenclKernel,
        places: tuple[int, ...],
        parameters: bytes,
        grid: Grid,
        scratch: int,
    ) -> Launcher:
        size = (grid[0] * kernel.threads, grid[1], grid[2])
        return lambda queue, memories, _: queue.launch(kernel, memories, places, parameters, size)


class _OpenclQueue(GpuQueue):
    device: OpenCl

    def __init__(self, device: OpenCl) -> None:
        self.device, self._queue = device, cl.CommandQueue(device.context)
        # The queue is in order, so memory that returns to its own pool can be reused at once.
        self._allocator = cl.tools.ImmediateAllocator(self._queue)
        self._pool = cl.tools.MemoryPool(self._allocator)
        device.pools.append(self._pool)

    @_driver_call
    def allocate(self, size: int) -> Any:
        device, pool = self.device, self._pool
        if size > device.limits.largest_buffer:
            raise DeviceError(
                f"{device} cannot hold {size:,} bytes in one buffer; its limit is "
                f'{device.limits.largest_buffer:,}. Use a smaller array, or device="cpu"'
            )
        self._trim(size)
        is_pooled = size <= device.limits.largest_buffer * 3 // 4  # a pool rounds sizes up
        for _ in range(2):
            try:
                return (pool.allocate if is_pooled else self._allocator)(max(size, 1))
            except cl.MemoryError:
                for other in device.pools:
                    other.free_held()
                self._queue.finish()  # the driver frees a buffer only after its last use
        raise device.out_of_memory(size)

    @_driver_call
    def launch(
        self,
        loaded: _OpenclKernel,
        memories: Sequence[Any],
        places: tuple[int, ...],
        parameters: bytes,
        size: Grid,
    ) -> None:
        kernel, threads, set_bytes, lock = loaded
        with lock:
            for position, place in enumerate(places):
                kernel.set_arg(position, memories[place])
            set_bytes(len(places), parameters)
            cl.enqueue_nd_range_kernel(self._queue, kernel, size, (threads, 1, 1))

    @_driver_call
    def pin(self, size: int) -> Any:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        buffer = cl.Buffer(self.device.context, flags, size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self._queue, buffer, access, 0, (size,), np.uint8)[0]

    @_driver_call
    def send(self, memory: Any, offset: int, pinned: NDArray[np.uint8]) -> Wait:
        return self._copy(memory, pinned, dst_offset=offset)

    @_driver_call
    def receive(self, memory: Any, offset: int, pinned: NDArray[np.uint8]) -> Wait:
        return self._copy(pinned, memory, src_offset=offset)

    def _copy(self, target: Any, source: Any, **offset: int) -> Wait:
        event = cl.enqueue_copy(self._queue, target, source, is_blocking=False, **offset)
        self._queue.flush()
        return functools.partial(self.finish_a_copy, event)

    @_driver_call
    def finish_a_copy(self, event: Any) -> None:
        event.wait()

    @_driver_call
    def synchronize(self) -> None:
        self._queue.finish()
        self._trim(0)

    def _trim(self, wanted: int) -> None:
        if self._pool.managed_bytes - self._pool.active_bytes > self.device.idle_bytes + wanted:
            self._pool.free_held()
