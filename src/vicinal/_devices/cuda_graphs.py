"""Keeps what a CUDA graph has captured alive, and keeps our housekeeping out of a capture.

A graph holds only the addresses of kernels and weights. So it is given a user object, whose
destructor releases a lock; once that is free, the kernels and weights may go. The destructor is
Python's own function for that, which needs no GIL and outlasts the interpreter.
"""

from __future__ import annotations

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver

from vicinal._devices import threads


class Graphs:
    """The captured work of one device. `call` calls the driver in its context."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call
        self._retained = deque[tuple[int, object]]()  # a lock, and what the graph needs
        self._postponed = deque[Callable[[], None]]()
        self._capturing: set[int] = set()  # threads

    def retain(self, stream: int, owner: object) -> None:
        """Keep `owner` alive as long as the graph that is capturing a stream, and its copies."""
        graph, lock = driver.cuStreamGetCaptureInfo(stream)[3], threads.new_taken_lock()
        destructor = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, ctypes.c_void_p).value
        flags = driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        handle = self._call(driver.cuUserObjectCreate, lock, destructor, 1, flags)
        self._retained.append((lock, owner))
        move = driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE
        self._call(driver.cuGraphRetainUserObject, graph, handle, 1, move)

    @contextmanager
    def beside_capture(self) -> Iterator[None]:
        """Let this thread compile and upload during its capture, which CUDA forbids by default."""
        exchange = driver.cuThreadExchangeStreamCaptureMode
        before = self._call(exchange, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        self._capturing.add(threading.get_ident())
        try:
            yield
        finally:
            self._capturing.discard(threading.get_ident())
            self._call(exchange, before)

    def release(self, free: Callable[[], None]) -> None:
        """Call `free`, which waits for the whole context: later, if that would end a capture."""
        if self._capturing:
            self._postponed.append(free)
        else:
            free()

    def sweep(self) -> None:
        """Let go of what was postponed, and of what the oldest graphs held if they are gone."""
        try:
            while self._postponed and not self._capturing:
                self._postponed.popleft()()
            while self._retained:
                if not threads.free_if_released((oldest := self._retained.popleft())[0]):
                    self._retained.append(oldest)
                    break
        except IndexError:  # another thread took the last
            pass
