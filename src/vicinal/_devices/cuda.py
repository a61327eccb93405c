"""NVIDIA GPUs, in the primary context, which PyTorch, CuPy and JAX use too.

Launches and memory go straight to the driver's bindings: a warm call has microseconds to spend.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np
from cuda import bindings, core
from cuda.bindings import driver
from numpy.typing import NDArray

from vicinal._devices import host, nvrtc
from vicinal._devices.base import Address, Device, DeviceError, Limits
from vicinal._devices.gpu import Gpu, GpuQueue

_ADDERS_PER_UNIT = 128
_IDLE_SHARE = 1 / 8  # of the device's memory: the most that the pool keeps for later
_LEGACY_STREAM = 1  # the driver and DLPack both call it so


def discover() -> tuple[list[Device], list[str]]:
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        return [], ["CUDA found no NVIDIA driver: install one, if this machine has an NVIDIA GPU"]
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        return [], ['CUDA cannot start in a forked process: use multiprocessing\'s "spawn" method']
    if status:
        return [], [
            f"CUDA could not start ({status.name}): see nvidia-smi and CUDA_VISIBLE_DEVICES"
        ]
    driver_major, major = driver.cuDriverGetVersion()[1] // 1000, bindings.__version__.split(".")[0]
    if driver_major < int(major):
        return [], [
            f"the NVIDIA driver is for CUDA {driver_major}, but the packages are for CUDA {major}: "
            'update the driver, or pip install "cuda-core[cu12]"'
        ]
    try:
        nvrtc.toolchain()
    except RuntimeError:
        return [], [f'CUDA\'s compiler is missing: pip install "cuda-core[cu{major}]"']
    indices = range(driver.cuDeviceGetCount()[1])
    return [Cuda(f"cuda:{index}", core.Device(index)) for index in indices], []


class _OutOfMemoryError(DeviceError):
    pass


class _Resource:
    """Calls `release` when the last user lets go."""

    __slots__ = ("release",)

    def __init__(self, release: Callable[[], object]) -> None:
        self.release = release

    def __del__(self, is_ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_ending():
            with contextlib.suppress(DeviceError):  # in a forked child, or a context that failed
                self.release()


class _Executable(NamedTuple):
    function: Any
    threads: int
    module: _Resource


class _Session(NamedTuple):
    context: Any
    pool: Any
    sweeper: Any  # a stream that frees shared memory, so that no other has to wait


class Cuda(Gpu):
    language = "cuda"
    has_float64 = True
    is_gpu = True

    def __init__(self, name: str, handle: Any) -> None:
        self.name, self.handle, self.index = name, handle, handle.device_id
        super().__init__()
        properties, self._architecture = handle.properties, f"sm_{handle.arch}"
        self.description = f"{handle.name} ({self._architecture})"
        self.limits = Limits(
            cores=properties.multiprocessor_count,
            largest_buffer=driver.cuDeviceTotalMem(self.index)[1] // 4,
            group_threads=properties.max_threads_per_block,
            local_bytes=properties.max_shared_memory_per_block,
        )
        self.multiply_adds = 1e3 * properties.clock_rate * self.limits.cores * _ADDERS_PER_UNIT
        self._opened: _Session | None = None
        self.keeper = futures.ThreadPoolExecutor(1, f"vicinal-{self}-keeper")

    @property
    def session(self) -> _Session:
        return self._opened or self._open()

    def _open(self) -> _Session:
        with self._lock:
            if self._opened:
                return self._opened
            context = self._checked(driver.cuDevicePrimaryCtxRetain, self.index)
            call = functools.partial(self._call_in, context)
            properties, attributes = driver.CUmemPoolProps(), driver.CUmemPool_attribute
            properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
            properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            properties.location.id = self.index
            pool = call(driver.cuMemPoolCreate, properties)
            idle = int(_IDLE_SHARE * call(driver.cuDeviceTotalMem, self.index))
            for attribute, value in [
                (attributes.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, driver.cuuint64_t(idle)),
                # Reuse must never make one stream wait for another.
                (attributes.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0),
            ]:
                call(driver.cuMemPoolSetAttribute, pool, attribute, value)
            flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._opened = _Session(context, pool, call(driver.cuStreamCreate, flags))
            return self._opened

    def call(self, function: Any, *arguments: Any) -> Any:
        """Call the driver in this device's context, and leave the caller's as it was."""
        self.refuse_fork()
        return self._call_in(self.session.context, function, *arguments)

    def _call_in(self, context: Any, function: Any, *arguments: Any) -> Any:
        if int(driver.cuCtxGetCurrent()[1]) == int(context):
            return self._checked(function, *arguments)
        self._checked(driver.cuCtxPushCurrent, context)
        try:
            return self._checked(function, *arguments)
        finally:
            driver.cuCtxPopCurrent()

    def _checked(self, function: Any, *arguments: Any) -> Any:
        returned = function(*arguments)
        if not (status := returned[0]):
            return returned[-1]
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise _OutOfMemoryError(f'{self} is out of memory: free some, or use device="cpu"')
        cause = driver.cuGetErrorString(status)[1].decode()
        raise DeviceError(f'{self} failed in {function.__name__} ({cause}); device="cpu" avoids it')

    @property
    def toolchain(self) -> str:
        return f"{self._architecture} {nvrtc.toolchain()}"

    def translate(self, source: str, name: str) -> bytes:
        return nvrtc.translate(source, name, self._architecture)

    def load(self, binary: bytes, name: str, threads: int) -> _Executable:
        module = self.call(driver.cuModuleLoadData, binary)

        def unload() -> None:
            self.call(driver.cuCtxSynchronize)
            self.call(driver.cuModuleUnload, module)

        function = self.call(driver.cuModuleGetFunction, module, name.encode())
        return _Executable(function, threads, _Resource(unload))

    def new_queue(self) -> Stream:
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        return Stream(self, int(self.call(driver.cuStreamCreate, flags)))

    def stream(self, handle: int | None) -> Stream:
        """Somebody else's stream."""
        return Stream(self, handle or _LEGACY_STREAM)

    def allocate_shared(self, size: int) -> Address:
        with self._lane() as lane:
            memory = lane.allocate(size)
            lane.synchronize()
        self.mark_shared(memory)
        return memory  # type: ignore[no-any-return]

    def mark_shared(self, memory: Address) -> None:
        """Streams that we know nothing of may use it: free it behind all work in the context."""

        def free() -> None:
            context, _, sweeper = self.session
            event = self.call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
            try:
                self.call(driver.cuCtxRecordEvent, context, event)
                self.call(driver.cuStreamWaitEvent, sweeper, event, 0)
            except RuntimeError:  # drivers before CUDA 12.5 lack it
                self.call(driver.cuCtxSynchronize)
            self.call(driver.cuEventDestroy, event)
            self.call(driver.cuMemFreeAsync, address, sweeper)

        address, owner = memory
        if isinstance(owner, _Resource):
            owner.release = free


class Stream(GpuQueue):
    device: Cuda

    def __init__(self, device: Cuda, handle: int) -> None:
        self.device, self.handle = device, handle

    def allocate(self, size: int) -> Address:
        call, pool = self.device.call, self.device.session.pool
        for _ in range(2):
            try:
                address = int(call(driver.cuMemAllocFromPoolAsync, max(size, 1), pool, self.handle))
            except _OutOfMemoryError:
                call(driver.cuCtxSynchronize)  # so that pending frees count
                call(driver.cuMemPoolTrimTo, pool, 0)
            else:
                free = functools.partial(call, driver.cuMemFreeAsync, address, self.handle)
                return Address(address, _Resource(free))
        raise self.device.out_of_memory(size)

    def launch(
        self,
        executable: _Executable,
        buffers: Sequence[Address],
        parameters: bytes,
        grid: tuple[int, int, int],
        scratch: int,
    ) -> None:
        # The driver's `extra` list: 1 and the arguments' address, 2 and that of their size, 0.
        size = 8 * len(buffers) + len(parameters)
        block = (ctypes.c_char * (48 + size))()
        extra, addresses = ctypes.addressof(block), [buffer.address for buffer in buffers]
        fields = 1, extra + 48, 2, extra + 40, 0, size, *addresses
        block.raw = struct.pack(f"{len(fields)}Q", *fields) + parameters
        function, threads, _ = executable
        shape = *grid, threads, 1, 1
        self.device.call(driver.cuLaunchKernel, function, *shape, 0, self.handle, 0, extra)

    def pin(self, size: int) -> NDArray[np.uint8]:
        address = int(self.device.call(driver.cuMemHostAlloc, size, 0))
        return host.as_bytes(Address(address, None), 0, size)  # a lane lasts as long as the process

    def send(self, memory: Address, offset: int, pinned: NDArray[np.uint8]) -> None:
        places = memory.address + offset, pinned.ctypes.data
        self.device.call(driver.cuMemcpyHtoDAsync, *places, pinned.nbytes, self.handle)
        self.synchronize()

    def receive(self, memory: Address, offset: int, pinned: NDArray[np.uint8]) -> None:
        places = pinned.ctypes.data, memory.address + offset
        self.device.call(driver.cuMemcpyDtoHAsync, *places, pinned.nbytes, self.handle)
        self.synchronize()

    def synchronize(self) -> None:
        self.device.call(driver.cuStreamSynchronize, self.handle)

    def _mark(self) -> Any:
        flags = driver.CUevent_flags
        sleepy = flags.CU_EVENT_DISABLE_TIMING | flags.CU_EVENT_BLOCKING_SYNC
        event = self.device.call(driver.cuEventCreate, sleepy)
        self.device.call(driver.cuEventRecord, event, self.handle)
        return event

    def precede(self, other: Stream) -> None:
        """Make another stream's later work wait for this one's so far. The host goes on."""
        event = self._mark()
        self.device.call(driver.cuStreamWaitEvent, other.handle, event, 0)
        self.device.call(driver.cuEventDestroy, event)

    def hold(self, owner: object) -> None:
        """Keep an object alive until the work so far is done."""

        def wait(event: Any, _owner: object) -> None:
            self.device.call(driver.cuEventSynchronize, event)
            self.device.call(driver.cuEventDestroy, event)

        self.device.keeper.submit(wait, self._mark(), owner)
