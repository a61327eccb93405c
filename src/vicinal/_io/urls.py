"""Files behind a URL, which fsspec reads by ranges. A failed request is tried again."""

from __future__ import annotations

import functools
import io
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from vicinal._forks import cached_property, without_forks
from vicinal._io.extras import MissingExtraError, library

_Reply = TypeVar("_Reply")

THREADS = 16  # that wait for replies at once, however many cores there are

_SCHEME = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_SECRETS = re.compile(r"(://)(?:[^/\s?#]*@)?([^\s?#]*)(?:[?#]\S*?(?=[:,'\"]?(?:\s|$)))?")
_PAUSES = 0.1, 0.4, 1.6  # seconds before each further try
_PASSING = 408, 429  # of the statuses below 500
_PAGE = 1 << 16  # bytes of a header that are fetched at once, and the widest gap that is bridged
_PIECE = 16 << 20  # of a download


def is_url(given: object) -> bool:
    return isinstance(given, str) and bool(_SCHEME.match(given))


def without_secrets(text: str) -> str:
    """Return a text whose URLs lack their user, their password and their query."""
    return _SECRETS.sub(r"\1\2", text)


class RequestError(OSError):
    """A request failed. The message says why, and holds nothing of the URL."""


class Url:
    """A URL, which shows itself without its secrets."""

    def __init__(self, text: str) -> None:
        self._base, mark, query = text.partition("?")
        self._base, self._query = self._base.rstrip("/"), mark + query
        self._whole: bytes | None = None  # from a server that knows nothing of ranges

    def __str__(self) -> str:
        return re.sub("(?<=://)[^/]*@", "", self._base)

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return Url, (self._base + self._query,)

    def __truediv__(self, name: str) -> Url:
        return Url(f"{self._base}/{name}".rstrip("/") + self._query)

    @property
    def parent(self) -> Url:
        return Url(self._base.rpartition("/")[0] + self._query)

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    def _requested(self, request: Callable[[Any, str], _Reply]) -> _Reply:
        """Return what a function makes of the file system and the path."""
        text, is_web = self._base + self._query, self._base.startswith("http")
        for pause in (*_PAUSES, None):
            try:
                library("aiohttp" if is_web else "fsspec", "url")
                with without_forks():  # a signature holds only for the query as it was spelt
                    own = {"encoded": bool(self._query)} if is_web else {}
                    system, path = library("fsspec", "url").url_to_fs(text, **own)
                return request(system, path)
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
                raise FileNotFoundError(2, "No such file", str(self)) from None
            except (MissingExtraError, MemoryError):
                raise
            except ImportError as error:  # fsspec names the package for the protocol
                raise MissingExtraError(f"needs a package: {error}") from None
            except Exception as error:  # each protocol has errors of its own, which quote the URL
                status = getattr(error, "status", None) or 500
                is_final = isinstance(error, PermissionError) or (
                    status < 500 and status not in _PASSING
                )
                if pause is None or is_final:
                    raise RequestError(_cause(error)) from None
            time.sleep(pause)
        raise AssertionError

    def read_all(self) -> bytes:
        return self._requested(lambda system, path: bytes(system.cat_file(path)))

    @cached_property
    def size(self) -> int:
        def request(system: Any, path: str) -> int:
            # Unlike fsspec's question for the size, a request for data tells why it has failed.
            if len(first := system.cat_file(path, 0, 1)) != 1:
                self._whole = first
            elif (size := _size(system, path)) is not None:
                return size
            else:
                self._whole = system.cat_file(path)
            return len(self._whole or b"")

        return self._requested(request)

    def read(self, start: int, stop: int) -> bytes:
        """Return some bytes, of which only the end of the file can leave fewer."""
        stop = min(stop, self.size)

        def request(system: Any, path: str) -> bytes:
            if len(data := system.cat_file(path, start, stop)) != stop - start:
                raise RequestError(f"a reply has {len(data):,} bytes, not {stop - start:,}")
            return bytes(data)

        if self._whole is not None or start >= stop:
            return (self._whole or b"")[start:stop]
        return self._requested(request)


Location: TypeAlias = Path | Url


def _size(system: Any, path: str) -> int | None:
    try:
        size: int | None = system.size(path)
    except FileNotFoundError:  # which is what any failure becomes, though the file was just there
        raise RequestError("the server does not tell its size") from None
    return size


def _cause(error: Exception) -> str:
    if status := getattr(error, "status", None):
        return f"the server answered {status}"
    return (
        str(error)
        if isinstance(error, RequestError)
        else f"a request failed ({type(error).__name__})"
    )


def pieces(location: Location, spans: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    """Yield the bytes at each offset and length. Those near each other come by one request."""
    if isinstance(location, Path):
        with location.open("rb") as file:
            for offset, length in spans:
                file.seek(offset)
                yield file.read(length)
        return
    first = 0
    for index, (offset, length) in enumerate(spans, 1):
        if index == len(spans) or not 0 <= spans[index][0] - (offset + length) <= _PAGE:
            data = location.read(start := spans[first][0], offset + length)
            yield from (data[at - start : at - start + count] for at, count in spans[first:index])
            first = index


class UrlFile(io.RawIOBase):
    """A URL as a file for a parser, which makes many small reads."""

    def __init__(self, url: Url) -> None:
        self._url, self._place = url, 0
        self._page = functools.lru_cache(64)(lambda i: url.read(i * _PAGE, (i + 1) * _PAGE))

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._url.size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        into, (page, skip) = memoryview(buffer).cast("B"), divmod(self._place, _PAGE)
        if len(into) > _PAGE:
            data = self._url.read(self._place, self._place + len(into))
        else:
            pages = range(page, page + 1 + (skip + len(into) > _PAGE))
            data = b"".join(map(self._page, pages))[skip:][: len(into)]
        into[: len(data)], self._place = data, self._place + len(data)
        return len(data)


class Download:
    """A temporary copy of a file, for a library that needs a path. It lasts while it is used."""

    def __init__(self, url: Url) -> None:
        weakref.finalize(self, shutil.rmtree, folder := tempfile.mkdtemp(prefix="vicinal-"), True)
        self.path = Path(folder, "file" + "".join(re.findall(r"\.\w+", url.name)[-2:]))
        with self.path.open("wb") as file:
            file.writelines(url.read(at, at + _PIECE) for at in range(0, url.size, _PIECE))
