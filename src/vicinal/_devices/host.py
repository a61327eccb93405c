"""What the host offers to every device."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._devices.base import Address
from vicinal._devices.cgroups import allowed_cores

CACHE_LINE = 64

DATA_FIELD = object.__basicsize__  # NumPy's binary interface fixes its place
word_at = ctypes.c_size_t.from_address

_Made = TypeVar("_Made")


def once(make: Callable[[], _Made]) -> Callable[[], _Made]:
    """Cache a function's one result, so that threads which race all get the first.

    Under `functools.cache` each keeps its own, which for native code would be freed while it runs.
    """
    made: dict[int, _Made] = {}
    return lambda: made[0] if made else made.setdefault(0, make())


@functools.cache
def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    cores = int(min(cores, allowed_cores()))
    cap = os.environ.get("VICINAL_NUM_THREADS", "").strip() or str(cores)
    if not cap.isdecimal() or int(cap) < 1:
        raise ValueError(f"VICINAL_NUM_THREADS must be a whole number from 1 up, not {cap!r}")
    return min(cores, int(cap))


class Executor(ThreadPoolExecutor):
    """A pool of threads, which does its work at once when Python's own would refuse it."""

    def submit(self, work: Callable[..., _Made], /, *given: Any, **named: Any) -> Future[_Made]:
        try:
            return super().submit(work, *given, **named)
        except RuntimeError as error:
            if "after interpreter shutdown" not in str(error):  # else the work may be queued
                raise
        done = Future[_Made]()
        done.set_result(work(*given, **named))
        return done


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def dense_like(array: NDArray[Any], span: NDArray[np.uint8]) -> NDArray[Any]:
    """The form that an array takes in a device's memory, over some bytes."""
    return np.ndarray(array.shape, native(array.dtype), span)


def address_of(array: NDArray[Any]) -> int:
    """An array's first element: NumPy's `PyArray_DATA`, ten times as fast as `ctypes.data`."""
    return word_at(id(array) + DATA_FIELD).value


def aligned(size: int) -> Address:
    """New bytes that start on a cache line."""
    owner = np.empty(size + CACHE_LINE, np.uint8)
    return Address(-(-address_of(owner) // CACHE_LINE) * CACHE_LINE, owner)


def laid_out(sizes: Iterable[int], alignment: int) -> tuple[list[int], int]:
    """Return where some aligned parts start when they follow each other, and their end."""
    *starts, end = itertools.accumulate([n + -n % alignment for n in sizes], initial=0)
    return starts, end


def as_bytes(memory: int, offset: int, size: int) -> NDArray[np.uint8]:
    """An array over memory, which keeps it alive. Making it reads nothing."""
    span = _Bytes()
    span.memory = memory
    span.__array_interface__ = {
        "data": (memory + offset, False),
        "shape": (size,),
        "typestr": "|u1",
        "version": 3,
    }
    return np.asarray(span)


class _Bytes:
    memory: int
    __array_interface__: dict[str, object]
