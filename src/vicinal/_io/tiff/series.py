"""Finds the images in a TIFF, and whether any part of their list is missing."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import PureWindowsPath
from typing import Any, NamedTuple, cast

import tifffile

from vicinal._io.access import Selection
from vicinal._io.tiff import ome
from vicinal._io.urls import Location, Url, UrlFile

_ACCESSORIES = "Thumbnail", "Label", "Macro", "Map"  # as tifffile names those of a slide
_FROM_GDAL = {"geotiff", "gdal"}
_WRAPPING_OFFSETS = {"lsm", "ndpi", "scanimage"}  # these formats outgrow their 32 bits

_errors: ContextVar[list[str]] = ContextVar("errors")  # of the file that this thread is opening


class TiffImage(NamedTuple):
    """One of tifffile's series, or a stack of them whose planes were appended one by one."""

    parts: Sequence[Any]

    @property
    def is_accessory(self) -> bool:
        return self.parts[0].name in _ACCESSORIES or bool(self.parts[0].keyframe.is_reduced)

    def at(self, selection: Selection) -> list[Any]:
        """Return the image's parts at the chosen resolution."""
        return [selection.of_levels(part.levels) for part in self.parts]


def images_in(file: tifffile.TiffFile) -> list[TiffImage]:
    if not (file.flags - _FROM_GDAL) <= {"shaped", "uniform"}:
        return [TiffImage([series]) for series in file.series]
    parts = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
    if len({(each.shape, each.dtype) for each in parts}) > 1:
        return [TiffImage([series]) for series in parts]
    return [TiffImage(parts or file.series[:1])]


def masks_of(file: tifffile.TiffFile, parts: Sequence[Any]) -> list[Any]:
    """The mask of each part, if they all have one: the first of its size that comes after it."""
    masks = [level for series in file.series if series.keyframe.is_mask for level in series.levels]

    def follows(mask: Any, page: Any) -> bool:
        is_alike = (mask.imagelength, mask.imagewidth) == (page.imagelength, page.imagewidth)
        return is_alike and mask.treeindex > page.treeindex

    found = [next((m for m in masks if follows(m.keyframe, p.keyframe)), None) for p in parts]
    return found if all(found) else []


def _note(record: logging.LogRecord) -> bool:
    """Keep what tifffile says of our files to ourselves, and pass the rest on."""
    if (errors := _errors.get(None)) is not None and record.levelno >= logging.ERROR:
        errors.append(record.getMessage())
    return errors is None


tifffile.logger().addFilter(_note)


@contextmanager
def opened(path: Location) -> Iterator[tifffile.TiffFile]:
    """tifffile only logs damage, and returns the pages before it. Its log may be silenced too."""
    token = _errors.set(errors := list[str]())
    try:
        with _with_companion(path) as file:
            yield file
            if file.flags & _FROM_GDAL:  # it copies tifffile's note of a shape that no longer holds
                errors[:] = (error for error in errors if "shaped series" not in error)
            if not errors and _lacks_pages(file):
                errors.append("it lists pages that it does not hold")
    finally:
        _errors.reset(token)
    if errors:
        raise ValueError(f"it is damaged or cut short ({errors[0]})")


def _with_companion(path: Location) -> tifffile.TiffFile:
    """Open a TIFF with the XML of its set, which OME allows to lie in another file."""
    if isinstance(path, Url):  # the other files that it may name are not those of this machine
        return tifffile.TiffFile(cast(Any, UrlFile(path)), name=path.name, _multifile=False)
    with ExitStack() as unneeded:
        file = unneeded.enter_context(tifffile.TiffFile(path))
        if not (name := ome.companion_of(file.ome_metadata)):
            unneeded.pop_all()
            return file
    if not os.path.isfile(companion := path.parent / PureWindowsPath(name).name):
        raise ValueError(f"it is one file of a set that {name} describes: put that beside it")
    if companion.suffix.lower() in (".tif", ".tiff"):
        text = str(tifffile.tiffcomment(companion))
    else:
        text = companion.read_text(encoding="utf-8-sig")
    return tifffile.TiffFile(path, omexml=text.strip())


def _lacks_pages(file: tifffile.TiffFile) -> bool:
    if file.flags & _WRAPPING_OFFSETS or file.series[0].kind in ("imagej", "ome"):
        return False  # their text says how many there are, and each is looked for
    if file.is_imagej and (file.imagej_metadata or {}).get("images", 1) > len(file.pages):
        return True
    if (place := file.pages.next_page_offset) is None:
        return True
    file.filehandle.seek(place)
    return file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)
