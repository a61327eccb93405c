"""DLPack capsules, which describe an array and keep it alive."""

from __future__ import annotations

import ctypes
import functools
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Address, find, host
from vicinal._ir.types import TYPES, bfloat16
from vicinal._planner.views import Layout, dense_strides
from vicinal._runtime.buffers import Buffer

CPU, CUDA = 1, 2
_DEVICES = {1: CPU, 2: CUDA, 3: CPU, 13: CUDA}  # with pinned and managed memory
_KINDS, _BFLOAT = {0: "i", 1: "u", 2: "f", 6: "b"}, 4

# DLTensor: data, device type and index, axes, type code, bits and lanes, shape, strides, offset.
_TENSOR = struct.Struct("PiiiBBHPPQ")
_VERSIONED_HEADER = struct.calcsize("IIPPQ")  # the version, an owner, a deleter, and flags
_IS_COPIED = 2
PACK_ALIGNMENT = 32  # kernels take memory to start on a multiple of this

_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Bytes = ctypes.c_char * _TENSOR.size


@functools.cache
def _type(code: int, bits: int, lanes: int) -> Type | None:
    if lanes != 1 or bits % 8:
        return None
    return (
        bfloat16()
        if code == _BFLOAT
        else np.dtype(f"{_KINDS[code]}{bits // 8}")
        if code in _KINDS
        else None
    )


def read(capsule: object, name: str) -> tuple[int | None, Address, Layout]:
    """The index of the CUDA device that holds an array, if one does, and where the array lies.

    The capsule is borrowed, not consumed: dropping the memory drops it, which tells its maker.
    """
    fields = _TENSOR.unpack(_Bytes.from_address(_address_of(capsule, b"dltensor")))
    data, device, index, axes, code, bits, lanes, shape_at, strides_at, skipped = fields
    if device not in _DEVICES:
        raise TypeError(f"{name} is on a device other than the CPU or CUDA: move it to the CPU")
    if (dtype := _type(code, bits, lanes)) is None:
        raise TypeError(f"{name} must have one of the types {TYPES}")
    Numbers, size = ctypes.c_int64 * axes, dtype.itemsize
    shape = tuple(Numbers.from_address(shape_at)[:])
    steps = (
        Numbers.from_address(strides_at)[:]
        if strides_at
        else dense_strides(shape, tuple(range(axes)))
    )
    # CuPy 14.2 divides a negative stride as an unsigned number, which wrapping undoes.
    strides, first = tuple([ctypes.c_int64(step * size).value for step in steps]), data + skipped
    if _DEVICES[device] == CPU:
        return None, Address(first, capsule), Layout(shape, dtype, strides, 0, False)
    if first % size:
        raise ValueError(f"{name} is not aligned to the size of its elements: pass a copy")
    offset = first % PACK_ALIGNMENT
    return (
        index,
        Address(first - offset, capsule),
        Layout(shape, dtype, strides, offset // size, False),
    )


def as_array(memory: Address, layout: Layout) -> NDArray[Any]:
    """A NumPy array over memory. It may be a GPU's, as long as NumPy never reads it."""
    if 0 in layout.shape:
        return np.empty(layout.shape, layout.dtype)
    first, stop = layout.byte_span
    span, offset = host.as_bytes(memory, first, stop - first), layout.offset * layout.dtype.itemsize
    return np.ndarray(layout.shape, layout.dtype, span, offset - first, layout.strides)


def export(
    memory: Address,
    layout: Layout,
    device: tuple[int, int],
    version: tuple[int, int] | None,
    *,
    is_copy: bool,
) -> object:
    """NumPy's capsule, relabelled: its deleter is native, and safe in any thread at any time."""
    array, is_bfloat = as_array(memory, layout), layout.dtype.name == "bfloat16"
    capsule = array.view(np.uint16 if is_bfloat else array.dtype).__dlpack__(max_version=version)
    if version and version[0] >= 1:
        place = _address_of(capsule, b"dltensor_versioned") + _VERSIONED_HEADER
        ctypes.c_uint64.from_address(place - 8).value |= _IS_COPIED * is_copy
    else:
        place = _address_of(capsule, b"dltensor")
    tensor = _Bytes.from_address(place)
    data, _, _, axes, code, *rest = _TENSOR.unpack(tensor)
    data = data if array.size else memory
    _TENSOR.pack_into(tensor, 0, data, *device, axes, _BFLOAT if is_bfloat else code, *rest)
    return capsule


class ExportableBuffer(Buffer):
    """A buffer that other libraries can take without a copy, on CUDA and on the CPU."""

    __slots__ = ()

    @property
    def _stream(self) -> Any:
        """The queue, on CUDA."""
        return self._queue

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._queue.device.is_host:
            return CPU, 0
        if self._queue.device.language != "cuda":
            raise BufferError(
                f"an array on {self._queue.device} has no DLPack form: use numpy.asarray"
            )
        return CUDA, self._stream.device.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        array, place = self, self.__dlpack_device__()
        if dl_device not in (None, place):
            if copy is False or dl_device != (CPU, 0):
                raise BufferError(
                    f"an array on {self._queue.device} can leave it only as a copy to the CPU"
                )
            array = self._upload(find("cpu").queue, np.asarray(self))
        elif copy:
            array = self._upload(self._queue, np.asarray(self))
        place = array.__dlpack_device__()
        if place[0] == CUDA:
            device = array._stream.device
            device.mark_shared(array._memory)
            if stream != -1:  # which asks for no ordering
                array._stream.precede(device.stream(stream))
        return export(array._memory, array._layout, place, max_version, is_copy=array is not self)
