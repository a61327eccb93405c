"""Image files, by their suffix, as sources and sinks of regions."""

from __future__ import annotations

import copy
import math
import os
import pkgutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices.forks import without_forks
from vicinal._io.access import LARGEST_CHUNK, Contents, NoSuchImageError, Pixels, Selection, Shape
from vicinal._io.drafts import check_absent
from vicinal._io.gdal import NEEDS_GDAL
from vicinal._io.metadata import Metadata
from vicinal._io.writer import Options, Writer
from vicinal._ir.regions import Box
from vicinal._ir.types import pixel_type
from vicinal._runtime.storage import RegionSource

__all__ = [
    "NEEDS_GDAL",
    "File",
    "Metadata",
    "Options",
    "Pixels",
    "Selection",
    "Writer",
    "check_inputs_survive",
    "check_output",
    "is_image",
    "path_of",
    "read",
    "writer_for",
]


class _Format(NamedTuple):
    """Its code is found by name, since each format's library takes a while to import."""

    name: str
    reader: str
    writer: str


_FIRST = Selection()
_JPEG = _Format("JPEG", "photos:read_jpeg", "photos:JpegWriter")
_TIFF = _Format("TIFF", "tiff:read", "tiff:Writer")
_ZARR = _Format("Zarr", "zarrs:read", "zarrs:Writer")
_FORMATS = {
    ".png": _Format("PNG", "photos:read_png", "photos:PngWriter"),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".npy": _Format("NPY", "npy:read", "npy:Writer"),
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


def _zarr_header(path: Path) -> Path | None:
    return next(filter(Path.is_file, (path / n for n in ("zarr.json", ".zarray", ".zgroup"))), None)


def is_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    return bool(_zarr_header(path)) or suffix == ".zarr" if path.is_dir() else suffix in _FORMATS


def _format_of(path: Path) -> _Format:
    if path.is_dir():
        if not _zarr_header(path):
            raise ValueError(f"{path} is a folder, not an image file or a Zarr")
        return _ZARR
    if path.suffix.lower() not in _FORMATS:
        if _zarr_header(path.parent):  # a new array of a group
            return _ZARR
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def read(path: Path, selection: Selection = _FIRST) -> File:
    """Only the header is read now."""
    if path.stat().st_size == 0 and not path.is_dir():
        raise ValueError(f"{path} is empty")
    file = File(path, _format_of(path), selection)
    if selection.series is None and (count := file.metadata.series) > 1:
        warnings.warn(
            f"{path} holds {count} images, and only the first is read: choose one with series=, "
            "or with the command's --series",
            stacklevel=3,
        )
    return file


class File(Pixels):
    """Whatever goes wrong in a format's code names the file."""

    def __init__(self, path: Path, format: _Format, selection: Selection) -> None:
        self.name, self._path, self.format = str(path), path.resolve(), format
        self._stamp, read = self._stamp_now(), _loaded(format.reader)
        with without_forks(), self._blamed():
            contents: Contents = read(self._path, selection)
        self.metadata = contents.metadata
        self.mask: File | None = None
        self._take(contents.pixels)
        if not self.shape:
            raise ValueError(f"{path} holds a single number, not an image")
        if len(self.metadata.axes) != len(self.shape):
            raise ValueError(
                f"{path} names {len(self.metadata.axes)} axes for the shape {self.shape}"
            )
        if contents.mask:
            self.mask = copy.copy(self)
            self.mask._take(contents.mask)

    def _take(self, pixels: RegionSource) -> None:
        self._pixels, self.shape, self.chunk_shape = pixels, pixels.shape, pixels.chunk_shape
        self.dtype = pixel_type(pixels.dtype, self.name)
        if (size := math.prod(self.chunk_shape) * self.dtype.itemsize) > LARGEST_CHUNK:
            raise ValueError(
                f"{self.name} claims the shape {self.shape}, of which {size:,} bytes would have "
                f"to be decoded at once. The limit is {LARGEST_CHUNK:,}: "
                "save it as tiled TIFF or Zarr"
            )

    def _stamp_now(self) -> tuple[int, int]:
        status = (_zarr_header(self._path) or self._path).stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, PermissionError):
            raise
        except NoSuchImageError as error:
            raise ValueError(f"{self.name} {error}") from None
        except Exception as error:  # decoders share no base class for a damaged file
            raise ValueError(
                f"{self.name} cannot be read as {self.format.name}: {error}"
            ) from error

    @property
    def memory(self) -> int:
        return self._pixels.memory

    def lost_with(self, target: Path) -> tuple[str, ...]:
        """What was not read, and would go if `target` were replaced."""
        if target == self._path:
            return self.metadata.unread
        ways = (part for part in (self._path, *self._path.parents) if target in part.parents)
        others = (other for way in ways for other in way.parent.iterdir() if other != way)
        return tuple(sorted(other.name for other in others if _zarr_header(other)))

    def read(self, box: Box, into: NDArray[Any]) -> None:
        with self._blamed():
            self._pixels.read(box, into)
        if self._stamp_now() != self._stamp:
            raise ValueError(f"{self.name} has changed since it was opened: open it again")


def check_output(path: Path, *, overwrite: bool) -> None:
    """Raise now what would be raised about the path after all the work."""
    _format_of(path)
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")
    check_absent(path, overwrite=overwrite)


def check_inputs_survive(path: Path, images: Iterable[object]) -> None:
    """An input may be its own output, unless it holds images that the result would not."""
    target = path.resolve()
    for image in images:
        if isinstance(image, File) and (lost := image.lost_with(target)):
            listed = ", ".join(lost[:3]) + f" and {len(lost) - 3} more" * (len(lost) > 3)
            raise ValueError(f"replacing {path} would destroy its {listed}: save to another name")


def writer_for(
    path: Path, shape: Shape, dtype: Type, metadata: Metadata, options: Options
) -> Writer:
    """It warns of what is true of the image, but cannot be kept."""
    make = _loaded(_format_of(path).writer)
    writer: Writer = make(path, shape, dtype, metadata, options)
    lost = [fact for fact in metadata.facts(dtype) if fact not in writer.keeps]
    if metadata.nodata != metadata.nodata and "missing pixels" in lost:  # NaN speaks for itself
        lost.remove("missing pixels")
    if lost:
        warnings.warn(
            f"{path} cannot keep the input's {', '.join(lost)}: {writer.advice(lost[0])}",
            stacklevel=4,
        )
    if metadata.unparsed:
        warnings.warn(
            f"{path} lacks the input's {metadata.unparsed[0]}: {NEEDS_GDAL}", stacklevel=4
        )
    return writer
