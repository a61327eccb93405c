"""The arrays of PyTorch, CuPy and JAX. Each kind is handed its library, and imports nothing."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

from vicinal._arrays import dlpack
from vicinal._arrays.device_array import Array, DeviceArray, allocate, view_of
from vicinal._arrays.kind import Kind
from vicinal._devices import Address, DeviceError, find
from vicinal._plan import Layout

_MOST_OUTLINES = 256


@functools.lru_cache(maxsize=64)
def _stream(index: int, handle: int) -> Any:
    device: Any = find(f"cuda:{index}")
    return device.stream(handle)


class _Lender(Kind, ABC):
    """A library that lends its stream and its allocator.

    Reading a capsule takes as long as a launch. So it is done once for each `outline`, which is
    all that the library says of an array besides its address.
    """

    def __init__(self, module: Any) -> None:
        self._module = module
        self._known: dict[Hashable, tuple[int, Layout]] = {}

    @abstractmethod
    def _capsule(self, array: Any) -> object: ...

    @abstractmethod
    def _stream(self, index: int) -> int:
        """The current one on a device."""

    def _open(self, array: Any, name: str, address: int, outline: Hashable) -> Array:
        offset = address % dlpack.PACK_ALIGNMENT
        if known := self._known.get((outline, offset)):
            index, layout = known
            return view_of(
                _stream(index, self._stream(index)), Address(address - offset, array), layout
            )
        place, memory, layout = dlpack.read(self._capsule(array), name)
        if place is None:
            return dlpack.as_array(memory, layout)
        if len(self._known) >= _MOST_OUTLINES:
            self._known.clear()
        self._known[outline, offset] = place, layout
        return view_of(_stream(place, self._stream(place)), memory, layout)


class Torch(_Lender):
    title = "a PyTorch tensor"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # Ten times as fast as the public way.
        self._raw_stream = getattr(module._C, "_cuda_getCurrentRawStream", None)
        self._spelt = functools.lru_cache(_MOST_OUTLINES)(self._spell)

    def _stream(self, index: int) -> int:
        if self._raw_stream:
            return self._raw_stream(index)  # type: ignore[no-any-return]
        return int(self._module.cuda.current_stream(index).cuda_stream)

    def _capsule(self, array: Any) -> object:
        return self._module.to_dlpack(array)

    def open(self, array: Any, name: str) -> Array:
        if array.requires_grad:
            raise ValueError(
                f"{name} requires a gradient, which filters do not pass on: "
                f"give {name}.detach() if the graph may end here"
            )
        array = array.resolve_neg() if array.is_neg() else array
        try:
            outline = array.shape, array.stride(), array.dtype, array.device
            return self._open(array, name, array.data_ptr(), outline)
        except DeviceError:
            raise
        except (RuntimeError, BufferError) as error:
            raise TypeError(f"{name} must be a dense tensor on the CPU or CUDA: {error}") from None

    def open_out(self, array: Any) -> Array:
        if array.is_neg():
            raise ValueError("out is a negated view: pass out.resolve_neg()")
        opened = self.open(array, "out")
        self._module.autograd.graph.increment_version(array)  # so that a graph that saved it knows
        return opened

    def _spell(self, layout: Layout) -> tuple[tuple[int, ...], Any]:
        steps = tuple(stride // layout.dtype.itemsize for stride in layout.strides)
        return steps, getattr(self._module, layout.dtype.name)

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        steps, dtype = self._spelt(layout)
        try:
            array = image.new_empty_strided(layout.shape, steps, dtype=dtype)
        except self._module.cuda.OutOfMemoryError as error:
            raise DeviceError(f"{opened.device} has no room for the result: {error}") from error
        return array, _beside(opened, array.data_ptr(), array, layout)


class CuPy(_Lender):
    title = "a CuPy array"

    def _stream(self, index: int) -> int:
        return self._module.cuda.get_current_stream(index).ptr  # type: ignore[no-any-return]

    def _capsule(self, array: Any) -> object:
        return array.__dlpack__(stream=-1)  # no need to order anything: we join its stream

    def open(self, array: Any, name: str) -> Array:
        data = array.data
        return self._open(
            array, name, data.ptr, (array.shape, array.strides, array.dtype, data.device_id)
        )

    def open_out(self, array: Any) -> Array:
        return self.open(array, "out")

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        cuda, index = self._module.cuda, image.data.device_id
        try:
            with nullcontext() if cuda.runtime.getDevice() == index else cuda.Device(index):
                memory = cuda.alloc(layout.nbytes)
        except MemoryError as error:
            raise DeviceError(f"{opened.device} has no room for the result: {error}") from error
        array = self._module.ndarray(layout.shape, layout.dtype, memory, layout.strides)
        return array, _beside(opened, memory.ptr, array, layout)


def _beside(opened: Array, address: int, owner: object, layout: Layout) -> Array:
    """A library's new array, opened as its input was."""
    if isinstance(opened, DeviceArray):
        layout = layout._replace(is_numpy=False) if layout.is_numpy else layout
        return view_of(opened._queue, Address(address, owner), layout)
    return dlpack.as_array(Address(address, owner), layout)


class Jax(Kind):
    """JAX lends neither a stream nor an allocator, so the work and the result are ours."""

    title = "a JAX array"

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def open(self, array: Any, name: str) -> Array:
        if isinstance(array, self._jax.core.Tracer):
            raise TypeError(f"{name} is being traced: call filters outside jit, grad and vmap")
        try:
            device, index = array.__dlpack_device__()
        except BufferError as error:
            raise ValueError(f"{name} must lie whole on the CPU or one GPU: {error}") from None
        if device != dlpack.CUDA:
            return dlpack.as_array(*dlpack.read(array.__dlpack__(), name)[1:])
        queue: Any = find(f"cuda:{index}").queue
        return view_of(queue, *dlpack.read(array.__dlpack__(stream=queue.handle), name)[1:])

    def open_out(self, array: Any) -> Array:
        raise TypeError("out is a JAX array, which cannot change: use the result instead")

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        if isinstance(opened, DeviceArray):
            array = allocate(opened._queue, layout)
            return (array, image.device), array
        array = allocate(find("cpu").queue, layout)
        return (array, image.device), dlpack.as_array(array._memory, layout)

    def finish(self, result: Any, *opened: Array) -> Any:
        for each in opened:
            if isinstance(each, DeviceArray):
                each._stream.hold(each)
        array, device = result
        # Left to itself, JAX would cut a 64-bit result down without a word.
        with self._jax.enable_x64(True) if array.dtype.itemsize == 8 else nullcontext():
            return self._jax.dlpack.from_dlpack(array, device)
