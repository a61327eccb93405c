"""The `memory` argument."""

from __future__ import annotations

import numbers
import re
from typing import NamedTuple, TypeAlias

from vicinal._devices import Device

Memory: TypeAlias = int | float | str

_DEFAULT = 512_000_000


class Budget(NamedTuple):
    bytes: int
    is_firm: bool  # the default gives way to a chain that needs more
    reserved: int = 0  # of the bytes, for something other than blocks

    @classmethod
    def of(cls, memory: object) -> Budget:
        if memory is None:
            return cls(_DEFAULT, is_firm=False)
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
        return cls(int(float(size[1]) * factor), is_firm=True)

    def on(self, device: Device) -> Budget:
        """The default is no more than one of the device's buffers holds."""
        if self.is_firm:
            return self
        return self._replace(bytes=min(self.bytes, device.limits.largest_buffer))

    def allows_whole(self, size: int, device: Device) -> bool:
        """Arrays in memory run as eager calls do, unless a bound was asked for."""
        return size <= (self.bytes if self.is_firm else device.limits.largest_buffer)


class TooLittleMemoryError(ValueError):
    def __init__(self, given: int, needed: int, is_whole: bool = False) -> None:
        super().__init__(given, needed, is_whole)
        self.given, self.needed, self.is_whole = given, needed, is_whole

    def __str__(self) -> str:
        if self.is_whole:
            return (
                f"memory of {spelt(self.given)} is too little: objects, thresholds and statistics "
                f"take whole images, which need {spelt(self.needed)}"
            )
        return (
            f"memory of {spelt(self.given)} is too little for this chain's windows and files' "
            f"chunks: it needs {spelt(self.needed)}"
        )


def spelt(size: int) -> str:
    """Rounded up, as `memory` takes it."""
    power = min(max((len(str(size)) - 2) // 3, 0), 4)
    return f"{-(-size // 1000**power)}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"
