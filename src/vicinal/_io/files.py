"""An open file, whatever its format."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from vicinal._forks import without_forks
from vicinal._io.access import LARGEST_CHUNK, Contents, NoSuchImageError, Selection, StoredPixels
from vicinal._io.advice import AdviceError
from vicinal._io.extras import MissingExtraError
from vicinal._io.formats import Format, loaded, zarr_header
from vicinal._io.urls import Download, Location, RequestError, Url
from vicinal._ir.regions import Box
from vicinal._ir.types import pixel_type
from vicinal._runtime.storage import RegionSource


class UnreadableError(ValueError):
    """An error that names its file already, and so not the stack that the file is in."""


class File(StoredPixels):
    """Whatever goes wrong in a format's code names the file."""

    def __init__(self, path: Location, format: Format, selection: Selection) -> None:
        self.name, self.format = "/".join(filter(None, (str(path), selection.member))), format
        self.path = source = path.resolve() if isinstance(path, Path) else path
        self._stamp, read = self._stamp_now(), loaded(format.reader)
        with self._blamed():
            if isinstance(source, Url) and not format.takes_urls:
                self._download = Download(source)
                source = self._download.path
            with without_forks() if isinstance(source, Path) else nullcontext():
                contents: Contents = read(source, selection)
        self.metadata = replace(contents.metadata, source=str(self.path))
        self.is_picture, self.white, self.others = contents[3:]
        self._take(contents.pixels)
        if not self.shape:
            raise ValueError(f"{path} holds a single number, not an image")
        if len(self.metadata.axes) != len(self.shape):
            raise ValueError(
                f"{path} names {len(self.metadata.axes)} axes for the shape {self.shape}"
            )
        self.mask: File | None = None
        if contents.mask:
            self.mask = self.through(contents.mask)

    def through(self, pixels: RegionSource) -> File:
        """Return the same file with other pixels, which are made from those that it stores."""
        (file := copy.copy(self))._take(pixels)
        return file

    def _take(self, pixels: RegionSource) -> None:
        self.pixels, self.shape, self.chunk_shape = pixels, pixels.shape, pixels.chunk_shape
        self.dtype = pixel_type(pixels.dtype, self.name)
        if (size := math.prod(self.chunk_shape) * self.dtype.itemsize) > LARGEST_CHUNK:
            raise ValueError(
                f"{self.name} claims the shape {self.shape}, of which {size:,} bytes would have "
                f"to be decoded at once. The limit is {LARGEST_CHUNK:,}: "
                "save it as tiled TIFF or Zarr"
            )

    def _stamp_now(self) -> tuple[int, int] | None:
        if isinstance(self.path, Url):
            return None
        status = (zarr_header(self.path) or self.path).stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, PermissionError, AdviceError, UnreadableError):
            raise
        except (NoSuchImageError, MissingExtraError) as error:
            raise ValueError(f"{self.name} {error}") from None
        except RequestError as error:
            raise OSError(f"{self.name} cannot be fetched: {error}") from None
        except Exception as error:  # decoders share no base class for a damaged file
            if isinstance(error, FileNotFoundError) and error.filename == str(self.path):
                raise
            raise UnreadableError(
                f"{self.name} cannot be read as {self.format.name}: {error}"
            ) from error

    @property
    def memory(self) -> int:
        return self.pixels.memory

    def read(self, box: Box, into: NDArray[Any]) -> None:
        with self._blamed():
            self.pixels.read(box, into)
        self.check_unchanged()

    def check_unchanged(self) -> None:
        if self._stamp_now() != self._stamp:
            raise UnreadableError(f"{self.name} has changed since it was opened: open it again")
