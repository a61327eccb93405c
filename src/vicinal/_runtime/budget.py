"""The arguments `memory` and `temp_dir`."""

from __future__ import annotations

import numbers
import os
import re
from typing import Any, NamedTuple, TypeAlias

from vicinal._devices import Device

Memory: TypeAlias = int | float | str
Folder: TypeAlias = str | os.PathLike[str]

_DEFAULT = 512_000_000


class Budget(NamedTuple):
    bytes: int
    is_firm: bool  # the default gives way to a chain that needs more
    reserved: int = 0  # of the bytes, for something other than blocks
    folder: str | None = None  # for temporary files, if not the system's

    @classmethod
    def of(cls, memory: object, temp_dir: Any = None) -> Budget:
        size = _DEFAULT if memory is None else _bytes(memory)
        return cls(size, memory is not None, 0, None if temp_dir is None else _folder(temp_dir))

    @property
    def room(self) -> int:
        return self.bytes - self.reserved

    def too_little(self, room: int) -> TooLittleMemoryError:
        """Return the error for work that needs so much room."""
        return TooLittleMemoryError(self.bytes, room * self.bytes // max(self.room, 1) + 1)

    def on(self, device: Device) -> Budget:
        """The default is no more than one of the device's buffers holds."""
        if self.is_firm:
            return self
        return self._replace(bytes=min(self.bytes, device.limits.largest_buffer))

    def allows_whole(self, size: int, device: Device) -> bool:
        """Arrays in memory run as eager calls do, unless a bound was asked for."""
        return size <= (self.bytes if self.is_firm else device.limits.largest_buffer)


def _bytes(memory: object) -> int:
    if isinstance(memory, bool) or not isinstance(memory, str | numbers.Real):
        raise TypeError(f'memory must be a size such as "512MB", or bytes, not {memory!r}')
    size = re.fullmatch(
        r"(\d{1,20}(?:\.\d*)?(?:e\+?\d\d?)?) ?(?:([kmgt])(i?))?b?", str(memory).strip().lower()
    )
    factor = (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " ") if size else 0
    if not size or float(size[1]) * factor < 1:
        raise ValueError(
            f'memory must be a size above 0, such as "512MB" or "2GiB", not {memory!r}'
        )
    return int(float(size[1]) * factor)


def _folder(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"temp_dir must be the path of a folder, not {path!r}")
    if not os.path.isdir(folder := os.path.expanduser(path)):
        raise ValueError(f"temp_dir must be a folder that exists, not {folder}")
    return os.path.abspath(folder)


class TooLittleMemoryError(ValueError):
    def __init__(self, given: int, needed: int) -> None:
        super().__init__(given, needed)
        self.given, self.needed = given, needed

    def __str__(self) -> str:
        return (
            f"memory of {spelt(self.given)} is too little for this chain's windows and files' "
            f"chunks: it needs {spelt(self.needed)}"
        )


def spelt(size: int) -> str:
    """Rounded up, as `memory` takes it."""
    power = min(max((len(str(size)) - 2) // 3, 0), 4)
    return f"{-(-size // 1000**power)}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"
