"""Launches a CUDA kernel from native code, in one call from Python where the bindings take three.

It enters the device's context if the thread is in another, asks whether a graph is capturing the
stream, and launches. The result is the driver's status, or −1 for a launch that was captured.
"""

from __future__ import annotations

import ctypes
import struct
from typing import Any, NamedTuple

from cuda.bindings import driver

from vicinal._devices import host, threads

# The table, the kernel, the grid, a group's threads, and the size of the arguments that follow.
HEADER = struct.Struct("PPIIIIQ")

_FUNCTIONS = [
    "CtxGetCurrent",
    "CtxPushCurrent",
    "CtxPopCurrent",
    "StreamIsCapturing",
    "LaunchKernel",
]
_API_VERSION = 12000  # whose signatures the code below has

_SOURCE = """
%Header = type {ptr, ptr, i32, i32, i32, i32, i64}
%Table = type {ptr, ptr, ptr, ptr, ptr, ptr}  ; the context, and then the driver's functions
%Extra = type {i64, ptr, i64, ptr, i64}  ; 1 and the arguments, 2 and their size, 0

define i32 @launch(ptr %packed, ptr %stream) nounwind {
entry:
  %current_at = alloca ptr
  %capturing_at = alloca i32
  %size_at = alloca i64
  %extra_at = alloca %Extra
  %header = load %Header, ptr %packed, align 1
  %table_at = extractvalue %Header %header, 0
  %table = load %Table, ptr %table_at
  %context = extractvalue %Table %table, 0
  %get_current = extractvalue %Table %table, 1
  store ptr null, ptr %current_at
  call i32 %get_current(ptr %current_at)
  %current = load ptr, ptr %current_at
  %is_inside = icmp eq ptr %current, %context
  br i1 %is_inside, label %launch, label %enter
enter:
  %push = extractvalue %Table %table, 2
  %pushed = call i32 %push(ptr %context)
  %has_entered = icmp eq i32 %pushed, 0
  br i1 %has_entered, label %launch, label %refused
refused:
  ret i32 %pushed
launch:
  %is_capturing = extractvalue %Table %table, 4
  store i32 0, ptr %capturing_at
  call i32 %is_capturing(ptr %stream, ptr %capturing_at)
  %size = extractvalue %Header %header, 6
  store i64 %size, ptr %size_at
  %arguments = getelementptr %Header, ptr %packed, i64 1
  %partly = insertvalue %Extra {i64 1, ptr null, i64 2, ptr null, i64 0}, ptr %arguments, 1
  %extra = insertvalue %Extra %partly, ptr %size_at, 3
  store %Extra %extra, ptr %extra_at
  %kernel = extractvalue %Header %header, 1
  %x = extractvalue %Header %header, 2
  %y = extractvalue %Header %header, 3
  %z = extractvalue %Header %header, 4
  %threads = extractvalue %Header %header, 5
  %start = extractvalue %Table %table, 5
  %status = call i32 %start(ptr %kernel, i32 %x, i32 %y, i32 %z, i32 %threads, i32 1, i32 1,
                            i32 0, ptr %stream, ptr null, ptr %extra_at)
  br i1 %is_inside, label %done, label %leave
leave:
  %pop = extractvalue %Table %table, 3
  call i32 %pop(ptr %current_at)
  br label %done
done:
  %capturing = load i32, ptr %capturing_at
  %is_captured = icmp ne i32 %capturing, 0
  %success = sext i1 %is_captured to i32
  %has_failed = icmp ne i32 %status, 0
  %result = select i1 %has_failed, i32 %status, i32 %success
  ret i32 %result
}
"""


class _NativeLauncher(NamedTuple):
    code: Any
    launch: Any
    ask_capture: Any


@host.once
def native() -> _NativeLauncher:
    code = threads.assemble(_SOURCE, ["launch"])
    # With no types declared, ctypes takes bytes and a `c_void_p` as they are, in half the time.
    function = ctypes.CFUNCTYPE(ctypes.c_int)
    return _NativeLauncher(code, function(code["launch"]), function(_address("StreamIsCapturing")))


def _address(name: str) -> int:
    return int(driver.cuGetProcAddress(f"cu{name}".encode(), _API_VERSION, 0)[1])


def is_capturing(stream: ctypes.c_void_p) -> bool:
    """Whether a graph is capturing a stream's work."""
    native().ask_capture(stream, ctypes.byref(status := ctypes.c_int()))
    return bool(status)


def table_for(context: int) -> int:
    """The address of the table for launches in a context. The result keeps it alive."""
    content = struct.pack("6P", context, *map(_address, _FUNCTIONS))
    ctypes.memmove(table := host.aligned(len(content)), content, len(content))
    return table
