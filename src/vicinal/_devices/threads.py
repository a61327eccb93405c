"""A pool of threads that share a launch's tasks without ever taking the GIL.

Waking a Python thread costs more than filtering a small image. So helpers live in native code:
they watch for work for a short spell, and then sleep on a lock. Each thread that finds work
wakes two more. Helpers are the system's own threads, which gevent cannot turn into greenlets.

Each thread, the caller too, starts on its own run of tasks. So it meets the same part of an image
in every pass, and finds that in its own cache. It then takes what is left of the others' runs,
so a helper that is late costs nothing.
"""

from __future__ import annotations

import ctypes
import platform
import struct
import threading
from typing import Any, NamedTuple

from vicinal._devices import cache, jit
from vicinal._devices.host import CACHE_LINE, aligned, once, thread_count
from vicinal._forks import in_child

_IDLE_SPINS = 8192  # about a fifth of a millisecond
_LARGEST_KEPT_SCRATCH = 64 << 20

_PAUSE = {
    "x86_64": ("declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"),
    "aarch64": ("declare void @llvm.aarch64.isb(i32)", "call void @llvm.aarch64.isb(i32 15)"),
}
_PAUSE |= {"amd64": _PAUSE["x86_64"], "arm64": _PAUSE["aarch64"]}

# The words of a board are: tasks unclaimed, tasks unfinished, the job (2 to 7), the functions that
# take and release a lock (8, 9), the number of threads (10), and from 16 on a seat for each thread.
# The job is read only after a claim has succeeded, and it cannot end before the claimed task does.
_SOURCE = """
{declare_pause}
declare i64 @llvm.umin.i64(i64, i64)
%Job = type {{ptr, ptr, ptr, ptr, i64, i64}}
; Whether it is asleep, and the lock that it sleeps on; a cache line later, its run's start and end.
%Seat = type {{i64, ptr, [6 x i64], i64, i64, [6 x i64]}}

define internal void @wake(ptr %board, i64 %thread) nounwind {{
entry:
  %seats = getelementptr i64, ptr %board, i64 16
  %seat = getelementptr %Seat, ptr %seats, i64 %thread
  %state = load atomic i64, ptr %seat monotonic, align 8
  %awake = icmp eq i64 %state, 0
  br i1 %awake, label %done, label %ring
ring:  ; each thread has only one waker
  store atomic i64 0, ptr %seat seq_cst, align 8
  %lock_at = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %lock = load ptr, ptr %lock_at
  %release_at = getelementptr i64, ptr %board, i64 9
  %release = load ptr, ptr %release_at
  call void %release(ptr %lock)
  br label %done
done:
  ret void
}}

define internal void @deal(ptr %board, i64 %tasks, i64 %runs) nounwind {{
entry:
  %seats = getelementptr i64, ptr %board, i64 16
  br label %cut
cut:
  %run = phi i64 [0, %entry], [%dealt, %cut]
  %start = phi i64 [0, %entry], [%end, %cut]
  %dealt = add i64 %run, 1
  %scaled = mul i64 %dealt, %tasks
  %end = udiv i64 %scaled, %runs
  %start_at = getelementptr %Seat, ptr %seats, i64 %run, i32 3
  %end_at = getelementptr %Seat, ptr %seats, i64 %run, i32 4
  store i64 %start, ptr %start_at
  store i64 %end, ptr %end_at
  %all = icmp eq i64 %dealt, %runs
  br i1 %all, label %done, label %cut
done:
  ret void
}}

; There are as many claims as tasks, so some run still has one for each claim.
define internal i64 @pick(ptr %board, i64 %thread, i64 %runs) nounwind {{
entry:
  %seats = getelementptr i64, ptr %board, i64 16
  br label %look
look:
  %turn = phi i64 [%thread, %entry], [%next, %look], [%next, %take]
  %next = add i64 %turn, 1
  %run = urem i64 %turn, %runs
  %start_at = getelementptr %Seat, ptr %seats, i64 %run, i32 3
  %end_at = getelementptr %Seat, ptr %seats, i64 %run, i32 4
  %start = load atomic i64, ptr %start_at monotonic, align 8
  %end = load i64, ptr %end_at
  %some = icmp slt i64 %start, %end
  br i1 %some, label %take, label %look
take:
  %task = atomicrmw add ptr %start_at, i64 1 monotonic
  %taken = icmp slt i64 %task, %end
  br i1 %taken, label %done, label %look
done:
  ret i64 %task
}}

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
  br i1 %claimed, label %share, label %look
share:
  %plenty = icmp sgt i64 %fewer, 0
  br i1 %plenty, label %rouse, label %run
rouse:
  %twice = shl i64 %thread, 1
  %first = add i64 %twice, 1
  %second = add i64 %twice, 2
  call void @wake(ptr %board, i64 %first)
  call void @wake(ptr %board, i64 %second)
  br label %run
run:
  %posted = getelementptr i64, ptr %board, i64 2
  %job = load %Job, ptr %posted
  %kernel = extractvalue %Job %job, 0
  %parameters = extractvalue %Job %job, 1
  %buffers = extractvalue %Job %job, 2
  %scratch = extractvalue %Job %job, 3
  %stride = extractvalue %Job %job, 4
  %runs = extractvalue %Job %job, 5
  %offset = mul i64 %stride, %thread
  %own = getelementptr i8, ptr %scratch, i64 %offset
  %task = call i64 @pick(ptr %board, i64 %thread, i64 %runs)
  call void %kernel(ptr %parameters, ptr %buffers, ptr %own, i64 %task)
  %unfinished = getelementptr i64, ptr %board, i64 1
  %before = atomicrmw sub ptr %unfinished, i64 1 release
  br label %look
done:
  ret i1 %worked
}}

%Header = type {{ptr, i64, i64, i64}}  ; as `job_header` packs it

define void @lead(ptr %board, ptr %packed, ptr %scratch) nounwind {{
entry:
  %header = load %Header, ptr %packed, align 1
  %kernel = extractvalue %Header %header, 0
  %tasks = extractvalue %Header %header, 1
  %stride = extractvalue %Header %header, 2
  %count = extractvalue %Header %header, 3
  %buffers = getelementptr %Header, ptr %packed, i64 1
  %parameters = getelementptr ptr, ptr %buffers, i64 %count
  %single = icmp eq i64 %tasks, 1
  br i1 %single, label %alone, label %post
alone:
  call void %kernel(ptr %parameters, ptr %buffers, ptr %scratch, i64 0)
  ret void
post:
  %threads_at = getelementptr i64, ptr %board, i64 10
  %threads = load i64, ptr %threads_at
  %runs = call i64 @llvm.umin.i64(i64 %tasks, i64 %threads)
  call void @deal(ptr %board, i64 %tasks, i64 %runs)
  %a = insertvalue %Job poison, ptr %kernel, 0
  %b = insertvalue %Job %a, ptr %parameters, 1
  %c = insertvalue %Job %b, ptr %buffers, 2
  %d = insertvalue %Job %c, ptr %scratch, 3
  %e = insertvalue %Job %d, i64 %stride, 4
  %job = insertvalue %Job %e, i64 %runs, 5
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

%Helper = type {{ptr, i64, i64}}

define void @help(ptr %packed) nounwind {{
entry:
  %helper = load %Helper, ptr %packed
  %board = extractvalue %Helper %helper, 0
  %thread = extractvalue %Helper %helper, 1
  %patience = extractvalue %Helper %helper, 2
  br label %poll
poll:
  %idle = phi i64 [0, %entry], [%next, %poll], [0, %sleep]
  %worked = call i1 @work(ptr %board, i64 %thread)
  {pause}
  %longer = add i64 %idle, 1
  %next = select i1 %worked, i64 0, i64 %longer
  %bored = icmp sgt i64 %next, %patience
  br i1 %bored, label %sleep, label %poll
sleep:
  %seats = getelementptr i64, ptr %board, i64 16
  %seat = getelementptr %Seat, ptr %seats, i64 %thread
  %lock_at = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %lock = load ptr, ptr %lock_at
  %take_at = getelementptr i64, ptr %board, i64 8
  %take = load ptr, ptr %take_at
  store atomic i64 1, ptr %seat seq_cst, align 8
  %taken = call i32 %take(ptr %lock, i32 1)
  br label %poll
}}
"""
_PAGE = 4096
_FIRST_SEAT = _SEAT_WORDS = 16
_HEADER = struct.Struct("Pqqq")


def job_header(kernel: int, tasks: int, scratch: int, buffers: int) -> bytes:
    """The start of a job for `Pool.run`. The buffers' addresses and the parameters follow it."""
    return _HEADER.pack(kernel, tasks, _stride(scratch), buffers)


def _stride(scratch: int) -> int:
    """Return the bytes between two threads' scratch. A prefetcher reads ahead to its page's end."""
    return -(-scratch // CACHE_LINE) * CACHE_LINE + _PAGE


def _python(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_new_lock = _python("PyThread_allocate_lock", ctypes.c_void_p)
_take_lock = _python("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_free_lock = _python("PyThread_free_lock", None, ctypes.c_void_p)
_start_thread = _python(
    "PyThread_start_new_thread", ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p
)
_keep_for_good = _python("Py_IncRef", None, ctypes.py_object)


def new_taken_lock() -> int:
    """The address of one of Python's own locks, which work on every system and need no GIL."""
    lock: int = _new_lock()
    _take_lock(lock, 1)
    return lock


def free_if_released(lock: int) -> bool:
    """Whether such a lock has been released, in which case it is freed."""
    if is_released := bool(_take_lock(lock, 0)):
        _free_lock(lock)
    return is_released


class _NativePool(NamedTuple):
    code: Any
    lead: Any
    help: int


def assemble(source: str, names: list[str]) -> Any:
    """Hand-written LLVM IR, linked for the host."""
    processor = jit.Processor.host()
    return cache.compiled(
        f"{processor.toolchain}\n{source}",
        lambda: jit.translate(source, "its runtime", processor),
        lambda binary: jit.link(binary, names, processor),
    )


@once
def _native() -> _NativePool:
    declare_pause, pause = _PAUSE.get(platform.machine().lower(), ("", ""))
    code = assemble(_SOURCE.format(declare_pause=declare_pause, pause=pause), ["lead", "help"])
    lead = ctypes.CFUNCTYPE(None)(code["lead"])  # with no types declared, a call is twice as quick
    return _NativePool(code, lead, code["help"])


def _board(threads: int) -> Any:
    """Return the pool's shared memory, with empty seats for threads that the last would wake."""
    board = (ctypes.c_void_p * (_FIRST_SEAT + _SEAT_WORDS * (2 * threads + 1)))()
    board[10] = threads
    return board


def _pointer(memory: int) -> ctypes.c_void_p:
    """Return a pointer that keeps its memory alive."""
    pointer: Any = ctypes.c_void_p(memory)
    pointer.memory = memory
    return pointer  # type: ignore[no-any-return]


class Pool:
    """The helper threads and their scratch memory, for one caller at a time."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._started = False
        self._scratch, self._scratch_size = _pointer(0), -1  # for each thread

    def run(self, job: bytes, tasks: int, scratch: int) -> None:
        """Do a job's tasks, each with `scratch` bytes of its thread's own."""
        if not self._busy.acquire(False):  # another caller has the helpers
            _native().lead(_board(1), job, _pointer(aligned(scratch)))
            return
        try:
            memory = self._scratch if scratch <= self._scratch_size else self._reserve(scratch)
            if tasks > 1 and not self._started:
                self._start()
            self._lead(self._board, job, memory)
        finally:
            self._busy.release()

    def _reserve(self, scratch: int) -> ctypes.c_void_p:
        if not hasattr(self, "_board"):
            self._lead, self._size = _native().lead, thread_count()
            self._board = _board(self._size)
        memory = _pointer(aligned(size := _stride(scratch) * self._size))
        if size <= _LARGEST_KEPT_SCRATCH:
            self._scratch, self._scratch_size = memory, scratch
        return memory

    def _start(self) -> None:
        self._started, api, board = True, ctypes.pythonapi, self._board
        board[8], board[9] = (
            ctypes.cast(f, ctypes.c_void_p) for f in (_take_lock, api.PyThread_release_lock)
        )
        for index in range(1, self._size):
            board[_FIRST_SEAT + _SEAT_WORDS * index + 1] = new_taken_lock()
            helper = (ctypes.c_void_p * 3)(ctypes.addressof(board), index, _IDLE_SPINS)
            _keep_for_good((helper, board, _native()))  # the thread outlives the interpreter
            _start_thread(_native().help, helper)  # if that fails, the others do its share


pool = Pool()


def _forget_pool() -> None:
    global pool
    pool = Pool()


in_child(_forget_pool)  # which has no threads
