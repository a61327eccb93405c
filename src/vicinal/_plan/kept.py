"""A store of what warm calls reuse, bounded in entries and in bytes."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import TypeVar

LARGEST = 32 << 20  # bytes
_MOST = 256

_Value = TypeVar("_Value")


class Kept(dict[Hashable, _Value]):
    """Reading it is as quick as reading a dict. The oldest entries make way."""

    def __init__(self) -> None:
        self._sizes: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def keep(self, key: Hashable, value: _Value, size: int) -> None:
        """A forked child may find the lock held for good, so this never waits."""
        if size > LARGEST or not self._lock.acquire(blocking=False):
            return
        try:
            self[key], self._sizes[key] = value, size
            total = sum(self._sizes.values())
            while total > LARGEST or len(self._sizes) > _MOST:
                total -= self._sizes.pop(oldest := next(iter(self._sizes)))
                self.pop(oldest, None)
        finally:
            self._lock.release()
