"""NVIDIA GPUs, in the primary context, which PyTorch, CuPy and JAX use too.

Memory comes straight from the driver's bindings: a warm call has microseconds to spend.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from cuda import bindings, core
from cuda.bindings import driver
from numpy.typing import NDArray

from vicinal._devices import cuda_graphs, cuda_launcher, host, nvrtc
from vicinal._devices.base import (
    Address,
    Device,
    DeviceError,
    Grid,
    Launcher,
    Limits,
    argument_packer,
)
from vicinal._devices.gpu import Gpu, GpuQueue, Wait
from vicinal._devices.host import Executor

_ADDERS_PER_UNIT = 128
_IDLE_SHARE = 1 / 8  # of the device's memory: the most that the pool keeps for later
_SLAB_BYTES, _ALIGNMENT = 64 << 10, 256  # of constants
_LEGACY_STREAM = 1  # the driver and DLPack both call it so
_UNTIMED = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
_SLEEPING = int(driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC)  # a wait does not spin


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
    handles = [core.Device(index) for index in range(driver.cuDeviceGetCount()[1])]
    lacks = [(handle, _lack(handle)) for handle in handles]
    return (
        [Cuda(f"cuda:{handle.device_id}", handle) for handle, lack in lacks if not lack],
        [f'{handle.name} {lack}: use device="opencl"' for handle, lack in lacks if lack],
    )


def _lack(handle: Any) -> str | None:
    if int(handle.arch) not in nvrtc.architectures():
        return f"is an sm_{handle.arch}, which this version of CUDA's compiler does not support"
    if not handle.properties.memory_pools_supported:
        return "has no memory pools under this driver"
    return None


def _upload(address: int, content: bytes, stream: Any) -> Any:
    returned = driver.cuMemcpyHtoDAsync(address, content, len(content), stream)
    return returned if returned[0] else driver.cuStreamSynchronize(stream)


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


class _CudaKernel(NamedTuple):
    function: int
    threads: int
    module: _Resource


class _Context(NamedTuple):
    handle: int
    pool: Any
    launcher: int  # the address of its table for `cuda_launcher`
    uploader: Any  # a stream for constants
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
            caps_registers=True,
            compares_pairs=int(handle.arch) >= 90,
            multiplies_apart=int(handle.arch) == 90,
        )
        self.multiply_adds = 1e3 * properties.clock_rate * self.limits.cores * _ADDERS_PER_UNIT
        self._opened: _Context | None = None
        self._slab: tuple[Address | None, int] = None, 0  # and the bytes of it that are in use
        self.graphs = cuda_graphs.Graphs(self.call)
        self.keeper = Executor(1, f"vicinal-{self}-keeper")

    @property
    def context(self) -> _Context:
        return self._opened or self._open()

    def _open(self) -> _Context:
        with self._lock:
            if self._opened:
                return self._opened
            retain = driver.cuDevicePrimaryCtxRetain
            context = int(self._checked(retain, retain(self.index)))

            def call(function: Any, *arguments: Any) -> Any:
                return self._call_in(context, function, arguments)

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
            streams = (call(driver.cuStreamCreate, flags) for _ in range(2))
            self._opened = _Context(context, pool, cuda_launcher.table_for(context), *streams)
            return self._opened

    def call(self, function: Any, *arguments: Any) -> Any:
        """Call the driver in this device's context, and leave the caller's as it was."""
        self.refuse_fork()
        return self._call_in((self._opened or self._open()).handle, function, arguments)

    def _call_in(self, context: int, function: Any, arguments: tuple[Any, ...]) -> Any:
        if int(driver.cuCtxGetCurrent()[1]) == context:
            return self._checked(function, function(*arguments))
        self._checked(driver.cuCtxPushCurrent, driver.cuCtxPushCurrent(context))
        try:
            return self._checked(function, function(*arguments))
        finally:
            driver.cuCtxPopCurrent()

    def _checked(self, function: Any, returned: tuple[Any, ...]) -> Any:
        if not (status := returned[0]):
            return returned[-1]
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise _OutOfMemoryError(f'{self} is out of memory: free some, or use device="cpu"')
        cause = driver.cuGetErrorString(driver.CUresult(status))[1].decode()
        raise DeviceError(f'{self} failed in {function.__name__} ({cause}); device="cpu" avoids it')

    @property
    def toolchain(self) -> str:
        return f"{self._architecture} {nvrtc.toolchain()}"

    def translate(self, source: str, name: str) -> bytes:
        return nvrtc.translate(source, name, self._architecture)

    def load(self, binary: bytes, name: str, threads: int) -> _CudaKernel:
        module = self.call(driver.cuModuleLoadData, binary)

        def unload() -> None:
            self.call(driver.cuCtxSynchronize)
            self.call(driver.cuModuleUnload, module)

        function = self.call(driver.cuModuleGetFunction, module, name.encode())
        return _CudaKernel(int(function), threads, _Resource(lambda: self.graphs.release(unload)))

    def new_queue(self) -> CudaStream:
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        return CudaStream(self, int(self.call(driver.cuStreamCreate, flags)))

    def stream(self, handle: int | None) -> CudaStream:
        """Somebody else's stream."""
        return CudaStream(self, handle or _LEGACY_STREAM)

    def constant(self, content: bytes) -> Address:
        """Small ones are cut from a slab, since freeing shared memory takes five driver calls."""
        uploader, size = self.context.uploader, -(-len(content) // _ALIGNMENT) * _ALIGNMENT
        with self._lock:
            slab, used = self._slab
            if slab is None or used + size > _SLAB_BYTES:
                slab, used = CudaStream(self, uploader).allocate(max(size, _SLAB_BYTES)), 0
                self.mark_shared(slab)
            if size <= _SLAB_BYTES:
                self._slab = slab, used + size
        if content:
            self.call(_upload, slab + used, content, uploader)
        return Address(slab + used, slab)

    def bind(
        self,
        kernel: _CudaKernel,
        places: tuple[int, ...],
        parameters: bytes,
        grid: Grid,
        scratch: int,
    ) -> Launcher:
        table, native = self.context.launcher, cuda_launcher.native().launch
        size = 8 * len(places) + len(parameters)
        header = cuda_launcher.HEADER.pack(table, kernel.function, *grid, kernel.threads, size)
        pack, pick = argument_packer(len(header), places, len(parameters))

        def launch(
            stream: CudaStream, memories: list[int], arrays: Any, code: object = kernel
        ) -> bool:
            if self._is_forked:
                self.refuse_fork()
            status: int = native(pack(header, *pick(memories), parameters), stream.pointer)
            if status > 0:
                self._checked(driver.cuLaunchKernel, (status,))
            return status < 0

        return launch  # which keeps the kernel's module loaded

    def mark_shared(self, memory: Address) -> None:
        """Streams that we know nothing of may use it: free it behind all work in the context."""

        def free() -> None:
            context, *_, sweeper = self.context
            event = self.call(driver.cuEventCreate, _UNTIMED)
            try:
                self.call(driver.cuCtxRecordEvent, context, event)
                self.call(driver.cuStreamWaitEvent, sweeper, event, 0)
            except RuntimeError:  # drivers before CUDA 12.5 lack it
                self.call(driver.cuCtxSynchronize)
            self.call(driver.cuEventDestroy, event)
            self.call(driver.cuMemFreeAsync, address, sweeper)

        address = int(memory)
        if isinstance(memory.owner, _Resource):
            memory.owner.release = functools.partial(self.graphs.release, free)


class CudaStream(GpuQueue):
    device: Cuda

    def __init__(self, device: Cuda, handle: int) -> None:
        self.device, self.handle, self.pointer = device, handle, ctypes.c_void_p(int(handle))

    def allocate(self, size: int) -> Address:
        call, pool = self.device.call, self.device.context.pool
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

    def workspaces(self, sizes: Collection[int]) -> list[Address]:
        """Cut them from one allocation, each of which takes the host as long as a launch."""
        starts, total = host.laid_out(sizes, _ALIGNMENT)
        slab = self.allocate(total)
        return [Address(slab + start, slab) for start in starts]

    def planning(self) -> contextlib.AbstractContextManager[None]:
        graphs = self.device.graphs
        if cuda_launcher.is_capturing(self.pointer):
            return graphs.beside_capture()
        graphs.sweep()
        return super().planning()

    def flag(self, memory: Address) -> int:
        if cuda_launcher.is_capturing(self.pointer):
            raise DeviceError(
                "a CUDA graph cannot capture a call that waits for its own results, as a grey "
                "reconstruction or a watershed does: make it outside the capture"
            )
        return super().flag(memory)

    def retain(self, owner: object) -> None:
        self.device.graphs.retain(self.handle, owner)

    def pin(self, size: int) -> NDArray[np.uint8]:
        # Never freed: a staging buffer lasts as long as the process.
        address = int(self.device.call(driver.cuMemHostAlloc, size, 0))
        return host.as_bytes(Address(address, None), 0, size)

    def send(self, memory: Address, offset: int, pinned: NDArray[np.uint8]) -> Wait:
        places = memory + offset, pinned.ctypes.data
        self.device.call(driver.cuMemcpyHtoDAsync, *places, pinned.nbytes, self.handle)
        return _Event(self).wait

    def receive(self, memory: Address, offset: int, pinned: NDArray[np.uint8]) -> Wait:
        places = pinned.ctypes.data, memory + offset
        self.device.call(driver.cuMemcpyDtoHAsync, *places, pinned.nbytes, self.handle)
        return _Event(self).wait

    def synchronize(self) -> None:
        self.device.call(driver.cuStreamSynchronize, self.handle)

    def precede(self, other: CudaStream) -> None:
        """Make another stream's later work wait for this one's so far. The host goes on."""
        event = _Event(self)
        self.device.call(driver.cuStreamWaitEvent, other.handle, event.handle, 0)

    def hold(self, owner: object) -> None:
        """Keep an object alive until the work so far is done."""
        self.device.keeper.submit(lambda event, _: event.wait(), _Event(self, _SLEEPING), owner)


class _Event(_Resource):
    """The end of a stream's work so far."""

    __slots__ = ("_call", "handle")

    def __init__(self, stream: CudaStream, flags: int = 0) -> None:
        super().__init__(lambda: None)
        self._call = call = stream.device.call
        self.handle = call(driver.cuEventCreate, _UNTIMED | flags)
        self.release = functools.partial(call, driver.cuEventDestroy, self.handle)
        call(driver.cuEventRecord, self.handle, stream.handle)

    def wait(self) -> None:
        self._call(driver.cuEventSynchronize, self.handle)
