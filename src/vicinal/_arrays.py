"""The kinds of array that filters take, and the devices that hold them."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Device, Memory, find, survey
from vicinal._plan import Layout

_TYPES = "bool, 8- to 64-bit integers, float16, float32, float64 and bfloat16"


@dataclass(frozen=True)
class DeviceInfo:
    """A device that filters can run on. Pass it, or its `str()`, as `device=`."""

    __module__ = "vicinal"

    name: str
    description: str
    is_gpu: bool
    has_float64: bool

    def __str__(self) -> str:
        return self.name


DeviceLike: TypeAlias = str | DeviceInfo


def devices() -> list[DeviceInfo]:
    """The devices that filters can run on.

    >>> str(vc.devices()[0])
    'cpu'
    """
    return [DeviceInfo(d.name, d.description, d.is_gpu, d.has_float64) for d in survey()[0]]


def choose_device(asked: object, home: Device | None) -> Device:
    """Where to run, for data that lies on `home`, or else on the host."""
    if asked is not None and not isinstance(asked, str | DeviceInfo):
        raise TypeError(f'device must be a name such as "cpu" or "opencl", not {asked!r}')
    if asked is None and home is None and (default := os.environ.get("VICINAL_DEVICE")):
        try:
            return choose_device(default, None)
        except ValueError as error:
            raise ValueError(f"VICINAL_DEVICE is wrong: {error}") from None
    if asked is None or asked == "auto":
        return home or find("cpu")
    return find(str(asked))


class DeviceArray:
    """An array in a device's memory. `to_device` makes one, and `numpy.asarray` brings it back.

    Filters on it run where it lies, and return without waiting. Indexing it with integers,
    slices and `...` gives a view, which can serve as an input or as `out`.
    """

    __module__ = "vicinal"
    __slots__ = ("_device", "_layout", "_memory")

    _device: Device
    _layout: Layout
    _memory: Memory

    def __init__(self) -> None:
        raise TypeError("use vicinal.to_device to make a DeviceArray")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> Type:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        """The name of the device that holds it."""
        return self._device.name

    def synchronize(self) -> None:
        """Wait until its device has done all work queued so far."""
        self._device.synchronize()

    def __len__(self) -> int:
        return len(self._outline())

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (np.asarray(self), self.device)

    def _outline(self) -> NDArray[Any]:
        """An array of this layout, for NumPy to work out views on. Its pixels are never read."""
        first = np.empty(1, self.dtype)
        return np.lib.stride_tricks.as_strided(first, self.shape, self._layout.strides)

    def __getitem__(self, index: Any) -> DeviceArray:
        parts = index if isinstance(index, tuple) else (index,)
        for part in parts:
            is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
            if not (is_integer or isinstance(part, slice) or part is None or part is ...):
                raise TypeError("a DeviceArray is indexed only by integers, slices, None and ...")
        outline = self._outline()
        view = outline[parts if ... in parts else (*parts, ...)]
        offset = self._layout.offset + (view.ctypes.data - outline.ctypes.data) // view.itemsize
        layout = self._layout._replace(shape=view.shape, strides=view.strides, offset=offset)
        return device_array(self._device, self._memory, layout)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        if self.size == 0:
            return np.empty(self.shape, dtype or self.dtype)
        first, stop = byte_span(self._layout)
        span = np.empty(stop - first, np.uint8)
        self._device.read(self._memory, first, span)
        offset = self._layout.offset * self.dtype.itemsize - first
        array: NDArray[Any] = np.ndarray(self.shape, self.dtype, span, offset, self._layout.strides)
        return array.astype(dtype or self.dtype, copy=array.nbytes != span.nbytes)


Array: TypeAlias = NDArray[Any] | DeviceArray


def device_array(device: Device, memory: Memory, layout: Layout) -> DeviceArray:
    array = object.__new__(DeviceArray)
    array._device, array._memory, array._layout = device, memory, layout
    return array


def byte_span(layout: Layout) -> tuple[int, int]:
    """The first byte of an array, and the one after its last."""
    ends = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
    start = layout.offset * layout.dtype.itemsize
    low, high = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
    return start + low, start + high + layout.dtype.itemsize


def to_device(array: ArrayLike, device: DeviceLike) -> DeviceArray:
    """Copy an array to a device, so that a chain of filters pays for the trip once.

    >>> held = vc.to_device([[1, 2], [3, 4]], "cpu")
    >>> np.asarray(vc.dilate(held, (1, 3)))
    array([[2, 2],
           [4, 4]])
    """
    target = choose_device(device, array._device if isinstance(array, DeviceArray) else None)
    host = as_numpy(array, "array")
    dtype = pixel_type(host.dtype, "array")
    strides = tuple(dtype.itemsize * math.prod(host.shape[axis + 1 :]) for axis in range(host.ndim))
    return device_array(target, target.upload(host), Layout(host.shape, dtype, strides, 0, False))


def as_numpy(array: object, name: str) -> NDArray[Any]:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost: pass {name}.filled()")
    try:
        return np.asarray(array)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None


def pixel_type(dtype: object, name: str) -> Type:
    """A supported type, in native byte order."""
    try:
        type: Type = np.dtype(dtype)  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"{name} must be one of the types {_TYPES}, not {dtype!r}") from None
    if not (type.kind in "biu" or type.char in "efd" or type.name == "bfloat16"):
        raise TypeError(f"{name} has the type {type}; filters take {_TYPES}")
    return type if type.isnative else type.newbyteorder("=")


def layout_of(array: Array) -> Layout:
    if isinstance(array, DeviceArray):
        return array._layout
    return Layout(array.shape, array.dtype, array.strides, 0, True, array.flags.aligned)
