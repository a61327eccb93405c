"""The one cache of plans and executables, bounded in entries and in bytes."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

MOST_BYTES = 64 << 20
MOST_ENTRIES = 1024
LARGEST_ENTRY = MOST_BYTES // 2

_SIGHTINGS = 4093


class Entry:
    """Whoever finds one sets `is_recent`, which is quicker than moving it to the back of a list."""

    is_recent = False


class Cache(OrderedDict[Hashable, Any]):
    """Reading it is as quick as reading a dict. The oldest entry that is not recent makes way."""

    def __init__(self) -> None:
        self._lock, self.nbytes = threading.Lock(), 0
        self._sightings = [0] * _SIGHTINGS

    def has_seen(self, key: Hashable) -> bool:
        """Whether this was asked of the key lately. What is wanted once is not worth adding."""
        mark = hash(key)
        was_seen = self._sightings[mark % _SIGHTINGS] == mark
        self._sightings[mark % _SIGHTINGS] = mark
        return was_seen

    def add(self, key: Hashable, entry: Any, nbytes: int) -> None:
        """A forked child may find the lock held for good, so this never waits."""
        if nbytes > LARGEST_ENTRY or not self._lock.acquire(False):
            return
        try:
            held = self.setdefault(key, entry)
            self.nbytes += nbytes - getattr(held, "nbytes", 0)
            held.nbytes, spared = nbytes, 0
            while self.nbytes > MOST_BYTES or len(self) > MOST_ENTRIES:
                key, oldest = self.popitem(last=False)
                if oldest.is_recent and (spared := spared + 1) <= MOST_ENTRIES:
                    self[key], oldest.is_recent = oldest, False
                else:
                    self.nbytes -= oldest.nbytes
        finally:
            self._lock.release()

    def clear(self) -> None:
        with self._lock:
            super().clear()
            self.nbytes = 0


CACHE = Cache()
