"""Arrays as the runtime takes them: NumPy's on the host, and buffers in a device's memory."""

from __future__ import annotations

import marshal
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Memory, Queue, host
from vicinal._ops.indexing import parse_index
from vicinal._planner.views import Layout, dense_layout


class Buffer:
    """An array in a device's memory, with the queue that orders its use."""

    __slots__ = ("_form", "_layout", "_memory", "_queue")

    _layout: Layout
    _memory: Memory
    _queue: Queue
    _form: bytes  # what `_describe` gave, or else empty

    @classmethod
    def _over(cls, queue: Queue, memory: Memory, layout: Layout) -> Self:
        array = object.__new__(cls)
        array._queue, array._memory, array._layout, array._form = queue, memory, layout, b""
        return array

    @classmethod
    def _empty(cls, queue: Queue, layout: Layout) -> Self:
        """`layout` is dense."""
        layout = layout._replace(is_numpy=False) if layout.is_numpy else layout
        return cls._over(queue, queue.allocate(layout.nbytes), layout)

    @classmethod
    def _upload(cls, queue: Queue, array: NDArray[Any]) -> Self:
        dtype, order = host.native(array.dtype), tuple(range(array.ndim))
        held = cls._empty(queue, dense_layout(array.shape, dtype, order, is_numpy=False))
        if array.size:
            queue.write(held._memory, 0, array)
        return held

    def _describe(self) -> bytes:
        """Return the layout and the device as a key. Bytes, unlike a tuple, remember their hash."""
        shape, dtype, strides, offset, *_ = self._layout
        self._form = marshal.dumps((shape, dtype.num, strides, offset, id(self._queue.device)), 2)
        return self._form

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> Type:
        return self._layout.dtype

    def __getitem__(self, index: Any) -> Self:
        shape, picks = parse_index(index, self.shape)
        offset, strides = self._layout.offset, [0] * len(shape)
        for pick, stride in zip(picks, self._layout.strides, strict=True):
            offset += pick.start * stride // self.dtype.itemsize if all(shape) else 0
            if pick.axis is not None:
                strides[pick.axis] = pick.step * stride
        layout = self._layout._replace(shape=shape, strides=tuple(strides), offset=offset)
        return self._over(self._queue, self._memory, layout)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        if 0 in self.shape:
            return np.empty(self.shape, dtype or self.dtype)
        first, stop = self._layout.byte_span
        span = np.empty(stop - first, np.uint8)
        self._queue.read(self._memory, first, span)
        offset = self._layout.offset * self.dtype.itemsize - first
        array: NDArray[Any] = np.ndarray(self.shape, self.dtype, span, offset, self._layout.strides)
        return array.astype(dtype or self.dtype, copy=array.nbytes != span.nbytes)


Array: TypeAlias = NDArray[Any] | Buffer


def layout_of(array: Array) -> Layout:
    if isinstance(array, Buffer):
        return array._layout
    return Layout(array.shape, array.dtype, array.strides, 0, True, array.flags.aligned)
