"""What goes in comes out: how each library's arrays are opened, and how new ones are made.

No library is imported here. One whose array arrives has been loaded already.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._arrays import dlpack
from vicinal._arrays.device_array import Array, DeviceArray, allocate, upload, view_of
from vicinal._arrays.devices import DeviceLike, choose_device
from vicinal._arrays.types import pixel_type
from vicinal._devices import Address, DeviceError, find, first_gpu
from vicinal._plan import Layout


class Kind:
    """NumPy arrays, and whatever `numpy.asarray` makes one of."""

    title = "a NumPy array"

    def open(self, array: Any, name: str) -> Array:
        """The same pixels, without a copy. On a GPU they bring the queue that orders their use."""
        if type(array) is np.ndarray:
            return array
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(
                f"{name} is a masked array, whose mask would be lost: pass {name}.filled()"
            )
        try:
            return np.asarray(array)
        except ValueError as error:
            raise ValueError(f"{name} is not an array: {error}") from None

    def open_out(self, array: Any) -> Array:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"out must be an array, not {type(array).__name__}")
        if not array.flags.writeable:
            raise ValueError("out is read-only")
        return self.open(array, "out")

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        """An array for the result of filtering `image`, and the same opened."""
        array: NDArray[Any] = np.ndarray(layout.shape, layout.dtype, strides=layout.strides)
        return array, array

    def finish(self, result: Any, opened: Array) -> Any:
        """What to return of a `new` array, once the work on it is queued."""
        return result


class _Ours(Kind):
    title = "a DeviceArray"

    def open(self, array: DeviceArray, name: str) -> Array:
        return array

    def open_out(self, array: DeviceArray) -> Array:
        return array

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        array = allocate(opened._queue, layout)
        return array, array


@functools.cache
def _cuda(index: int) -> Any:
    return find(f"cuda:{index}")


def _opened(capsule: object, name: str, stream: Callable[[int], int]) -> Array:
    """`stream` gives the library's current stream on a device."""
    index, memory, layout = dlpack.read(capsule, name)
    if index is None:
        return dlpack.as_array(memory, layout)
    return view_of(_cuda(index).stream(stream(index)), memory, layout)


class _Torch(Kind):
    title = "a PyTorch tensor"

    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def _stream(self, index: int) -> int:
        return self._torch.cuda.current_stream(index).cuda_stream  # type: ignore[no-any-return]

    def open(self, array: Any, name: str) -> Array:
        if array.requires_grad:
            raise ValueError(
                f"{name} requires a gradient, which filters do not pass on: "
                f"give {name}.detach() if the graph may end here"
            )
        try:
            capsule = self._torch.to_dlpack(array.resolve_neg() if array.is_neg() else array)
        except (RuntimeError, BufferError) as error:
            raise TypeError(f"{name} must be a dense tensor on the CPU or CUDA: {error}") from None
        return _opened(capsule, name, self._stream)

    def open_out(self, array: Any) -> Array:
        if array.is_neg():
            raise ValueError("out is a negated view: pass out.resolve_neg()")
        opened = self.open(array, "out")
        self._torch.autograd.graph.increment_version(array)  # so that a graph that saved it knows
        return opened

    @functools.lru_cache(maxsize=256)  # noqa: B019 (there is one instance)
    def _spelt(self, layout: Layout) -> tuple[list[int], Any]:
        steps = [stride // layout.dtype.itemsize for stride in layout.strides]
        return steps, getattr(self._torch, layout.dtype.name)

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        steps, dtype = self._spelt(layout)
        try:
            array = self._torch.empty_strided(layout.shape, steps, dtype=dtype, device=image.device)
        except self._torch.cuda.OutOfMemoryError as error:
            raise DeviceError(f"{opened.device} has no room for the result: {error}") from error
        return array, _beside(opened, array.data_ptr(), array, layout)


class _CuPy(Kind):
    title = "a CuPy array"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def _stream(self, index: int) -> int:
        return self._cupy.cuda.get_current_stream(index).ptr  # type: ignore[no-any-return]

    def open(self, array: Any, name: str) -> Array:
        return _opened(array.__dlpack__(stream=-1), name, self._stream)  # -1: we join its stream

    def open_out(self, array: Any) -> Array:
        return self.open(array, "out")

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        try:
            with self._cupy.cuda.Device(image.device.id):
                memory = self._cupy.cuda.alloc(layout.nbytes)
                array = self._cupy.ndarray(layout.shape, layout.dtype, memory, layout.strides)
        except MemoryError as error:
            raise DeviceError(f"{opened.device} has no room for the result: {error}") from error
        return array, _beside(opened, memory.ptr, array, layout)


def _beside(opened: Array, address: int, owner: object, layout: Layout) -> Array:
    """A library's new array, opened as its input was."""
    memory = Address(address, owner)
    if isinstance(opened, DeviceArray):
        return view_of(opened._queue, memory, layout._replace(is_numpy=False))
    return dlpack.as_array(memory, layout)


class _Jax(Kind):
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
        stream = _cuda(index).queue.handle if device == dlpack.CUDA else None
        return _opened(array.__dlpack__(stream=stream), name, lambda _: stream or 0)

    def open_out(self, array: Any) -> Array:
        raise TypeError("out is a JAX array, which cannot change: use the result instead")

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        if isinstance(opened, DeviceArray):
            array = allocate(opened._queue, layout)
            return (array, image.device), array
        array = allocate(find("cpu").queue, layout)
        return (array, image.device), dlpack.as_array(array._memory, layout)

    def finish(self, result: Any, opened: Any) -> Any:
        if isinstance(opened, DeviceArray):
            opened._stream.hold(opened)
        array, device = result
        # Left to itself, JAX would cut a 64-bit result down without a word.
        with self._jax.enable_x64(True) if array.dtype.itemsize == 8 else nullcontext():
            return self._jax.dlpack.from_dlpack(array, device)


_NUMPY, _OURS = Kind(), _Ours()


@functools.cache
def _library(make: Callable[[Any], Kind], module: object) -> Kind:
    return make(module)


def kind_of(array: Any) -> Kind:
    return _kind_of_class(array.__class__)


@functools.lru_cache(maxsize=64)
def _kind_of_class(cls: type) -> Kind:
    if issubclass(cls, DeviceArray):
        return _OURS
    if (torch := sys.modules.get("torch")) and issubclass(cls, torch.Tensor):
        return _library(_Torch, torch)
    if (cupy := sys.modules.get("cupy")) and issubclass(cls, cupy.ndarray):
        return _library(_CuPy, cupy)
    if (jax := sys.modules.get("jax")) and issubclass(cls, jax.Array | jax.core.Tracer):
        return _library(_Jax, jax)
    return _NUMPY


def is_plain(value: Any) -> bool:
    """Whether it is no array of a device or of another library."""
    return kind_of(value) is _NUMPY


def as_numpy(array: Any, name: str) -> NDArray[Any]:
    """Any kind of array on the host, for which a GPU's has to be waited for and copied."""
    return np.asarray(kind_of(array).open(array, name))


def to_device(array: ArrayLike, device: DeviceLike) -> DeviceArray:
    """Copy an array to a device, so that a chain of filters pays for the trip once.

    >>> held = vc.to_device([[1, 2], [3, 4]], "cpu")
    >>> np.asarray(vc.dilate(held, (1, 3)))
    array([[2, 2],
           [4, 4]])
    """
    opened = kind_of(array).open(array, "array")
    pixel_type(opened.dtype, "array")
    home = opened._queue.device if isinstance(opened, DeviceArray) else None
    target = choose_device(device, home) or first_gpu() or find("cpu")
    return upload(target.queue, np.asarray(opened))
