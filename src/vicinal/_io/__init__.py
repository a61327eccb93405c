"""Image files, by their suffix, as sources and sinks of regions."""

from __future__ import annotations

import copy
import math
import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._forks import without_forks
from vicinal._io.access import LARGEST_CHUNK, Contents, NoSuchImageError, Selection, StoredPixels
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.gdal import NEEDS_GDAL
from vicinal._io.metadata import Metadata
from vicinal._io.writer import Options, Writer
from vicinal._ir.regions import Box, Shape
from vicinal._ir.types import pixel_type
from vicinal._runtime.storage import RegionSource

__all__ = [
    "NEEDS_GDAL",
    "File",
    "Metadata",
    "Options",
    "Selection",
    "StoredPixels",
    "Writer",
    "format_of",
    "is_image",
    "path_of",
    "read",
    "writer_for",
    "zarr_header",
]


class _Format(NamedTuple):
    """Its code is found by name, since each format's library takes a while to import."""

    name: str
    reader: str
    writer: str


_FIRST = Selection()
_JPEG = _Format("JPEG", "photos:read_jpeg", "photos:JpegWriter")
_TIFF = _Format("TIFF", "tiff:read", "tiff:TiffWriter")
_ZARR = _Format("Zarr", "zarrs:read", "zarrs:ZarrWriter")
_FORMATS = {
    ".png": _Format("PNG", "photos:read_png", "photos:PngWriter"),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".npy": _Format("NPY", "npy:read", "npy:NpyWriter"),
    ".zarr": _ZARR,
}


@without_forks()
def _loaded(name: str) -> Any:
    try:
        return pkgutil.resolve_name(f"{__name__}.{name}")
    except ModuleNotFoundError as error:  # Windows on Arm goes without Zarr
        raise ValueError(f"this format needs a package: pip install {error.name}") from error


def path_of(given: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` would refuse a name such as ~scan.tif."""
    return Path(os.path.expanduser(given))


def zarr_header(path: Path) -> Path | None:
    """Return the file that makes a folder a Zarr, if it is one."""
    return next(
        filter(os.path.isfile, (path / n for n in ("zarr.json", ".zarray", ".zgroup"))), None
    )


def is_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    return bool(zarr_header(path)) or suffix == ".zarr" if path.is_dir() else suffix in _FORMATS


def format_of(path: Path) -> _Format:
    if path.is_dir():
        if not zarr_header(path):
            raise ValueError(f"{path} is a folder, not an image file or a Zarr")
        return _ZARR
    if path.suffix.lower() not in _FORMATS:
        # A new array of a group, or new labels of an image.
        if zarr_header(path.parent.parent if path.parent.name == "labels" else path.parent):
            return _ZARR
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def read(path: Path, selection: Selection = _FIRST) -> File:
    """Only the header is read now."""
    if path.stat().st_size == 0 and not path.is_dir():
        raise ValueError(f"{path} is empty")
    file = File(path, format_of(path), selection)
    if selection.series is None and (count := file.metadata.series) > 1:
        raise AdviceError(
            f"{path} holds {count} images, which `vicinal info` lists",
            Fix.keyword("series", 0, f"for the first, or another number up to {count - 1}"),
        )
    return file


class File(StoredPixels):
    """Whatever goes wrong in a format's code names the file."""

    def __init__(self, path: Path, format: _Format, selection: Selection) -> None:
        self.name, self.path, self.format = str(path), path.resolve(), format
        self._stamp, read = self._stamp_now(), _loaded(format.reader)
        with without_forks(), self._blamed():
            contents: Contents = read(self.path, selection)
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

    def _stamp_now(self) -> tuple[int, int]:
        status = (zarr_header(self.path) or self.path).stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, PermissionError, AdviceError):
            raise
        except NoSuchImageError as error:
            raise ValueError(f"{self.name} {error}") from None
        except Exception as error:  # decoders share no base class for a damaged file
            raise ValueError(
                f"{self.name} cannot be read as {self.format.name}: {error}"
            ) from error

    @property
    def memory(self) -> int:
        return self.pixels.memory

    def read(self, box: Box, into: NDArray[Any]) -> None:
        with self._blamed():
            self.pixels.read(box, into)
        if self._stamp_now() != self._stamp:
            raise ValueError(f"{self.name} has changed since it was opened: open it again")


def writer_for(
    path: Path, shape: Shape, dtype: Type, metadata: Metadata, options: Options
) -> Writer:
    """Return the writer of a path's format. It refuses what it would get wrong."""
    make = _loaded(format_of(path).writer)
    writer: Writer = make(path, shape, dtype, metadata, options)
    if metadata.is_packed and "scale and offset" in writer.lost:
        why = f" ({metadata.unknown_scale})" * bool(metadata.unknown_scale)
        raise AdviceError(
            f"{path} cannot keep the scale of the image's values{why}. On opening it",
            Fix.keyword("mask_and_scale", True, "to save physical values"),
            Fix.keyword("mask_and_scale", False, "to save the stored counts"),
        )
    return writer
