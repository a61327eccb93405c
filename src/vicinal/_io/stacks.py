"""Many files as one image, along a new first axis."""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._devices.host import thread_count
from vicinal._io import File, Location, is_image, location_of
from vicinal._io.access import StoredPixels, in_parcels
from vicinal._io.axes import Axis
from vicinal._io.urls import Url
from vicinal._ir.regions import Box, Shape

_Path = TypeVar("_Path", bound=Location)


def in_natural_order(paths: Iterable[_Path]) -> list[_Path]:
    """Return paths with the numbers in their names ascending, so that 2 comes before 10."""

    def key(path: Location) -> Any:
        parts = re.split("([0-9]+)", str(path).lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)

    return sorted(paths, key=key)


def listed(given: Any) -> list[Location] | None:
    """Return the files of a list, a pattern or a folder, or None if it names a single image."""
    found: list[Location]
    if not isinstance(given, str | os.PathLike | Url):
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise TypeError(
                f"path must be a path, a URL or a list of them, not {type(given).__name__}"
            )
        found, what = [*map(location_of, given)], "the list of files is empty"
        if not isinstance(given, Sequence | np.ndarray):  # such as `Path.glob`, which has no order
            found = in_natural_order(found)
    elif isinstance(path := location_of(given), Url):
        return None
    elif path.is_dir() and not is_image(path):
        visible = (each for each in path.iterdir() if not each.name.startswith("."))
        found, what = [*in_natural_order(filter(is_image, visible))], f"{path} holds no images"
    elif re.search(r"[*?\[]", str(path)) and not any(
        p.exists() for p in (path, *filter(Path.is_file, path.parents))
    ):
        matches = map(Path, glob.iglob(str(path), recursive=True))
        found, what = [*in_natural_order(matches)], f"no file matches {path}"
    else:
        return None
    if not found:
        raise ValueError(what)
    return found


def _facts(file: File) -> dict[str, Any]:
    """Return what the files of a stack must share."""
    metadata = file.metadata
    return {
        "shape": file.shape,
        "type": file.dtype.name,
        "axes": metadata.roles,
        "pixel size": [f"{a.spacing:.5g} {a.unit}" for a in metadata.axes if a.is_calibrated],
        "scale and offset": [
            (band.scale, band.offset) for band in metadata.bands if band.is_scaled
        ],
        "no-data value": repr((metadata.nodata, *metadata.marks[:3])),
    }


def stacked(files: Sequence[File], name: str) -> File:
    """Return some files as one. The first gives the metadata, and the others must fit it."""
    first, expected = files[0], _facts(files[0])
    for file in files:
        for fact, own in _facts(file).items():
            if own != expected[fact]:
                raise ValueError(
                    f"{file.name} does not fit the stack: it has the {fact} {own}, "
                    f"but {first.name} has {expected[fact]}"
                )
    stack, known = first.through(_Stacked(files, first.shape)), first.metadata
    stack.name = name
    stack.others = tuple(
        p for file in files for p in (file.path, *file.others) if isinstance(p, Path)
    )
    stack.metadata = replace(
        known,
        axes=(Axis(), *known.axes),
        band_axis=None if known.band_axis is None else known.band_axis + 1,
        dialect="",
    )
    if masks := [file.mask for file in files if file.mask]:
        if len(masks) < len(files) or len({mask.shape for mask in masks}) > 1:
            odd = next(file for file in files if (file.mask and file.mask.shape) != masks[0].shape)
            raise ValueError(
                f"{odd.name} does not fit the stack: its mask is not like that of {masks[0].name}"
            )
        stack.mask = stack.through(
            _Stacked(masks, (1,) * (len(first.shape) - len(masks[0].shape)) + masks[0].shape)
        )
    return stack


class _Stacked(StoredPixels):
    def __init__(self, files: Sequence[File], shape: Shape) -> None:
        """`shape` is that of one file, perhaps with more axes of a single pixel before it."""
        self._files, self.dtype, self.shape = files, files[0].dtype, (len(files), *shape)
        self._outer = len(self.shape) - len(files[0].shape)
        sides = zip(files[0].shape, *{file.chunk_shape for file in files}, strict=True)
        self.chunk_shape = (1,) * self._outer + tuple(
            min(math.lcm(*own), max(n, 1)) for n, *own in sides
        )

    def read(self, box: Box, into: NDArray[Any]) -> None:
        """Each thread takes whole files."""
        is_remote = isinstance(self._files[0].path, Url)
        in_parcels(self._read, box, into, self.shape, (1, *self.shape[1:]), is_remote=is_remote)

    @property
    def memory(self) -> int:
        return self._files[0].memory * min(len(self._files), thread_count(), 8)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        for index, part in zip(box[0], into, strict=True):
            self._files[index].read(box[self._outer :], part[(0,) * (self._outer - 1)])
