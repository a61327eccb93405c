"""A Zarr behind a URL. Only a reply that there is no such file counts as an empty chunk."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store
from zarr.buffer import default_buffer_prototype

from vicinal._devices.host import Executor
from vicinal._io.access import NoSuchImageError
from vicinal._io.urls import THREADS, Location, Url


def store_at(location: Location) -> Store | Path:
    return _UrlStore(location) if isinstance(location, Url) else location


def _fetched(url: Url, wanted: Any) -> bytes | None:
    try:
        if wanted is None:
            return url.read_all()
        if isinstance(wanted, RangeByteRequest):
            return url.read(wanted.start, wanted.end)
        is_offset = isinstance(wanted, OffsetByteRequest)
        return url.read(wanted.offset if is_offset else max(url.size - wanted.suffix, 0), url.size)
    except FileNotFoundError:
        return None


class _UrlStore(Store):
    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, url: Url) -> None:
        super().__init__(read_only=True)
        self._url, self._threads = url, Executor(THREADS)
        self._file = functools.lru_cache(256)(
            url.__truediv__
        )  # so that a shard's size is asked once

    def __reduce__(self) -> tuple[Any, ...]:
        return _UrlStore, (self._url,)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __str__(self) -> str:
        return str(self._url)

    __repr__ = __str__

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.wrap_future(
            self._threads.submit(_fetched, self._file(key), byte_range)
        )
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> Any:
        return await asyncio.gather(*(self.get(key, prototype, own) for key, own in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self.get(key, default_buffer_prototype()) is not None

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise NoSuchImageError("is a group that does not list its arrays: add one to the URL")

    set = delete = list = list_dir = list_prefix = _refuse  # type: ignore[assignment]
