"""The files of microscopes' makers, such as CZI, ND2 and LIF, through bioio and its plug-ins."""

from __future__ import annotations

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from vicinal._io import gdal, rasters
from vicinal._io.access import Contents, NoSuchImageError, Selection, Sliced
from vicinal._io.axes import UNNAMED, lettered
from vicinal._io.extras import MissingExtraError, library
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, slices


def _has_plugin(path: Path) -> bool:
    plugins = library("bioio.plugins", "bioio").get_plugins(use_cache=True)
    return any(path.name.lower().endswith(ending.lower()) for ending in plugins)


def read_any(path: Path, selection: Selection) -> Contents:
    """Open a file whose suffix is none of Vicinal's, if bioio or else GDAL knows it."""
    if find_spec("bioio") and _has_plugin(path):
        return read(path, selection)
    try:
        if gdal.is_installed():
            return rasters.read(path, selection)
    except OSError:
        pass
    raise NoSuchImageError(
        "is in no format that is known here. The extras geo and bioio add those of GDAL and of "
        "bioio's plug-ins"
    )


def read(path: Path, selection: Selection) -> Contents:
    if not _has_plugin(path):
        raise MissingExtraError(f"needs a plug-in: pip install bioio-{path.suffix[1:].lower()}")
    pixels = _Scene(path, selection)
    image, roles = pixels.image, pixels.roles
    others = tuple(
        f"series {i}" for i in range(len(image.scenes)) if i != image.current_scene_index
    )
    metadata = Metadata(lettered(roles), is_rgb=True, series=len(image.scenes), unread=others)
    sizes = {
        role: (size and abs(float(size)), "µm")
        for role, size in image.physical_pixel_sizes._asdict().items()
    }
    if "T" in roles and (interval := image.time_interval):
        sizes["T"] = interval.total_seconds(), "s"
    names = [*map(str, image.channel_names or ())]
    return Contents(pixels, metadata.measured(sizes).named(names, pixels.shape))


class _Scene(Sliced):
    """One scene, without the axes of a single pixel that bioio gives every image."""

    def __init__(self, path: Path, selection: Selection) -> None:
        self._place, self.image = (path, selection), library("bioio", "bioio").BioImage(path)
        self.image.set_scene(selection.of_series(range(len(self.image.scenes))))
        self.image.set_resolution_level(selection.of_levels(self.image.resolution_levels))
        array, order = self.image.dask_data, self.image.dims.order
        kept = [length > 1 or role in "YX" for role, length in zip(order, array.shape, strict=True)]
        self.roles = "".join(
            r if r in "TZCYXS" else UNNAMED for r, k in zip(order, kept, strict=True) if k
        )
        array = array[*(slice(None) if each else 0 for each in kept)]
        super().__init__(array, tuple(math.gcd(*each[:-1] or each) for each in array.chunks))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Scene, self._place  # a plug-in may hold an open file

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        into[...] = self._array[slices(box)].compute(scheduler="synchronous")
