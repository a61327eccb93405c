"""Memory between unreadable pages, so that a kernel's stray access ends the process."""

import ctypes
import mmap
import sys

import numpy as np

from vicinal._devices import Address, Queue, host, threads
from vicinal._devices.cpu import Cpu

_JUNK = 0x5A


def _forbid(page):
    address, size = ctypes.c_void_p(page.ctypes.data), ctypes.c_size_t(page.size)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(address, size, no_access, before)
    else:
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0


def guarded(size, edge):
    """Bytes whose "start" or "end" is hard against such a page."""
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + -size % page + 2 * page), np.uint8)
    _forbid(pages[:page])
    _forbid(pages[-page:])
    inside = pages[page:-page]
    inside[:] = _JUNK
    return inside[:size] if edge == "start" else inside[len(inside) - size :]


def guard_our_own(patch, edge):
    """Every workspace, table and scratch of the CPU, for which each launch runs on one thread."""

    def allocate(size):
        memory = guarded(size, edge)
        return Address(memory.ctypes.data, memory)

    alone = threads.Pool()
    alone._busy.acquire()
    patch.setattr(threads, "pool", alone)
    patch.setattr(threads, "aligned", allocate)
    patch.setattr(host, "aligned", allocate)
    patch.setattr(Cpu, "workspaces", Queue.workspaces)
    patch.setattr(Cpu, "recycle", Queue.recycle)
