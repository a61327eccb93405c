"""Copies between host arrays, by all threads: one core cannot keep a GPU's bus full."""

from __future__ import annotations

import struct
from typing import Any

from numpy.typing import NDArray

from vicinal._devices import host, threads

_TASK = 128 << 10  # bytes
_SHORTEST_ROW = 256  # bytes; NumPy does better with less

_SOURCE = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.smin.i64(i64, i64)
!0 = !{i32 1}

define internal void @stream(ptr %to, ptr %from, i64 %count) nounwind {
entry:
  %address = ptrtoint ptr %to to i64
  %negated = sub i64 0, %address
  %unaligned = and i64 %negated, 63
  %head = call i64 @llvm.smin.i64(i64 %unaligned, i64 %count)
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %head, i1 false)
  br label %check
check:
  %done = phi i64 [%head, %entry], [%next, %line]
  %write = getelementptr i8, ptr %to, i64 %done
  %read = getelementptr i8, ptr %from, i64 %done
  %next = add i64 %done, 64
  %fits = icmp sle i64 %next, %count
  br i1 %fits, label %line, label %tail
line:
  %bytes = load <8 x i64>, ptr %read, align 1
  store <8 x i64> %bytes, ptr %write, align 64, !nontemporal !0
  br label %check
tail:
  %rest = sub i64 %count, %done
  call void @llvm.memcpy.p0.p0.i64(ptr %write, ptr %read, i64 %rest, i1 false)
  ret void
}

%Rows = type {ptr, i64}  ; the first, and the bytes from one to the next
%Copy = type {%Rows, %Rows, i64, i64, i64, i64}

define void @copy(ptr %parameters, ptr %buffers, ptr %scratch, i64 %task) nounwind {
entry:
  %copy = load %Copy, ptr %parameters, align 1
  %target = extractvalue %Copy %copy, 0, 0
  %target_pitch = extractvalue %Copy %copy, 0, 1
  %source = extractvalue %Copy %copy, 1, 0
  %source_pitch = extractvalue %Copy %copy, 1, 1
  %width = extractvalue %Copy %copy, 2
  %size = extractvalue %Copy %copy, 3
  %share = extractvalue %Copy %copy, 4
  %streaming = extractvalue %Copy %copy, 5
  %is_cached = icmp eq i64 %streaming, 0
  %start = mul i64 %task, %share
  %limit = add i64 %start, %share
  %stop = call i64 @llvm.smin.i64(i64 %limit, i64 %size)
  br label %row
row:
  %at = phi i64 [%start, %entry], [%next, %copied]
  %y = udiv i64 %at, %width
  %x = urem i64 %at, %width
  %in_row = sub i64 %width, %x
  %in_task = sub i64 %stop, %at
  %count = call i64 @llvm.smin.i64(i64 %in_row, i64 %in_task)
  %target_skip = mul i64 %y, %target_pitch
  %target_offset = add i64 %target_skip, %x
  %to = getelementptr i8, ptr %target, i64 %target_offset
  %source_skip = mul i64 %y, %source_pitch
  %source_offset = add i64 %source_skip, %x
  %from = getelementptr i8, ptr %source, i64 %source_offset
  br i1 %is_cached, label %cached, label %streamed
cached:
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %count, i1 false)
  br label %copied
streamed:
  call void @stream(ptr %to, ptr %from, i64 %count)
  br label %copied
copied:
  %next = add i64 %at, %count
  %more = icmp slt i64 %next, %stop
  br i1 %more, label %row, label %done
done:
  fence seq_cst
  ret void
}
"""


@host.once
def _native() -> Any:
    return threads.assemble(_SOURCE, ["copy"])


def copy(target: NDArray[Any], source: NDArray[Any], *, streaming: bool = False) -> None:
    """`target[...] = source`. A `streaming` copy writes past the cache, and so reads less."""
    if target.dtype == source.dtype and source.nbytes > 2 * _TASK:
        pair = target.squeeze(), source.squeeze()
        if all(array.flags.c_contiguous for array in pair):
            pair = pair[0][None], pair[1][None]
        width = source.nbytes // len(pair[0])
        if width >= _SHORTEST_ROW and all(array[0].flags.c_contiguous for array in pair):
            rows = [field for array in pair for field in (array.ctypes.data, array.strides[0])]
            fields = struct.pack("PqPqqqqq", *rows, width, source.nbytes, _TASK, streaming)
            tasks = -(-source.nbytes // _TASK)
            threads.pool.run(threads.job_header(_native()["copy"], tasks, 0, 0) + fields, tasks, 0)
            return
    target[...] = source
