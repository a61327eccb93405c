"""Image files, by their suffix, as sources and sinks of regions."""

from __future__ import annotations

import os
from pathlib import Path

from vicinal._compiler.ir import Type
from vicinal._io.access import Selection, StoredPixels
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.files import File
from vicinal._io.formats import format_of, found_at, is_image, is_writable, loaded, zarr_header
from vicinal._io.gdal import NEEDS_GDAL
from vicinal._io.metadata import Metadata
from vicinal._io.urls import Location, Url, is_url
from vicinal._io.writer import Options, Writer
from vicinal._ir.regions import Shape

__all__ = [
    "NEEDS_GDAL",
    "File",
    "Location",
    "Metadata",
    "Options",
    "Selection",
    "StoredPixels",
    "Writer",
    "format_of",
    "is_image",
    "is_writable",
    "location_of",
    "path_of",
    "read",
    "writer_for",
    "zarr_header",
]

_FIRST = Selection()


def path_of(given: str | os.PathLike[str]) -> Path:
    """Return a local path. `Path.expanduser` would refuse a name such as ~scan.tif."""
    if is_url(given):
        raise ValueError(f"{Url(str(given))} is a URL, but this has to be a local path")
    return Path(os.path.expanduser(given))


def location_of(given: str | os.PathLike[str] | Url) -> Location:
    return given if isinstance(given, Url) else Url(str(given)) if is_url(given) else path_of(given)


def read(location: Location, selection: Selection = _FIRST) -> File:
    """Open a file. Only its header is read now."""
    path, format, member = found_at(location)
    if isinstance(path, Path) and path.stat().st_size == 0 and not path.is_dir():
        raise ValueError(f"{path} is empty")
    file = File(path, format, selection._replace(member=member))
    if selection.series is None and (count := file.metadata.series) > 1:
        raise AdviceError(
            f"{path} holds {count} images, which `vicinal info` lists",
            Fix.keyword("series", 0, f"for the first, or another number up to {count - 1}"),
        )
    return file


def writer_for(
    path: Path, shape: Shape, dtype: Type, metadata: Metadata, options: Options
) -> Writer:
    """Return the writer of a path's format. It refuses what it would get wrong."""
    make = loaded(format_of(path).writer)
    writer: Writer = make(path, shape, dtype, metadata, options)
    if metadata.is_packed and "scale and offset" in writer.lost:
        why = f" ({metadata.unknown_scale})" * bool(metadata.unknown_scale)
        raise AdviceError(
            f"{path} cannot keep the scale of the image's values{why}. On opening it",
            Fix.keyword("mask_and_scale", True, "to save physical values"),
            Fix.keyword("mask_and_scale", False, "to save the stored counts"),
        )
    return writer
