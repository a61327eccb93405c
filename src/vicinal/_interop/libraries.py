"""The arrays of PyTorch, CuPy and JAX. Each adapter is handed its library, and imports nothing."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any, cast

from vicinal._compiler.ir import Type
from vicinal._devices import Address, Device, DeviceError, Memory, Queue, find
from vicinal._interop import dlpack
from vicinal._interop.adapter import ArrayAdapter
from vicinal._planner.views import Layout
from vicinal._runtime.buffers import Array, Buffer


@functools.lru_cache(maxsize=64)
def _stream(index: int, handle: int) -> Any:
    device: Any = find(f"cuda:{index}")
    return device.stream(handle)


class _StreamAdapter(ArrayAdapter, ABC):
    """A library that lends its stream and its allocator.

    Reading a capsule takes as long as several launches. So on a GPU that is done only once for each
    type, and the rest of an array's layout is taken from the library.
    """

    def __init__(self, module: Any) -> None:
        self._module = module
        self._types: dict[Hashable, Type] = {}

    @abstractmethod
    def _capsule(self, array: Any) -> object: ...

    @abstractmethod
    def _stream(self, index: int) -> int:
        """The current one on a device."""

    @abstractmethod
    def _form(self, array: Any) -> tuple[Any, ...] | None:
        """Return a GPU array's shape, strides, type, GPU and address, as its library has them."""

    def locate(self, array: Any, is_out: bool) -> tuple[Hashable, Memory] | None:
        if not (form := self._form(array)):
            return None
        offset = form[4] % dlpack.PACK_ALIGNMENT
        return (form[:4], offset), form[4] - offset

    def queue_finder(self, device: Device) -> Callable[[], Queue] | None:
        index: int = cast(Any, device).index
        return lambda: _stream(index, self._stream(index))

    def _open(self, array: Any, name: str, *, counts_bytes: bool) -> Array:
        """A library's strides count either bytes or elements."""
        if (form := self._form(array)) and (dtype := self._types.get(form[2])) is not None:
            shape, steps, _, index, address = form
            offset, size = address % dlpack.PACK_ALIGNMENT, dtype.itemsize
            if offset % size == 0:
                strides = steps if counts_bytes else tuple([step * size for step in steps])
                layout = Layout(tuple(shape), dtype, strides, offset // size, False)
                return Buffer._over(
                    _stream(index, self._stream(index)), Address(address - offset, array), layout
                )
        place, memory, layout = dlpack.read(self._capsule(array), name)
        if place is None:
            return dlpack.as_array(memory, layout)
        if form:
            self._types[form[2]] = layout.dtype
        return Buffer._over(_stream(place, self._stream(place)), memory, layout)


class Torch(_StreamAdapter):
    title, framework = "a PyTorch tensor", "vicinal._interop.torch_autograd"
    has_channels_first = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # Ten times as fast as the public way.
        self._raw_stream = getattr(module._C, "_cuda_getCurrentRawStream", None)
        self._mark_written = module.autograd.graph.increment_version  # for a graph that saved it
        self._dtype_of = functools.cache(lambda dtype: getattr(module, dtype.name))
        self._is_wrapped = module._C._functorch.is_functorch_wrapped_tensor
        self._is_jit_tracing, self._modes = (
            module._C._is_tracing,
            module._C._len_torch_dispatch_stack,
        )
        self._real, self._forward_mode = (
            (module.Tensor, module.nn.Parameter),
            module.autograd.forward_ad,
        )

    def _is_symbolic(self, array: Any) -> bool:
        """Whether a tensor lacks memory, as under `torch.vmap`, or while PyTorch traces."""
        return self._is_wrapped(array) or (
            array.__class__ not in self._real
            and self._module._subclasses.fake_tensor.is_fake(array)
        )

    def is_tracked(self, array: Any) -> bool:
        if self._is_jit_tracing():
            raise TypeError("torch.jit.trace cannot record Vicinal's kernels: use torch.compile")
        # A mode, such as that of `make_fx`, records only what goes through PyTorch's dispatcher.
        if array.requires_grad or self._is_symbolic(array) or self._modes():
            return True
        mode = self._forward_mode
        return mode._current_level >= 0 and mode.unpack_dual(array).tangent is not None

    def detached(self, array: Any) -> Any:
        return None if self._is_symbolic(array) else array.detach()

    def _stream(self, index: int) -> int:
        if self._raw_stream:
            return self._raw_stream(index)  # type: ignore[no-any-return]
        return int(self._module.cuda.current_stream(index).cuda_stream)

    def _capsule(self, array: Any) -> object:
        return self._module.to_dlpack(array)

    def _form(self, array: Any) -> tuple[Any, ...] | None:
        if not array.is_cuda or array.requires_grad or array.is_neg():
            return None
        try:
            return array.shape, array.stride(), array.dtype, array.get_device(), array.data_ptr()
        except RuntimeError:  # it is not dense
            return None

    def locate(self, array: Any, is_out: bool) -> tuple[Hashable, Memory] | None:
        if (place := super().locate(array, is_out)) and is_out:
            self._mark_written(array)
        return place

    def open(self, array: Any, name: str) -> Array:
        if array.requires_grad:
            raise ValueError(
                f"{name} requires a gradient, but has none here: "
                "give its .detach() if the graph may end there"
            )
        if self.is_tracked(array):
            raise TypeError(f"{name} is being traced, but its values are needed here")
        array = array.resolve_neg() if array.is_neg() else array
        try:
            return self._open(array, name, counts_bytes=False)
        except DeviceError:
            raise
        except (RuntimeError, BufferError) as error:
            raise TypeError(f"{name} must be a dense tensor on the CPU or CUDA: {error}") from None

    def open_out(self, array: Any) -> Array:
        if array.is_neg():
            raise ValueError("out is a negated view: pass out.resolve_neg()")
        opened = self.open(array, "out")
        self._mark_written(array)
        return opened

    def new(self, layout: Layout, image: Any, queue: Any) -> tuple[Any, Memory]:
        size, dtype = layout.dtype.itemsize, self._dtype_of(layout.dtype)
        steps = [stride // size for stride in layout.strides]
        try:
            array = image.new_empty_strided(layout.shape, steps, dtype=dtype)
        except self._module.cuda.OutOfMemoryError as error:
            raise DeviceError(f"{queue.device} has no room for the result: {error}") from error
        return array, array.data_ptr()


class CuPy(_StreamAdapter):
    title = "a CuPy array"

    def _stream(self, index: int) -> int:
        return self._module.cuda.get_current_stream(index).ptr  # type: ignore[no-any-return]

    def _capsule(self, array: Any) -> object:
        return array.__dlpack__(stream=-1)  # no need to order anything: we join its stream

    def open(self, array: Any, name: str) -> Array:
        return self._open(array, name, counts_bytes=True)

    def _form(self, array: Any) -> tuple[Any, ...] | None:
        data = array.data
        return array.shape, array.strides, array.dtype, data.device_id, data.ptr

    def open_out(self, array: Any) -> Array:
        return self.open(array, "out")

    def new(self, layout: Layout, image: Any, queue: Any) -> tuple[Any, Memory]:
        cuda, index = self._module.cuda, image.data.device_id
        try:
            with nullcontext() if cuda.runtime.getDevice() == index else cuda.Device(index):
                memory = cuda.alloc(layout.nbytes)
        except MemoryError as error:
            raise DeviceError(f"{queue.device} has no room for the result: {error}") from error
        array = self._module.ndarray(layout.shape, layout.dtype, memory, layout.strides)
        return array, memory.ptr


class Jax(ArrayAdapter):
    """JAX lends neither a stream nor an allocator, so the work and the result are ours."""

    title, framework = "a JAX array", "vicinal._interop.jax_rules"

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def is_tracked(self, array: Any) -> bool:
        return isinstance(array, self._jax.core.Tracer)

    def detached(self, array: Any) -> Any:
        return array.to_concrete_value() if self.is_tracked(array) else array

    def open(self, array: Any, name: str) -> Array:
        if self.is_tracked(array):
            raise TypeError(f"{name} is being traced, but its values are needed here")
        try:
            device, index = array.__dlpack_device__()
        except BufferError as error:
            raise ValueError(f"{name} must lie whole on the CPU or one GPU: {error}") from None
        if device != dlpack.CUDA:
            return dlpack.as_array(*dlpack.read(array.__dlpack__(), name)[1:])
        queue: Any = find(f"cuda:{index}").queue
        return Buffer._over(queue, *dlpack.read(array.__dlpack__(stream=queue.handle), name)[1:])

    def open_out(self, array: Any) -> Array:
        raise TypeError("out is a JAX array, which cannot change: use the result instead")

    def new(self, layout: Layout, image: Any, queue: Any) -> tuple[Any, Memory]:
        array = dlpack.ExportableBuffer._empty(queue or find("cpu").queue, layout)
        return (array, image.device), array._memory

    def finish(self, result: Any, *opened: Array) -> Any:
        for each in opened:
            if isinstance(each, Buffer):
                cast(Any, each._queue).hold(each)
        array, device = result
        # Left to itself, JAX would cut a 64-bit result down without a word.
        with self._jax.enable_x64(True) if array.dtype.itemsize == 8 else nullcontext():
            return self._jax.dlpack.from_dlpack(array, device)
