"""A handler for XLA's foreign function interface, in ctypes, so that it needs no C compiler.

The structures are the beginnings of those in XLA's `xla/ffi/api/c_api.h`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

_VERSION = 0, 1  # the oldest that has all of this
_METADATA, _INTERNAL = 1, 13  # a kind of extension, and one of error


def _structure(**fields: Any) -> Any:
    """Each starts with its own size, and a list of extensions."""
    every = [("struct_size", c_size_t), ("extension", c_void_p), *fields.items()]
    return type("Structure", (ctypes.Structure,), {"_fields_": every})


class _Extension(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("metadata", c_void_p),
    )


class _Scalar(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("value", POINTER(c_int32)))


_Function = CFUNCTYPE(c_void_p, c_void_p)  # of its arguments' structure; it may give an error
_Version = _structure(major=c_int, minor=c_int)
_Api = _structure(version=_Version, internal=c_void_p, functions=_Function * 18)
_CREATE_ERROR, _GET_STREAM, _GET_ORDINAL = 0, 4, 17
_Buffer = _structure(dtype=c_int, data=c_void_p)
_Buffers = _structure(size=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_Attributes = _structure(
    size=c_int64, types=c_void_p, names=c_void_p, items=POINTER(POINTER(_Scalar))
)
_Frame = _structure(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)
_Error = _structure(message=c_char_p, code=c_int)
_Stream, _Ordinal = (_structure(context=c_void_p, value=type) for type in (c_void_p, c_int32))


class FfiCall(NamedTuple):
    """One of a handler."""

    key: int  # its one attribute, an int32
    addresses: list[int]  # of its results, and then of its arguments
    gpu: tuple[int, int] | None  # the index of the device, and the stream to queue the work in


def handler(run: Callable[[FfiCall], None], *, is_gpu: bool) -> Any:
    """A C function for XLA to call. It must be kept for as long as XLA may."""

    def handle(address: int) -> int | None:
        frame = _Frame.from_address(address)
        if (
            frame.extension
            and (extension := _Extension.from_address(frame.extension)).type == _METADATA
        ):
            version = _Version.from_address(extension.metadata + ctypes.sizeof(c_size_t))
            version.struct_size, (version.major, version.minor) = ctypes.sizeof(_Version), _VERSION
            return None
        try:
            run(_call_of(frame, is_gpu))
        except BaseException as error:  # ctypes would print it, and let XLA go on
            message = f"{type(error).__name__}: {error}".encode()
            return _ask(
                frame, _CREATE_ERROR, _Error(ctypes.sizeof(_Error), None, message, _INTERNAL)
            )
        return None

    return _Function(handle)


def _ask(frame: Any, function: int, arguments: Any) -> int | None:
    error: int | None = frame.api.contents.functions[function](ctypes.addressof(arguments))
    return error


def _call_of(frame: Any, is_gpu: bool) -> FfiCall:
    def value(function: int, structure: Any) -> int:
        if _ask(frame, function, asked := structure(ctypes.sizeof(structure), None, frame.context)):
            raise RuntimeError("XLA gave no stream for its GPU")
        return asked.value or 0

    lists = frame.results, frame.arguments
    addresses = [each.items[i].contents.data or 0 for each in lists for i in range(each.size)]
    gpu = (value(_GET_ORDINAL, _Ordinal), value(_GET_STREAM, _Stream)) if is_gpu else None
    return FfiCall(frame.attributes.items[0].contents.value[0], addresses, gpu)
