"""A pool of threads that share a launch's tasks without ever taking the GIL.

Waking a Python thread costs more than filtering a small image. So helpers wait for work in
native code, and go back to Python to sleep only after a short spell with nothing to do. The
caller works too, and tasks go to whoever asks first: a helper that is late costs nothing.
"""

from __future__ import annotations

import ctypes
import functools
import platform
import threading
from typing import Any

from vicinal._devices import cache, jit
from vicinal._devices.base import Address
from vicinal._devices.host import CACHE_LINE, aligned

_IDLE_SPINS = 8192  # about a fifth of a millisecond
_LARGEST_KEPT_SCRATCH = 64 << 20

_PAUSE = {
    "x86_64": ("declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"),
    "aarch64": ("declare void @llvm.aarch64.isb(i32)", "call void @llvm.aarch64.isb(i32 15)"),
}
_PAUSE |= {"amd64": _PAUSE["x86_64"], "arm64": _PAUSE["aarch64"]}

# A board is eight words: tasks unclaimed, tasks unfinished, and the job. The job is read only
# after a claim has succeeded, and it cannot end before the claimed task does.
_SOURCE = """
{declare_pause}
%Job = type {{ptr, ptr, ptr, ptr, i64, i64}}

define internal i1 @work(ptr %board, i64 %thread) nounwind {{
entry:
  br label %look
look:
  %worked = phi i1 [false, %entry], [%worked, %claim], [true, %run]
  %left = load atomic i64, ptr %board monotonic, align 8
  %none = icmp eq i64 %left, 0
  br i1 %none, label %done, label %claim
claim:
  %fewer = sub i64 %left, 1
  %attempt = cmpxchg ptr %board, i64 %left, i64 %fewer acquire monotonic
  %claimed = extractvalue {{i64, i1}} %attempt, 1
  br i1 %claimed, label %run, label %look
run:
  %posted = getelementptr i64, ptr %board, i64 2
  %job = load %Job, ptr %posted
  %kernel = extractvalue %Job %job, 0
  %parameters = extractvalue %Job %job, 1
  %buffers = extractvalue %Job %job, 2
  %scratch = extractvalue %Job %job, 3
  %stride = extractvalue %Job %job, 4
  %tasks = extractvalue %Job %job, 5
  %offset = mul i64 %stride, %thread
  %own = getelementptr i8, ptr %scratch, i64 %offset
  %task = sub i64 %tasks, %left
  call void %kernel(ptr %parameters, ptr %buffers, ptr %own, i64 %task)
  %unfinished = getelementptr i64, ptr %board, i64 1
  %before = atomicrmw sub ptr %unfinished, i64 1 release
  br label %look
done:
  ret i1 %worked
}}

define void @lead(ptr %board, ptr %kernel, ptr %parameters, ptr %buffers, ptr %scratch,
                  i64 %stride, i64 %tasks) nounwind {{
entry:
  %a = insertvalue %Job poison, ptr %kernel, 0
  %b = insertvalue %Job %a, ptr %parameters, 1
  %c = insertvalue %Job %b, ptr %buffers, 2
  %d = insertvalue %Job %c, ptr %scratch, 3
  %e = insertvalue %Job %d, i64 %stride, 4
  %job = insertvalue %Job %e, i64 %tasks, 5
  %posted = getelementptr i64, ptr %board, i64 2
  store %Job %job, ptr %posted
  %unfinished = getelementptr i64, ptr %board, i64 1
  store atomic i64 %tasks, ptr %unfinished monotonic, align 8
  store atomic i64 %tasks, ptr %board release, align 8
  %worked = call i1 @work(ptr %board, i64 0)
  br label %check
check:
  %left = load atomic i64, ptr %unfinished acquire, align 8
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %done, label %wait
wait:
  {pause}
  br label %check
done:
  ret void
}}

define void @help(ptr %board, i64 %thread, i64 %patience) nounwind {{
entry:
  br label %poll
poll:
  %idle = phi i64 [0, %entry], [%next, %poll]
  %worked = call i1 @work(ptr %board, i64 %thread)
  {pause}
  %longer = add i64 %idle, 1
  %next = select i1 %worked, i64 0, i64 %longer
  %bored = icmp sgt i64 %next, %patience
  br i1 %bored, label %done, label %poll
done:
  ret void
}}
"""


@functools.cache
def _native() -> tuple[Any, Any, Any]:
    declare_pause, pause = _PAUSE.get(platform.machine().lower(), ("", ""))
    source = _SOURCE.format(declare_pause=declare_pause, pause=pause)
    processor = jit.Processor.host()
    code = cache.compiled(
        f"{processor.toolchain}\n{source}",
        lambda: jit.translate(source, "its threads", processor),
        lambda binary: jit.link(binary, ["lead", "help"], processor),
    )
    pointer, word = ctypes.c_void_p, ctypes.c_int64
    lead = ctypes.CFUNCTYPE(None, *[pointer] * 5, word, word)(code["lead"])
    return code, lead, ctypes.CFUNCTYPE(None, pointer, word, word)(code["help"])


class Pool:
    """Runs a launch on `size` threads, the caller among them."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._board = (ctypes.c_int64 * 8)()
        self._busy = threading.Lock()
        self._sleepers: list[threading.Lock] = []
        self._started = False
        self._scratch, self._scratch_size = aligned(0), 0

    def run(self, kernel: int, parameters: bytes, buffers: bytes, tasks: int, scratch: int) -> None:
        _, lead, _ = _native()
        stride = -(-scratch // CACHE_LINE) * CACHE_LINE
        if tasks == 1 or not self._busy.acquire(blocking=False):
            # Alone: there is nothing to share, or another caller has the helpers.
            address, _owner = aligned(stride)
            lead((ctypes.c_int64 * 8)(), kernel, parameters, buffers, address, 0, tasks)
            return
        try:
            address, _owner = self._shared_scratch(stride * self._size)
            self._wake(tasks - 1)
            lead(self._board, kernel, parameters, buffers, address, stride, tasks)
        finally:
            self._busy.release()

    def _shared_scratch(self, size: int) -> Address:
        if size > _LARGEST_KEPT_SCRATCH:
            return aligned(size)
        if size > self._scratch_size:
            self._scratch, self._scratch_size = aligned(size), size
        return self._scratch

    def _wake(self, count: int) -> None:
        if not self._started:
            self._started = True
            for index in range(1, self._size):
                name = f"vicinal-{index}"
                threading.Thread(target=self._serve, args=(index,), name=name, daemon=True).start()
        for _ in range(min(count, len(self._sleepers))):
            self._sleepers.pop().release()

    def _serve(self, index: int) -> None:
        _code, _, help_out = _native()
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            help_out(self._board, index, _IDLE_SPINS)
            self._sleepers.append(alarm)
            if self._board[0]:  # work was posted while this thread was on its way to sleep
                help_out(self._board, index, 0)
            alarm.acquire()
